"""Dense counts for the few states that can lead almost anywhere.

Each pair has K slots, where K is the most next states of any pair. One state with many next states,
such as a goal that restarts the world at random, would make K large for all. Such a state is called
crowded. Its pairs get dense rows in a second table, and the other pairs keep a small K.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array, Number, T, pytree, static
from jaxrl_sel.counts.rows import Rows
from jaxrl_sel.ops.indexing import NOWHERE, UNROLLED, add, at, gather
from jaxrl_sel.ops.precision import count_type
from jaxrl_sel.ops.sorting import first_largest

_STATES_PER_CROWDED = 8  # with more crowded states than one in so many, a second table saves little


@pytree
class Crowding:
    """The crowded `states` of a world, and the most next states of any pair of the `others`."""

    states: Int[Array, " W"]
    others: int = static()


def crowding_of(widths: Int[np.ndarray, "S A"]) -> Crowding | None:
    """The crowded states, given how many next states each pair has, or None if there are none."""
    crowded = widths.max(1) > UNROLLED
    if not 0 < _STATES_PER_CROWDED * crowded.sum() <= len(widths):
        return None
    return Crowding(np.flatnonzero(crowded).astype(np.int32), int(widths[~crowded].max()))


@pytree
class CrowdedRows:
    """The second table. Only `TransitionCounts` reads it.

    Attributes:
      states: The crowded states.
      row_of_pair: For each pair s·A + a, its row in `table`.
      table: How often each state followed each crowded pair. All other pairs are counted in one
        last row, which is never read, so that a step needs no branch.
    """

    states: Int[Array, " W"]
    row_of_pair: Int[Array, " S*A"]
    table: Int[Array, "W*A+1 S"]

    @classmethod
    def empty(cls, states: Int[Array, " W"], n_states: int, n_actions: int) -> Self:
        size = len(states) * n_actions
        # Unlike a scatter, this stays one kernel.
        matches = states == jnp.arange(n_states, dtype=np.int32)[:, None]
        firsts = jnp.where(matches, np.arange(0, size, n_actions, dtype=np.int32), size).min(1)
        rows = jnp.minimum(firsts[:, None] + np.arange(n_actions, dtype=np.int32), size)
        return cls(states, rows.ravel(), jnp.zeros((size + 1, n_states), count_type()))

    def add(self, pair: Array, next_state: Array, n: Number = 1) -> tuple["CrowdedRows", Array]:
        """Count a step `n` times, or a block [N], and give the next state for the main table.

        That is state 0 for a crowded pair, whose row there then holds only its number of visits.
        """
        if pair.ndim:
            row = gather(self.row_of_pair, jnp.minimum(pair, len(self.row_of_pair) - 1))
            row = jnp.where((pair == NOWHERE) | (row == len(self.table) - 1), NOWHERE, row)
        else:
            row = at(self.row_of_pair, pair)
        added = CrowdedRows(self.states, self.row_of_pair, add(self.table, n, row, next_state))
        return added, jnp.where(row < len(self.table) - 1, 0, next_state)

    def overlay(self, tables: T, entries: T) -> T:
        """Each of `tables` [S, A, ...], with `entries` [W·A, 1, ...] for the crowded pairs."""

        def overlaid(table: Array, entries: Array) -> Array:
            rows = self.row_of_pair.reshape(table.shape[:2])
            kept = jnp.expand_dims(rows == len(entries), range(2, table.ndim))
            return jnp.where(
                kept, table, gather(entries[:, 0], jnp.minimum(rows, len(entries) - 1))
            )

        return jax.tree.map(overlaid, tables, entries)

    def most_frequent(self, k: int) -> Rows:
        """[W·A, 1, k] the `k` most frequent next states of each crowded pair."""
        states = jnp.arange(self.table.shape[1], dtype=np.int32)

        def take_largest(left: Array, _: None) -> tuple[Array, Rows]:
            count, state = left.max(-1), jax.vmap(jax.vmap(first_largest))(left)
            rest = jnp.where(states == state[..., None], 0, left)
            return rest, Rows(count, jnp.where(count > 0, state, -1))

        _, slots = lax.scan(take_largest, self.counts, length=k)
        return jax.tree.map(lambda table: jnp.moveaxis(table, 0, -1), slots)

    def of_state(self, state: Array, otherwise: Int[Array, "A S"]) -> Int[Array, "A S"]:
        """The counts of `state` if it is crowded, and else `otherwise`."""
        rows = at(self.row_of_pair.reshape(-1, len(otherwise)), state)
        return jnp.where(rows[:, None] < len(self.table) - 1, gather(self.table, rows), otherwise)

    @property
    def pairs(self) -> Int[Array, " W*A"]:
        """The pair of each row, s·A + a."""
        n_actions = (len(self.table) - 1) // len(self.states)
        return (self.states[:, None] * n_actions + np.arange(n_actions, dtype=np.int32)).ravel()

    @property
    def counts(self) -> Int[Array, "W*A 1 S"]:
        """The rows, as if each pair were a state with one action. Sets vectorise along states."""
        return self.table[:-1, None]
