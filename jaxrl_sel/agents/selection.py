"""`select`: shares time among models by the evidence against each."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.agents.contest import FAVOURITE, Contest
from jaxrl_sel.agents.evidence import evidence, fit_model
from jaxrl_sel.agents.represented import OverModels, check_base
from jaxrl_sel.agents.sampling import optimistic_sampling
from jaxrl_sel.core.checks import confidence_level
from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.ledger import Ledger
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.protocols import Description, Spec, describe
from jaxrl_sel.core.rules import StepBudget
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.tables import add, at, largest, repeat, total
from jaxrl_sel.core.trees import Array, Number, choose, pytree, store, take
from jaxrl_sel.representations.model import Representation, check_models

_SHORTEST = 8  # steps in a stage, and in a turn
_LONG_TURN = 1000  # steps after which a turn is cut to be scored, or 1/64 of a longer stage
_STAGE = 5  # a stage lasts t / 5 steps
_PENALTY = 0.03  # on a model's Σ ln(1 + visits)
_RESERVE = 0.5  # times sqrt(t): the steps so far that all plausible models have shared


class Standing(NamedTuple):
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
    """Where `select` stands.

    Attributes:
      standing: of this stage.
      contest: the models' records.
      turn: the present one.
      apart: [J] each model's counts of its own turns, or for the one that plays, of all the others'.
      bases: [J] the base learner's state under each model.
      spec: what it was told.
    """

    standing: Standing
    contest: Contest
    turn: Turn
    apart: Counts
    bases: Any
    spec: Spec


@pytree
class Select(OverModels):
    """Made by `select`."""

    delta: Number
    joint = True

    def init(self, spec: Spec) -> SelectState:
        n_models, zero = len(self.models), jnp.int32(0)
        biases = jnp.zeros((n_models, spec.capacity), np.float32)
        standing = Standing(zero, zero, biases, *[biases[:, 0]] * 4)
        turn = Turn(zero, zero, zero, Sum.zeros())
        apart = _tallies(Counts.empty((n_models, spec.capacity, spec.n_actions), spec.branching))
        return SelectState(standing, Contest.first(n_models), turn, apart, self.bases(spec), spec)

    def plan(
        self, state: SelectState, ledger: Ledger, key: jax.Array, t: Array
    ) -> tuple[SelectState, Plan]:
        # This loop runs at most once. Unlike `cond`, it copies no table.
        state = lax.while_loop(
            lambda s: t >= s.turn.end, lambda s: self._hand_over(s, ledger, t), state
        )
        standing, contest, (model, _, end, _), *_ = state
        # A model that is not Markov is misled by the steps of other policies, so in a contest each
        # learns from its own alone.
        ignored = jax.tree.map(lambda x: x * contest.doubt, take(state.apart, model))
        own, plan = self.base.plan(
            take(state.bases, model), ledger.of(model).since(ignored), key, t
        )
        favoured = lax.argmax(standing.weights, 0, np.int32)
        notes = {
            "leader": jnp.where(contest.doubt, contest.champion, favoured),
            "weights": standing.weights,
            "evidence": standing.evidence,
            "doubt": contest.doubt,
            "unweighed": ledger.joint.skipped,  # type: ignore[union-attr]
        }
        plan = dataclasses.replace(
            plan,
            rules=(*plan.rules, StepBudget(end - t)),
            model=model,
            notes={**(plan.notes or {}), **notes},
        )
        return state._replace(bases=store(state.bases, model, own)), plan

    def _hand_over(self, state: SelectState, ledger: Ledger, t: Array) -> SelectState:
        """Score the turn that is over, begin a stage if one is due, and give out the next turn."""
        standing, contest, last, apart, bases, spec = state
        earned = ledger.of(0).rewards.total()
        contest = contest.scored(
            last.model,
            jnp.float32(t - last.began),
            (earned - last.earned_before).value(),
            at(standing.gains, last.model),
            jnp.float32(standing.length),
        )

        def begin_stage(carry: tuple[Standing, Contest]) -> tuple[Standing, Contest]:
            standing = self._weigh(carry[0], ledger, t, carry[1].doubt)
            return standing, carry[1].in_new_stage(standing.evidence)

        standing, contest = lax.while_loop(
            lambda s: t >= s[0].end, begin_stage, (standing, contest)
        )
        contest, *entrant = contest.next_turn(ledger.n_states * spec.n_actions, t)
        creditor, on_credit = lax.argmax(standing.credit, 0, np.int32), contest.role == FAVOURITE
        owed = at(standing.credit, creditor).astype(np.int32)
        model, wanted = choose(on_credit, [creditor, owed], entrant)
        longest = jnp.minimum(standing.end - t, jnp.maximum(_LONG_TURN, standing.length // 64))
        length = jnp.maximum(_SHORTEST, jnp.minimum(wanted, longest))
        standing = standing._replace(credit=add(standing.credit, -length * on_credit, model))

        def swap(i: Array, apart: Counts) -> Counts:
            j = jnp.where(i == 0, last.model, model)
            return store(apart, j, _tallies(ledger.of(j).since(take(apart, j))))

        apart = repeat(2 * (model != last.model), swap, apart)
        # The base learners start afresh with a contest, as their counts shrink.
        bases = repeat(contest.doubt != state.contest.doubt, lambda *_: self.bases(spec), bases)
        return SelectState(
            standing, contest, Turn(model, t, t + length, earned), apart, bases, spec
        )

    def _weigh(self, last: Standing, ledger: Ledger, t: Array, doubt: Array) -> Standing:
        models = jnp.arange(len(self.models), dtype=np.int32)
        fits = lax.map(lambda j: fit_model(ledger.of(j), at(last.biases, j), t), models)
        against = evidence(ledger, fits)
        scores = -against - _PENALTY * fits.complexity
        weights = jnp.exp(scores - largest(scores))
        weights /= total(weights)

        length = jnp.clip(t // _STAGE, _SHORTEST, np.iinfo(np.int32).max - t)
        reserved = _RESERVE * (jnp.sqrt(jnp.float32(t + length)) - jnp.sqrt(jnp.float32(t)))
        least = models == lax.argmin(against, 0, np.int32)
        plausible = least | (against <= jnp.log(len(models) / jnp.float32(self.delta)))
        shares = reserved * plausible / plausible.sum(dtype=np.int32) + weights * (
            length - reserved
        )
        # In a contest the favoured models are owed more than they are given, and that lapses.
        credit = jnp.where(doubt, 0, last.credit) + shares
        return Standing(t + length, length, fits.bias, fits.gain, against, weights, credit)

    def describe(self) -> Description:
        base = describe(self.base)
        return Description(
            label=f"select over {base.label}",
            settings={**self.settings(), "selection_delta": float(self.delta)},
            departures=base.departures,
        )


def _tallies(counts: Counts) -> Counts:
    """The parts of `counts` that add up."""
    return dataclasses.replace(counts, successors=None, n_states=None)


def select(
    models: Sequence[Representation], delta: float = 0.05, *, base: Planner | None = None
) -> Select:
    """The recommended selector. It favours the smallest model that no other shows to be wrong.

    Every step is counted under every model. Each stage lasts a fifth of the time so far, and is
    shared out by weights that fall with a model's size and with the evidence that it is not Markov.
    It has no regret bound.

    Args:
      models: the candidate representations.
      delta: δ. Models with evidence below ln(J/δ) share a few steps, whatever their weights.
      base: the planner to run on each model. By default `optimistic_sampling()`.
    """
    base = optimistic_sampling() if base is None else check_base(base)
    return Select(check_models(models), base, confidence_level(delta))
