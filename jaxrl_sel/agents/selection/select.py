"""`select`: shares time among models by the evidence against each."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.checks import confidence_level
from jaxrl_sel._util.pytrees import Array, Number, pytree, tree_index, tree_update
from jaxrl_sel.agents.sampling import optimistic_sampling
from jaxrl_sel.agents.selection.contest import FAVOURITE, Contest
from jaxrl_sel.agents.selection.evidence import evidence, fit_model
from jaxrl_sel.agents.selection.selector import OverModels, check_base, plan_on, with_selector_rules
from jaxrl_sel.core.descriptions import Description, describe
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.protocols import Spec
from jaxrl_sel.core.stop_rules import StepBudget
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import add, at, each, reduce_max, reduce_sum, repeat, when
from jaxrl_sel.representations.model import Representation, check_models

_SHORTEST = 8  # steps in a stage, and in a turn
_LONG_TURN = 2000  # steps after which a turn is cut to be scored, or 1/16 of a longer stage
_STAGE = 5  # a stage lasts t / 5 steps
_PENALTY = 0.03  # on a model's Σ ln(1 + visits)
_RESERVE = 0.5  # times sqrt(t): the steps so far that all plausible models have shared


class StageWeights(NamedTuple):
    """What is decided as a stage begins.

    Attributes:
      end: when the stage ends.
      length: its steps.
      biases: [J, S] of each model's posterior-mean MDP.
      gains: [J] of the same.
      evidence: [J] G, against each model.
      weights: [J] their shares of the stage.
      credit: [J] steps that each is owed.
    """

    end: Array
    length: Array
    biases: Array
    gains: Array
    evidence: Array
    weights: Array
    credit: Array


class Turn(NamedTuple):
    """A spell on one `model`, from the time it `began` until its `end`."""

    model: Array
    began: Array
    end: Array
    earned_before: Sum


class SelectState(NamedTuple):
    """With the base learner's state [J] under each model."""

    stage_weights: StageWeights
    contest: Contest
    turn: Turn
    bases: Any


@pytree
class Select(OverModels):
    """Made by `select`."""

    delta: Number
    joint = True

    def init(self, spec: Spec) -> SelectState:
        n_models, zero = len(self.models), jnp.int32(0)
        biases = jnp.zeros((n_models, spec.capacity), np.float32)
        stage_weights = StageWeights(zero, zero, biases, *[biases[:, 0]] * 4)
        turn = Turn(zero, zero, zero, Sum.zeros())
        return SelectState(stage_weights, Contest.first(n_models), turn, self.bases(spec))

    def plan(
        self, state: SelectState, model_counts: ModelCounts, key: jax.Array, t: Array
    ) -> tuple[SelectState, Plan]:
        # Unlike `cond`, a loop that runs at most once copies no table.
        stage_weights, contest, turn = repeat(
            t >= state.turn.end, lambda _, last: self._hand_over(model_counts, t, *last), state[:3]
        )
        own, plan = plan_on(
            self.base, tree_index(state.bases, turn.model), model_counts, turn.model, key, t
        )
        favoured = lax.argmax(stage_weights.weights, 0, np.int32)
        notes = {
            "leader": jnp.where(contest.doubt, contest.champion, favoured),
            "weights": stage_weights.weights,
            "evidence": stage_weights.evidence,
            "doubt": contest.doubt,
            "unweighed": model_counts.joint.skipped,  # type: ignore[union-attr]
        }
        plan = with_selector_rules(plan, turn.model, (StepBudget(turn.end - t),), notes)
        return SelectState(
            stage_weights, contest, turn, tree_update(state.bases, turn.model, own)
        ), plan

    @property
    def _threshold(self) -> Array:
        """ln(J/δ), the evidence up to which a model is plausible."""
        return jnp.log(len(self.models) / jnp.float32(self.delta))

    def _hand_over(
        self,
        model_counts: ModelCounts,
        t: Array,
        stage_weights: StageWeights,
        contest: Contest,
        last: Turn,
    ) -> tuple[StageWeights, Contest, Turn]:
        """Score the turn that is over, begin a stage if one is due, and give out the next turn."""
        earned, sound = model_counts.total_reward, stage_weights.evidence <= self._threshold
        larger = model_counts.n_states > at(model_counts.n_states, last.model)
        contest = contest.scored(
            last.model,
            jnp.float32(t - last.began),
            (earned - last.earned_before).value(),
            at(stage_weights.gains, last.model),
            jnp.float32(stage_weights.length),
            at(sound, last.model) & (sound & larger).any(),
        )

        due = t >= stage_weights.end
        stage_weights, contest = when(
            due, _begin_stage, (stage_weights, contest), self, model_counts, t
        )
        creditor = lax.argmax(stage_weights.credit, 0, np.int32)
        contest, model, wanted = contest.next_turn(
            creditor,
            at(stage_weights.credit, creditor),
            model_counts.n_states * model_counts.shape[2],
            t,
        )
        longest = jnp.minimum(
            stage_weights.end - t, jnp.maximum(_LONG_TURN, stage_weights.length // 16)
        )
        length = jnp.maximum(_SHORTEST, jnp.minimum(wanted.astype(np.int32), longest))
        credit = add(stage_weights.credit, -length * (contest.role == FAVOURITE), model)
        return stage_weights._replace(credit=credit), contest, Turn(model, t, t + length, earned)

    def _weigh(
        self, last: StageWeights, model_counts: ModelCounts, t: Array, doubt: Array
    ) -> StageWeights:
        models = jnp.arange(len(self.models), dtype=np.int32)
        fits = each(
            lambda j: model_counts.on_unpadded(j, partial(fit_model, at(last.biases, j), t)), models
        )
        against = evidence(model_counts, fits)
        scores = -against - _PENALTY * fits.complexity
        weights = jnp.exp(scores - reduce_max(scores))
        weights /= reduce_sum(weights)

        length = jnp.clip(t // _STAGE, _SHORTEST, np.iinfo(np.int32).max - t)
        reserved = _RESERVE * (jnp.sqrt(jnp.float32(t + length)) - jnp.sqrt(jnp.float32(t)))
        least = models == lax.argmin(against, 0, np.int32)
        plausible = least | (against <= self._threshold)
        shares = reserved * plausible / plausible.sum(dtype=np.int32)
        shares += weights * (length - reserved)
        # In a contest the favoured models are owed more than they are given, and that lapses.
        credit = jnp.where(doubt, 0, last.credit) + shares
        return StageWeights(t + length, length, fits.bias, fits.gain, against, weights, credit)

    def describe(self) -> Description:
        base = describe(self.base)
        return Description(
            label=f"select over {base.label}",
            settings={**self.settings(), "selection_delta": float(self.delta)},
            departures=base.departures,
        )


def _begin_stage(
    last: tuple[StageWeights, Contest], agent: Select, model_counts: ModelCounts, t: Array
) -> tuple[StageWeights, Contest]:
    stage_weights = agent._weigh(last[0], model_counts, t, last[1].doubt)
    return stage_weights, last[1].in_new_stage(stage_weights.evidence)


def select(
    models: Sequence[Representation], delta: float = 0.05, *, base: Planner | None = None
) -> Select:
    """The recommended selector. It favours the smallest model that no other shows to be wrong.

    Every step is counted under every model. Each stage lasts a fifth of the time so far, and is
    shared out by weights that fall with a model's size and with the evidence that it is not Markov.
    If every model is refuted, or the favoured one earns far less than it promises, the models also
    compete on reward. It has no regret bound.

    Args:
      models: the candidate representations.
      delta: δ. Models with evidence below ln(J/δ) share a few steps, whatever their weights.
      base: the planner to run on each model. By default `optimistic_sampling()`.
    """
    base = optimistic_sampling() if base is None else check_base(base)
    return Select(check_models(models), base, confidence_level(delta))
