"""What a loop over a block of steps would find, found for all of them at once."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import NOWHERE, gather, put, slot_of
from jaxrl_sel.ops.vectorised import max_over_batch


class Grouped(NamedTuple):
    """N steps in order of their group, and within a group in order of time.

    Attributes:
      groups: [N] the group of each.
      steps: [N] when each was taken.
      firsts: [N] the place where each one's group begins.
    """

    groups: Array
    steps: Array
    firsts: Array

    @classmethod
    def of(cls, groups: Array, n_groups: int) -> "Grouped":
        """From the `groups` [N] of the steps in order of time."""
        n, positions = len(groups), jnp.arange(len(groups), dtype=np.int32)
        if n_groups == 1:
            return cls(groups, positions, 0 * positions)
        if n_groups * n < 2**31:  # one key sorts faster than two
            keys = lax.sort(groups * n + positions, is_stable=False)
            groups, steps = keys // n, keys % n
        else:
            groups, steps = lax.sort((jnp.asarray(groups), positions))
        return cls(
            groups, steps, lax.cummax(jnp.where(groups != jnp.roll(groups, 1), positions, 0))
        )

    @property
    def counts(self) -> Array:
        """[N] the steps in each one's group, up to and including it."""
        return jnp.arange(1, len(self.steps) + 1, dtype=np.int32) - self.firsts

    def running(self, terms: Array) -> Array:
        """[N] the sums over those steps of the integer `terms` [N], which are in order of time."""
        terms = gather(terms, self.steps)
        sums = jnp.cumsum(terms, dtype=terms.dtype)
        return sums - gather(sums - terms, self.firsts)


def claim_slots(table: Array, rows: Array, values: Array) -> tuple[Array, Array]:
    """Give each value a slot in its row, in order of first sight, as `slot_of` would one by one.

    Args:
      table: [R, K] with -1 in free slots.
      rows: [N] in order of time, or `NOWHERE`.
      values: [N] at least 0.

    Returns:
      The table, and the slots [N]: K where a row is full of other values.
    """
    order, inside = jnp.arange(len(rows), dtype=np.int32), jnp.minimum(rows, len(table) - 1)

    def look(table: Array) -> tuple[Array, Array, Array]:
        row_values = gather(table, inside)
        lacking = (
            (rows != NOWHERE) & (row_values != values[:, None]).all(1) & (row_values[:, -1] < 0)
        )
        return table, jax.vmap(slot_of)(row_values, values), lacking

    def claim(found: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        """Each row takes the first value that it lacks."""
        table, slots, lacking = found
        earliest = jnp.full(len(table), NOWHERE).at[jnp.where(lacking, rows, NOWHERE)].min(order)
        wins = gather(earliest, inside) == order
        return look(put(table, values, jnp.where(wins, rows, NOWHERE), slots))

    return lax.while_loop(lambda found: max_over_batch(found[2].any()), claim, look(table))[:2]
