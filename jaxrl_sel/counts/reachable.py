"""Planning without the states that cannot be reached, while all states keep their numbers.

`reachable` [S] is false for those states, or None if there are none. A state's rank is its number
among the reachable ones. Random draws go by rank, so they are those of the smaller world.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import gather, places_of
from jaxrl_sel.ops.sorting import running_total


@dataclass(frozen=True, eq=False)
class MaskedBackup:
    """A `backup` that tells `evi` which states are `reachable` [S]."""

    backup: Callable[[jax.Array], jax.Array]
    reachable: Array

    def __call__(self, bias: jax.Array) -> jax.Array:
        return self.backup(bias)


def n_reachable(reachable: Array | None, otherwise: int | Array) -> int | Array:
    """How many states are reachable, or `otherwise` if there is no mask."""
    return otherwise if reachable is None else jnp.sum(reachable, dtype=np.int32)


def if_reachable(reachable: Array | None, table: Array, otherwise: float | Array) -> Array:
    """`table` [S, ...], with `otherwise` for each state that is not reachable."""
    if reachable is None:
        return table
    return jnp.where(jnp.expand_dims(reachable, range(1, table.ndim)), table, otherwise)


def rank_of(reachable: Array | None, states: Array) -> Array:
    """[...] the ranks of `states` [...]. An unreachable state shares that of a neighbour."""
    if reachable is None:
        return states
    return gather(jnp.maximum(running_total(jnp.int32(reachable)) - 1, 0), states)


def rank_of_entry(reachable: Array | None, entries: Array, per_state: int) -> Array:
    """[...] where `entries` of a flat table [S·`per_state`] lie if it has only reachable states."""
    if reachable is None:
        return entries
    return rank_of(reachable, entries // per_state) * per_state + entries % per_state


def state_of(reachable: Array | None, ranks: Array) -> Array:
    """[...] the states that have these `ranks` [...]."""
    return ranks if reachable is None else gather(places_of(reachable)[0], ranks)


def draws_by_rank(reachable: Array | None, draws: Array) -> Array:
    """[S, ...] the first of `draws` [S, ...], given to the reachable states in turn."""
    if reachable is None:
        return draws
    return gather(draws, rank_of(reachable, jnp.arange(len(draws), dtype=np.int32)))
