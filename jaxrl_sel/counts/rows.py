"""A table by pair and next state, whose rows are sparse or dense."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int, Shaped

from jaxrl_sel._util.pytrees import Array, T
from jaxrl_sel.ops.indexing import at, gather, reduce_sum, sum_slots


class Rows(NamedTuple):
    """A number, such as a count or a probability, for each pair and next state.

    Most pairs lead to few states. So a sparse row has K slots, and each slot holds one next state
    and its number. A dense row has K = S, and slot y holds state y. The methods take both forms.

    Attributes:
      values: The number in each slot, and 0 in unused slots.
      successors: The state in each slot, and -1 in unused slots. None if the rows are dense.
    """

    values: Shaped[Array, "*pairs K"]
    successors: Int[Array, "*pairs K"] | None

    @property
    def states(self) -> Int[Array, "*pairs K"]:
        """The state in each slot, or -1, also for dense rows."""
        if self.successors is None:
            return lax.broadcasted_iota(np.int32, self.values.shape, self.values.ndim - 1)
        return self.successors

    def state_in(self, *index: Array) -> Array:
        """`states[index]` for one slot, which is cheap enough for a loop over slots.

        Args:
          *index: A scalar for each axis of the pairs, and then the slot.

        Returns:
          The state in that slot, or -1.
        """
        return index[-1] if self.successors is None else at(self.successors, *index)

    def at(self, states: Int[Array, "*pairs X"]) -> Shaped[jax.Array, "*pairs X"]:
        """Looks up some next states of each pair.

        Args:
          states: The states to look up. They may be padded with -1.

        Returns:
          Their values, and 0 for -1 or a state without a slot.
        """
        if self.successors is None:
            return jnp.where(states >= 0, along_rows(self.values, jnp.maximum(states, 0)), 0)
        matches = (self.successors[..., None] == states[..., None, :]) & (states[..., None, :] >= 0)
        return reduce_sum(jnp.where(matches, self.values[..., None], 0), -2)

    def dense(self, n_states: int) -> Shaped[jax.Array, "*pairs S"]:
        """The same table with a column for every state.

        Args:
          n_states: S.

        Returns:
          The value of each next state.
        """
        shape = (*self.values.shape[:-1], n_states)
        return self.at(lax.broadcasted_iota(np.int32, shape, len(shape) - 1))

    def dot(self, vector: Float[Array, " S"]) -> Float[jax.Array, "*pairs"]:
        """The product of each row with a vector over the states, such as p·u.

        Args:
          vector: A number for each state.

        Returns:
          Σ_y value(y) × vector(y), for each pair.
        """
        if self.successors is None:
            return reduce_sum(self.values * vector, -1)
        targets = jnp.maximum(self.successors, 0).T
        return sum_slots(lambda x, target: x * gather(vector, target), self.values.T, targets).T

    def on(self, other: "Rows") -> Shaped[jax.Array, "*pairs X"]:
        """Lines these rows up with others, whose slots may hold other states.

        Args:
          other: Rows for the same pairs, with X slots.

        Returns:
          For each slot of `other`, the value here of the state in that slot.
        """
        if self.successors is None and other.successors is None:
            return jnp.asarray(self.values)
        return self.at(other.states)


def along_rows(table: Array, slots: Array) -> jax.Array:
    """`take_along_axis` on the last axis, for `slots` that are all in range."""
    return jnp.take_along_axis(table, slots, -1, mode="promise_in_bounds")


def of_pairs(tables: T, pairs: Int[Array, " N"]) -> T:
    """[N, 1, ...] the entries of `pairs`, each s·A + a, in each of `tables` [S, A, ...]."""
    return jax.tree.map(lambda table: gather(table.reshape(-1, 1, *table.shape[2:]), pairs), tables)
