"""Dense counts for the few states that can lead almost anywhere, such as a goal that restarts.

Kept apart, they spare all the other states a slot for every next state.
"""

from typing import Self

import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.tables import NOWHERE, UNROLLED, add, at, gather
from jaxrl_sel.core.trees import Array, pytree, static

_MOST = 8  # at most one state in so many is crowded


@pytree
class Crowding:
    """The W crowded `states` of a world, and the most next states of the `others`' pairs."""

    states: Array
    others: int = static()


def crowding_of(widths: np.ndarray) -> Crowding | None:
    """From the number of next states [S, A] of each pair, if only a few states have many."""
    crowded = widths.max(1) > UNROLLED
    if not 0 < _MOST * crowded.sum() <= len(widths):
        return None
    return Crowding(np.flatnonzero(crowded).astype(np.int32), int(widths[~crowded].max()))


def with_rows(table: Array, states: Array, rows: Array) -> Array:
    """`table` [S, ...] with the `rows` [W, ...] of `states`. Unlike a scatter, it is one kernel."""
    places = states == jnp.arange(len(table), dtype=np.int32)[:, None]
    own = jnp.where(places, jnp.arange(len(states), dtype=np.int32), -1).max(1)
    kept = jnp.expand_dims(own < 0, range(1, table.ndim))
    return jnp.where(kept, table, gather(rows, jnp.maximum(own, 0)))


@pytree
class Crowded:
    """Their counts.

    Attributes:
      states: [W].
      rows: [S·A] each pair's row in `table`.
      table: [W·A + 1, S] how often each state followed. The last row takes all the other pairs.
    """

    states: Array
    rows: Array
    table: Array

    @classmethod
    def empty(cls, states: Array, n_states: int, n_actions: int) -> Self:
        size = len(states) * n_actions
        own = jnp.arange(size, dtype=np.int32).reshape(-1, n_actions)
        rows = with_rows(jnp.full((n_states, n_actions), size, np.int32), states, own)
        return cls(states, rows.ravel(), jnp.zeros((size + 1, n_states), np.int32))

    def record(self, pair: Array, following: Array) -> tuple["Crowded", Array]:
        """Count a move, or a block [N]. In the main table, a crowded pair leads to state 0."""
        if pair.ndim:
            row = gather(self.rows, jnp.minimum(pair, len(self.rows) - 1))
            row = jnp.where((pair == NOWHERE) | (row == len(self.table) - 1), NOWHERE, row)
        else:
            row = at(self.rows, pair)
        crowded = Crowded(self.states, self.rows, add(self.table, 1, row, following))
        return crowded, jnp.where(row < len(self.table) - 1, 0, following)

    def of_state(self, state: Array, otherwise: Array) -> Array:
        """[A, S] the counts of `state` if it is crowded, and else `otherwise`."""
        rows = at(self.rows.reshape(-1, len(otherwise)), state)
        return jnp.where(rows[:, None] < len(self.table) - 1, gather(self.table, rows), otherwise)

    @property
    def transitions(self) -> Array:
        """[W, A, S]"""
        return self.table[:-1].reshape(len(self.states), -1, self.table.shape[1])
