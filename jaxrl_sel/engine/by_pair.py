"""In a small finite world, counting the pairs played is cheaper than adding up every step."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.protocols import World, is_noiseless, numbered_states
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.trees import Array, take
from jaxrl_sel.engine.state import State
from jaxrl_sel.engine.streams import as_key

_MOST_PAIRS = 1024  # since each checkpoint reads them all


class ByPair(NamedTuple):
    """The `terms` [3, S·A] that a step adds to each of the totals. A noisy reward's are 0."""

    terms: Array

    def no_visits(self) -> Array:
        return jnp.zeros(self.terms.shape[1], np.int32)

    def added(self, state: State, visits: Array) -> State:
        """`state` with `visits` [S·A] in its totals, exactly as `summed` would have them."""
        sums = jax.vmap(lambda terms: Sum.repeated(terms, visits).total())(self.terms)
        totals = tuple(total + take(sums, i) for i, total in enumerate(state.totals))
        return dataclasses.replace(state, totals=totals)


def by_pair_of(world: World) -> ByPair | None:
    """The terms of a world whose states are few numbers."""
    n_actions, zero = world.spec.n_actions, jnp.uint32(0)
    if not 0 < (n_pairs := numbered_states(world) * n_actions) <= _MOST_PAIRS:
        return None
    if not getattr(world, "bounded_rewards", False):  # then each reward must be looked at
        return None

    def terms(pair: Array) -> Array:
        _, (_, _, mean, gap) = world.step(pair // n_actions, pair % n_actions, as_key(zero, zero))
        return jnp.stack([mean * is_noiseless(world), mean, gap / world.gap_scale])

    return ByPair(jax.vmap(terms, out_axes=1)(jnp.arange(n_pairs, dtype=np.int32)))
