"""Rows over next states, which are stored sparsely, and what a set of such rows offers."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import Slots, gather, reduce_max, reduce_sum, sum_slots

ROUNDING = 1e-6  # by how much a row may miss a set and still count as inside it

Maximiser = Callable[[jax.Array], jax.Array]
"""Maps a bias u [S] to the largest p·u in each pair's set of next-state distributions, [S, A]."""


class Rows(NamedTuple):
    """A number for some next states of each pair.

    Attributes:
      values: [..., K] 0 in unused slots.
      successors: [..., K] the state of each slot, or -1. None if K = S and slot y is state y.
    """

    values: Array
    successors: Array | None

    @property
    def states(self) -> Array:
        """[..., K] the state of each slot, or -1."""
        if self.successors is None:
            return lax.broadcasted_iota(np.int32, self.values.shape, self.values.ndim - 1)
        return self.successors

    def at(self, states: Array) -> jax.Array:
        """[..., X] the values of `states` [..., X], and 0 for -1 or a state without a slot."""
        if self.successors is None:
            return jnp.where(states >= 0, along_rows(self.values, jnp.maximum(states, 0)), 0)
        matches = (self.successors[..., None] == states[..., None, :]) & (states[..., None, :] >= 0)
        return reduce_sum(jnp.where(matches, self.values[..., None], 0), -2)

    def dot(self, vector: Array) -> jax.Array:
        """[...] Σ value × the entry of `vector` [S] for its state."""
        if self.successors is None:
            return reduce_sum(self.values * vector, -1)
        targets = jnp.maximum(self.successors, 0).T
        return sum_slots(lambda x, target: x * gather(vector, target), self.values.T, targets).T

    def on(self, other: "Rows") -> jax.Array:
        """The values, in the slots of `other`."""
        if self.successors is None and other.successors is None:
            return jnp.asarray(self.values)
        return self.at(other.states)


def along_rows(table: Array, slots: Array) -> jax.Array:
    """`take_along_axis` on the last axis, for `slots` that are all in range."""
    return jnp.take_along_axis(table, slots, -1, mode="promise_in_bounds")


class Favourite(NamedTuple):
    """The likeliest next `state` [S, A] of each optimistic row p⁺, and its `probability` [S, A]."""

    state: jax.Array
    probability: jax.Array


@runtime_checkable
class RowSet(Protocol):
    """A `Maximiser` that can say more, as `l1_ball` and `box` can."""

    def __call__(self, bias: jax.Array) -> jax.Array: ...

    def favourite(self, bias: jax.Array) -> Favourite:
        """Where the row that maximises p·u puts most of its mass."""

    def contains(self, rows: Rows) -> jax.Array:
        """[S, A] whether each pair's set holds its distribution in `rows`."""


class MaskedRowSet:
    """The base class of the built-in `RowSet`s. It carries `Estimate.reachable` to `evi`."""

    reachable: Array | None = None

    def masked(self, reachable: Array | None) -> Self:
        """The same set, for planning on the `reachable` [S] states alone."""
        masked = copy.copy(self)
        masked.reachable = reachable
        return masked


def favourite_of(shares: Slots, states: Slots, other: Favourite) -> Favourite:
    """The likeliest of the slots [K, A, S], unless `other` [A, S] is at least as likely."""
    shares, states = jnp.asarray(shares), jnp.asarray(states)
    # XLA may round `shares` anew for each reader, so they are never tested for equality.
    slot = lax.broadcasted_iota(np.int32, shares.shape, 0) == lax.argmax(shares, 0, np.int32)
    most, state = reduce_max(shares), jnp.where(slot, states, 0).sum(0, dtype=np.int32)
    state = jnp.where(other.probability >= most, other.state, state)
    return Favourite(state.T, jnp.maximum(most, other.probability).T)
