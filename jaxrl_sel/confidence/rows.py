"""What a set of next-state distributions offers to a planner."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.counts.rows import Rows as Rows
from jaxrl_sel.ops.indexing import Slots, reduce_max
from jaxrl_sel.ops.precision import by_precision

Maximiser = Callable[[jax.Array], jax.Array]
"""Maps a bias u [S] to the largest p·u in each pair's set of next-state distributions, [S, A]."""


def rounding() -> float:
    """By how much a row may miss a set and still count as inside it."""
    return by_precision(1e-6, 2e-15)


class Favourite(NamedTuple):
    """The likeliest next `state` under each optimistic row p⁺, and its `probability`."""

    state: Int[jax.Array, "S A"]
    probability: Float[jax.Array, "S A"]


@runtime_checkable
class RowSet(Protocol):
    """A set of next-state distributions for each pair, as `l1_ball`, `kl_ball` and `box` make.

    Planning needs only the call, from a bias u to the largest p·u. The replan test also needs
    `favourite`, and `coverage=True` is faster and exact with `contains`.
    """

    def __call__(self, bias: Float[jax.Array, " S"]) -> Float[jax.Array, "S A"]: ...

    def favourite(self, bias: Float[jax.Array, " S"]) -> Favourite:
        """Where the row p⁺ that maximises p·u puts most of its mass.

        Args:
          bias: u.

        Returns:
          For each pair, that state and its probability under p⁺.
        """

    def contains(self, rows: Rows) -> Bool[jax.Array, "S A"]:
        """Tests one distribution for each pair.

        Args:
          rows: The distributions.

        Returns:
          Whether each pair's set holds its distribution.
        """


class MaskedRowSet:
    """The base class of the built-in `RowSet`s. It carries `Estimate.reachable` to `evi`."""

    reachable: Array | None = None

    def masked(self, reachable: Bool[Array, " S"] | None) -> Self:
        """The same set, for planning on the `reachable` states alone."""
        masked = copy.copy(self)
        masked.reachable = reachable
        return masked


def favourite_of(masses: Slots, states: Slots, other: Favourite) -> Favourite:
    """The likeliest of the slots [K, A, S], unless `other` [A, S] is at least as likely."""
    masses, states = jnp.asarray(masses), jnp.asarray(states)
    # XLA may round `masses` anew for each reader, so they are never tested for equality.
    slot = lax.broadcasted_iota(np.int32, masses.shape, 0) == lax.argmax(masses, 0, np.int32)
    largest, state = reduce_max(masses), jnp.where(slot, states, 0).sum(0, dtype=np.int32)
    state = jnp.where(other.probability >= largest, other.state, state)
    return Favourite(state.T, jnp.maximum(largest, other.probability).T)
