"""In a small finite world, counting the pairs played is cheaper than adding up every step."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, tree_index
from jaxrl_sel.core.traits import accounts_of
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.state import State
from jaxrl_sel.ops.fixed_point import Sum

_MOST_PAIRS = 1024  # since each checkpoint reads them all


class ByPair(NamedTuple):
    """The `names` of the totals that the pair decides, and its `digits` [names, D, S·A] in each."""

    names: tuple[str, ...]
    digits: Array

    def no_visits(self) -> Array:
        return jnp.zeros(self.digits.shape[-1], np.int32)

    def added(self, state: State, visits: Array) -> State:
        """`state` with `visits` [S·A] in its totals, exactly as `summed` would have them."""
        sums = jax.vmap(jax.vmap(lambda row: Sum.repeated_units(row, visits).total()))(self.digits)
        added = {
            name: state.totals[name] + tree_index(sums, i) for i, name in enumerate(self.names)
        }
        return dataclasses.replace(state, totals=state.totals | added)


def by_pair_of(world: World) -> ByPair | None:
    """That of a world that pays from a table of few pairs."""
    accounts = accounts_of(world)
    tables = [accounts.digits[name].T for name in accounts.by_pair]
    if not tables or tables[0].shape[-1] > _MOST_PAIRS:
        return None
    return ByPair(accounts.by_pair, jnp.stack(tables))
