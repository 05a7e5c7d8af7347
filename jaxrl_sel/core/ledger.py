"""Counts in the form that is cheapest to add a step to.

Each table that a step touches costs about as much as the step's own draw, and so does each extra
axis. So pairs have one flat index, P = J·S·A, and rewards are kept as simply as the world allows.
"""

from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.counts import Counts, slots_for
from jaxrl_sel.core.protocols import Transition
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.tables import add, at, once, put
from jaxrl_sel.core.trees import Array, Number, pytree, static


class Payments(Protocol):
    """What each pair has paid."""

    def record(self, pair: Array, reward: Array) -> "Payments": ...

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        """[P] sums of rewards and of their squares, given the `visits` [P]."""


@pytree
class AnyPayments:
    """[P, 2] sums of rewards and of their squares."""

    moments: Sum

    def record(self, pair: Array, reward: Array) -> Payments:
        powers = reward * jnp.where(np.array([True, False]), 1, reward)
        return AnyPayments(self.moments.add_at(powers, pair))

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        high, low = self.moments.high, self.moments.low
        return Sum(high[:, 0], low[:, 0]), Sum(high[:, 1], low[:, 1])


@pytree
class BinaryPayments:
    """[P] how often each pair paid 1 rather than 0."""

    ones: Array

    def record(self, pair: Array, reward: Array) -> Payments:
        return BinaryPayments(add(self.ones, reward > 0, pair))

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        return (Sum.repeated(1.0, self.ones),) * 2


@pytree
class FixedPayments:
    """[P] what each pair always pays. Its sums show nothing of a pair that was never played."""

    rewards: Array

    def record(self, pair: Array, reward: Array) -> Payments:
        return self

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        return Sum.repeated(self.rewards, visits), Sum.repeated(self.rewards**2, visits)


@pytree
class Ledger:
    """Every step so far, under each of J models.

    Attributes:
      transitions: [P, K] as in `Counts`.
      successors: [P, K] as in `Counts`, or None.
      payments: the rewards.
      overflowed: steps whose next state found no slot.
      shape: (J, S, A).
    """

    transitions: Array
    successors: Array | None
    payments: Payments
    overflowed: Array
    shape: tuple[int, int, int] = static()

    def record(self, model: Number, step: Transition) -> "Ledger":
        """Count one step between the states of `model`."""
        state, action, reward, following = step
        pair = once((model * self.shape[1] + state) * self.shape[2] + action)
        successors, slot, overflowed = self.successors, following, self.overflowed
        if successors is not None:
            # Slots fill in order, so the first that is free or holds this state is the one.
            row = at(successors, pair)
            usable = (row ^ following) <= 0  # equal, or -1
            slot = jnp.where(usable, jnp.arange(len(row), dtype=np.int32), len(row)).min()
            successors = put(successors, following, pair, slot)
            overflowed += slot == len(row)
        transitions = add(self.transitions, 1, pair, slot)
        payments = self.payments.record(pair, reward)
        return Ledger(transitions, successors, payments, overflowed, self.shape)

    def counts(self) -> Counts:
        """[J, S, A, ...] what a planner reads."""
        sums = self.payments.sums(jnp.sum(self.transitions, -1, dtype=np.int32))
        flat = Counts(self.transitions, self.successors, *sums)
        return jax.tree.map(lambda table: table.reshape(*self.shape, *table.shape[1:]), flat)


def empty_ledger(
    shape: tuple[int, int, int], branching: int, *, binary: bool, fixed: Array | None
) -> Ledger:
    """A ledger of no steps.

    Args:
      shape: (J, S, A).
      branching: the most next states of a pair.
      binary: whether every reward is 0 or 1.
      fixed: [S, A] the rewards, if J = 1 and each pair always pays the same.
    """
    transitions, successors = jax.tree.map(
        lambda table: table.reshape(-1, table.shape[-1]), slots_for(shape, branching)
    )
    payments: Payments
    if fixed is not None:
        payments = FixedPayments(jnp.asarray(fixed, np.float32).ravel())
    elif binary:
        payments = BinaryPayments(jnp.zeros(len(transitions), np.int32))
    else:
        payments = AnyPayments(Sum.zeros((len(transitions), 2)))
    return Ledger(transitions, successors, payments, jnp.int32(0), shape)
