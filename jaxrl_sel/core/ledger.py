"""Counts in the form that is cheapest to add a step to.

Each table that a step touches costs about as much as the step's own draw, and so does each extra
axis. So pairs have one flat index, P = J·S·A.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.core.blocks import claim_slots
from jaxrl_sel.core.counts import VAST, Counts, slots_for, visits_of
from jaxrl_sel.core.crowded import Crowded
from jaxrl_sel.core.joint import Joint, JointSize
from jaxrl_sel.core.payments import FixedPayments, Payments, no_payments
from jaxrl_sel.core.protocols import Transition
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.tables import NOWHERE, add, at, once, put, repeat, slot_of
from jaxrl_sel.core.tiers import in_tier, tiers_for
from jaxrl_sel.core.trees import Array, Number, T, pytree, static


@pytree
class Ledger:
    """Every step so far, under each of J models.

    Attributes:
      transitions: [P, K] as in `Counts`.
      successors: [P, K] as in `Counts`, or None.
      totals: [P] as in `Counts`, or None.
      payments: the rewards.
      overflowed: steps whose next state found no slot.
      n_states: [J] each model's real states, as of the last plan.
      joint: the steps by all the models' states at once, for a selector that asks for them.
      crowded: as in `Counts`, if J = 1.
      reachable: as in `Counts`, if J = 1.
      shape: (J, S, A).
      tiers: the numbers of rows that `on_own_rows` chooses from.
    """

    transitions: Array
    successors: Array | None
    totals: Array | None
    payments: Payments
    overflowed: Array
    n_states: Array
    joint: Joint | None
    crowded: Crowded | None
    reachable: Array | None
    shape: tuple[int, int, int] = static()
    tiers: tuple[int, ...] = static()

    def record(self, step: Transition) -> "Ledger":
        """Count one step, whose observations are the models' states [J]."""
        n_models, pairs = self.shape[0], self._pairs(step)
        if n_models == 1 and self.joint is None:
            return self._count(once(pairs[0]), step.reward, step.next_observation[0])[0]
        joint, places = (None, pairs) if self.joint is None else self.joint.record(step)

        def count(model: Array, ledger: Ledger) -> Ledger:
            following = at(step.next_observation, model)
            ledger, slot = ledger._count(at(pairs, model), step.reward, following)
            if ledger.joint is None:
                return ledger
            return dataclasses.replace(ledger, joint=ledger.joint.follow(at(places, model) + slot))

        return repeat(n_models, count, dataclasses.replace(self, joint=joint))

    def record_block(self, steps: Transition, kept: Array) -> "Ledger":
        """`record` for those of `steps` [N] that are `kept` [N]."""
        pairs = jnp.where(kept[:, None], self._pairs(steps), NOWHERE).ravel()
        rewards = steps.reward.repeat(self.shape[0])
        ledger, slots = self._count(pairs, rewards, steps.next_observation.ravel())
        if self.joint is None:
            return ledger
        joint, places = self.joint.record_block(steps, kept)
        places = jnp.where(pairs == NOWHERE, NOWHERE, places.ravel() + slots)
        return dataclasses.replace(ledger, joint=joint.follow(places))

    def _pairs(self, step: Transition) -> Array:
        """[..., J] the pair that a step played under each model."""
        n_models, capacity, n_actions = self.shape
        firsts = np.arange(n_models, dtype=np.int32) * capacity
        return (firsts + step.observation) * n_actions + step.action[..., None]

    def _count(self, pair: Array, reward: Array, following: Array) -> tuple["Ledger", Array]:
        """Count one move, or a block [N] of them, and give its slot."""
        crowded = self.crowded
        if crowded is not None:
            crowded, following = crowded.record(pair, following)
        successors, slot, overflowed = self.successors, following, self.overflowed
        if successors is not None and pair.ndim:
            successors, slot = claim_slots(successors, pair, following)
            overflowed += ((slot == successors.shape[1]) & (pair != NOWHERE)).sum(dtype=np.int32)
        elif successors is not None:
            slot = slot_of(at(successors, pair), following)
            successors = put(successors, following, pair, slot)
            overflowed += slot == successors.shape[1]
        ledger = dataclasses.replace(
            self,
            transitions=add(self.transitions, 1, pair, slot),
            successors=successors,
            totals=None if self.totals is None else add(self.totals, 1, pair),
            payments=self.payments.record(pair, reward),
            overflowed=overflowed,
            crowded=crowded,
        )
        return ledger, slot

    def of(self, model: Number, rows: int | None = None) -> Counts:
        """What a planner on one model reads, or the first `rows` of that."""
        rows = rows or self.shape[1]
        return self._counts(model, model * self.shape[1], rows, rows)

    def in_state(self, state: Array) -> Counts:
        """[1, A, ...] the counts of one state of the first model."""
        return self._counts(0, state, 1, self.shape[1])

    def _counts(self, model: Number, first: Number, rows: int, columns: int) -> Counts:
        shape = rows, self.shape[2]
        transitions, successors, totals, payments = jax.tree.map(
            lambda x: lax.dynamic_slice_in_dim(x, first * shape[1], math.prod(shape)),
            (self.transitions, self.successors, self.totals, self.payments),
        )
        if successors is None:
            transitions = transitions[:, :columns]
        rewards, squares = payments.sums(visits_of(transitions, totals))
        flat = Counts(transitions, successors, rewards, squares, totals=totals)
        counts = jax.tree.map(lambda table: table.reshape(*shape, *table.shape[1:]), flat)
        return dataclasses.replace(
            counts,
            n_states=at(self.n_states, model),
            crowded=self.crowded,
            reachable=self.reachable,
        )

    def on_own_rows(self, model: Number, work: Callable[[Counts], T]) -> T:
        """`work` on one model's counts less most of their padding, which its result gets back."""
        return in_tier(
            self.tiers, at(self.n_states, model), lambda rows: work(self.of(model, rows))
        )

    @property
    def earned(self) -> Sum:
        """All the reward so far."""
        return self.of(0).rewards.total()


def under(model: Number, step: Transition) -> Transition:
    """One model's part of a step whose observations are all the models' states [J]."""
    return step._replace(
        observation=at(step.observation, model), next_observation=at(step.next_observation, model)
    )


def empty_ledger(
    shape: tuple[int, int, int],
    branching: int,
    *,
    binary: bool,
    fixed: Array | None = None,
    joint: JointSize | None = None,
    smallest: int | None = None,
    crowded: Array | None = None,
    reachable: Array | None = None,
) -> Ledger:
    """A ledger of no steps.

    Args:
      shape: (J, S, A).
      branching: the most next states of a pair.
      binary: whether every reward is 0 or 1.
      fixed: [S, A] the rewards, if J = 1 and each pair always pays the same.
      joint: the size of the joint counts, if they are to be kept.
      smallest: the fewest states that a model may have, if that is below S.
      crowded: [W] states to keep apart, whose pairs may have more than `branching` next states.
      reachable: [S] as in `Spec`.
    """
    transitions, successors = jax.tree.map(
        lambda table: table.reshape(-1, table.shape[-1]), slots_for(shape, branching)
    )
    n_pairs, width = transitions.shape
    payments = no_payments(n_pairs, binary=binary)
    if fixed is not None:
        payments = FixedPayments(jnp.asarray(fixed, np.float32).ravel())
    n_states = jnp.full(shape[0], shape[1], np.int32)
    together = None if joint is None else Joint.empty(joint, shape[2], width, binary=binary)
    tiers = tiers_for(shape[1], shape[2] * width, smallest or shape[1])
    apart = None if crowded is None else Crowded.empty(crowded, *shape[1:])
    totals = jnp.zeros(n_pairs, np.int32) if transitions.size >= VAST else None
    tables = transitions, successors, totals, payments, jnp.int32(0), n_states, together, apart
    return Ledger(*tables, reachable, shape, tiers)
