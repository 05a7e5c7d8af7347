"""Dense counts for the few states that can lead almost anywhere, such as a goal that restarts.

Kept apart, they spare all the other states a slot for every next state.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, T, pytree, static
from jaxrl_sel.ops.indexing import NOWHERE, UNROLLED, add, at, gather, reduce_sum, sum_slots
from jaxrl_sel.ops.sorting import first_largest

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
        # Unlike a scatter, this stays one kernel.
        matches = states == jnp.arange(n_states, dtype=np.int32)[:, None]
        firsts = jnp.where(matches, np.arange(0, size, n_actions, dtype=np.int32), size).min(1)
        rows = jnp.minimum(firsts[:, None] + np.arange(n_actions, dtype=np.int32), size)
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

    def over(self, tables: T, own: T) -> T:
        """Each of `tables` [S, A, ...], with `own` [W·A, 1, ...] entries for the crowded pairs."""

        def joined(table: Array, own: Array) -> Array:
            rows = self.rows.reshape(table.shape[:2])
            kept = jnp.expand_dims(rows == len(own), range(2, table.ndim))
            return jnp.where(kept, table, gather(own[:, 0], jnp.minimum(rows, len(own) - 1)))

        return jax.tree.map(joined, tables, own)

    def with_likeliest(self, transitions: Array, successors: Array | None) -> tuple[Array, Array]:
        """The main tables [S, A, K], with each crowded pair's K likeliest next states."""
        states = jnp.arange(self.table.shape[1], dtype=np.int32)

        def likeliest(left: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            most, state = left.max(-1), jax.vmap(jax.vmap(first_largest))(left)
            rest = jnp.where(states == state[..., None], 0, left)
            return rest, (most, jnp.where(most > 0, state, -1))

        _, slots = lax.scan(likeliest, self.transitions, length=transitions.shape[-1])
        slots = jax.tree.map(lambda rows: jnp.moveaxis(rows, 0, -1), slots)
        return self.over((transitions, successors), slots)  # type: ignore[return-value]

    def dense(self, transitions: Array, successors: Array) -> Array:
        """[S, A, S] all the counts, given the main tables [S, A, K]."""
        states = jnp.arange(self.table.shape[1], dtype=np.int32).reshape(1, 1, -1)
        slots = (jnp.moveaxis(table, -1, 0)[..., None] for table in (transitions, successors))
        others = sum_slots(lambda count, state: jnp.where(state == states, count, 0), *slots)
        return self.over(others, self.transitions)

    def of_state(self, state: Array, otherwise: Array) -> Array:
        """[A, S] the counts of `state` if it is crowded, and else `otherwise`."""
        rows = at(self.rows.reshape(-1, len(otherwise)), state)
        return jnp.where(rows[:, None] < len(self.table) - 1, gather(self.table, rows), otherwise)

    def share(self, reachable: Array | None) -> Number:
        """The share of the `reachable` [S] states, by default of all, that are crowded."""
        if reachable is None:
            return len(self.states) / self.table.shape[1]
        return reduce_sum(jnp.float32(gather(reachable, self.states))) / reduce_sum(
            jnp.float32(reachable)
        )

    @property
    def pairs(self) -> Array:
        """[W·A] each row's pair, s·A + a."""
        n_actions = (len(self.table) - 1) // len(self.states)
        return (self.states[:, None] * n_actions + np.arange(n_actions, dtype=np.int32)).ravel()

    @property
    def transitions(self) -> Array:
        """[W·A, 1, S], as if each pair were a state with one action, so that sets vectorise."""
        return self.table[:-1, None]
