"""`select`: divides the time among the models by the evidence that each is not Markov.

Each stage weighs the models, by `evidence.py`, and credits each with steps in proportion. The model
with the largest credit plays next, unless the contest of `contest.py` has begun.
"""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.checks import confidence_level
from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.agents.sampling import optimistic_sampling
from jaxrl_sel.agents.selection.base_learner import check_base
from jaxrl_sel.agents.selection.contest import FAVOURITE, Contest
from jaxrl_sel.agents.selection.evidence import evidence, fit_model
from jaxrl_sel.agents.selection.selector import Selector, base_settings
from jaxrl_sel.agents.selection.turns import History, Turn
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.descriptions import Description, describe
from jaxrl_sel.core.planner import Planner
from jaxrl_sel.core.stop_rules import StepBudget
from jaxrl_sel.core.world import Spec, check_bounded
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.indexing import add, at, each, reduce_max, reduce_sum, when
from jaxrl_sel.ops.precision import as_count, as_real, count_type, max_count, real_type
from jaxrl_sel.representations.model import Representation, check_models

_SHORTEST = 8  # steps in a stage, and in a turn
_LONG_TURN = 2000  # steps after which a turn is cut to be scored, or 1/16 of a longer stage
_STAGE = 5  # a stage lasts t / 5 steps
_PENALTY = 0.03  # on a model's Σ ln(1 + visits)
_RESERVE = 0.5  # times sqrt(t): the steps so far that were split equally among the plausible models


class StageWeights(NamedTuple):
    """What is decided as a stage begins.

    Attributes:
      end: When the stage ends.
      length: Its steps.
      biases: The bias of each model's posterior-mean MDP.
      gains: The gain of the same.
      evidence: G, the evidence that each model is not Markov.
      weights: Each model's fraction of the stage.
      credit: The steps that each model was allotted and has not yet played.
    """

    end: Int[Array, ""]
    length: Int[Array, ""]
    biases: Float[Array, "J S"]
    gains: Float[Array, " J"]
    evidence: Float[Array, " J"]
    weights: Float[Array, " J"]
    credit: Float[Array, " J"]


SelectState = tuple[StageWeights, Contest]


@pytree
class Select(Selector):
    """Made by `select`."""

    delta: float
    traits = AgentTraits(joint_counts=True)

    def init(self, spec: Spec) -> SelectState:
        check_bounded("select", spec.noise_scale)
        n_models, zero = len(self.models), as_count(0)
        biases = jnp.zeros((n_models, spec.capacity), real_type())
        return StageWeights(zero, zero, biases, *[biases[:, 0]] * 4), Contest.first(n_models)

    def choose(
        self, state: SelectState, history: History, key: jax.Array, t: Array
    ) -> tuple[SelectState, Turn]:
        """Scores the last turn, begins a stage if one is due, and picks the next model."""
        stage, contest = state
        plausible, last = stage.evidence <= self._threshold, history.last_model
        larger = history.n_states > at(history.n_states, last)
        contest = contest.scored(
            last,
            steps=as_real(history.last_steps),
            reward=history.last_reward,
            gain=at(stage.gains, last),
            stage=as_real(stage.length),
            tested=at(plausible, last) & (plausible & larger).any(),
        )

        due, model_counts = t >= stage.end, history.model_counts
        stage, contest = when(due, _begin_stage, (stage, contest), self, model_counts, t)

        favourite = lax.argmax(stage.credit, 0, np.int32)
        contest, model, wanted = contest.next_turn(
            favourite, at(stage.credit, favourite), model_counts.n_pairs(), t
        )
        longest = jnp.minimum(stage.end - t, jnp.maximum(_LONG_TURN, stage.length // 16))
        steps = jnp.maximum(_SHORTEST, jnp.minimum(wanted.astype(count_type()), longest))
        credit = add(stage.credit, -steps * (contest.role == FAVOURITE), model)

        leader = jnp.where(contest.doubt, contest.champion, lax.argmax(stage.weights, 0, np.int32))
        notes = {"weights": stage.weights, "evidence": stage.evidence, "doubt": contest.doubt}
        turn = Turn(model, (StepBudget(steps),), leader, notes)
        return self.revise((stage._replace(credit=credit), contest), turn, history)

    def revise(self, state: SelectState, turn: Turn, history: History) -> tuple[SelectState, Turn]:
        """Notes how many steps the evidence lacks, because the joint counts had no room."""
        assert history.model_counts.joint is not None
        notes = {**(turn.notes or {}), "unweighed": history.model_counts.joint.skipped}
        return state, dataclasses.replace(turn, notes=notes)

    @property
    def _threshold(self) -> Float[Array, ""]:
        """ln(J/δ), the evidence up to which a model is plausible."""
        return jnp.log(len(self.models) / as_real(self.delta))

    def _weigh(
        self, last: StageWeights, model_counts: ModelCounts, t: Array, doubt: Bool[Array, ""]
    ) -> StageWeights:
        """A new stage, with weights softmax(-G - 0.03 Σ ln(1 + visits))."""
        models = jnp.arange(len(self.models), dtype=np.int32)
        fits = each(
            lambda j: model_counts.on_unpadded(j, partial(fit_model, at(last.biases, j), t)), models
        )
        against = evidence(model_counts, fits)
        scores = -against - _PENALTY * fits.complexity
        weights = jnp.exp(scores - reduce_max(scores))
        weights /= reduce_sum(weights)

        length = jnp.clip(t // _STAGE, _SHORTEST, max_count() - t)
        reserved = _RESERVE * (jnp.sqrt(as_real(t + length)) - jnp.sqrt(as_real(t)))
        least = models == lax.argmin(against, 0, np.int32)
        plausible = least | (against <= self._threshold)
        allotted = reserved * plausible / plausible.sum(dtype=np.int32)
        allotted += weights * (length - reserved)
        # In a contest the favoured models play less than their credit, and the rest lapses.
        credit = jnp.where(doubt, 0, last.credit) + allotted
        return StageWeights(t + length, length, fits.bias, fits.gain, against, weights, credit)

    def describe(self) -> Description:
        base = describe(self.base)
        settings = base_settings(self) | {"selection_delta": float(self.delta)}
        return Description(f"select over {base.label}", settings, departures=base.departures)


def _begin_stage(
    state: SelectState, selector: Select, model_counts: ModelCounts, t: Array
) -> SelectState:
    last, contest = state
    stage = selector._weigh(last, model_counts, t, contest.doubt)
    return stage, contest.in_new_stage(stage.evidence)


def select(
    models: Sequence[Representation], delta: float = 0.05, *, base: Planner | None = None
) -> Select:
    """Makes the recommended selector, which favours the smallest model that seems to be Markov.

    Every step is counted under every model. Each stage lasts a fifth of the time so far, and is
    divided among the models by the weights softmax(-G_j - 0.03 Σ ln(1 + visits)). Here G_j is the
    evidence that model j is not Markov: that another model predicts the residuals of its Bellman
    equation. The sum is over its state-action pairs, so it penalises size.

    If every model is refuted, or the favoured one earns far less than its estimated gain, the
    models also compete on reward. The method is this project's, and has no regret bound.

    Args:
      models: The candidate representations.
      delta: δ. Every model with G_j ≤ ln(J/δ) gets a few steps, whatever its weight.
      base: The planner to run on each model. By default `optimistic_sampling()`.

    Returns:
      A `js.selection.Selector`. It also records `weights`, `evidence`, `doubt` (whether the models
      compete on reward) and `unweighed` (steps that the evidence had no room for).

    Example:
      >>> models = [js.representations.window(k, 2) for k in (1, 2, 3)]
      >>> js.agents.select(models, base=js.agents.ucrl2()).describe().label
      'select over UCRL2...'
    """
    base = optimistic_sampling() if base is None else check_base(base)
    return Select(check_models(models), base, confidence_level(delta))
