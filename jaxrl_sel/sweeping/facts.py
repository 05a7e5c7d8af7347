"""What results record of a world."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxrl_sel._util.cache import LruCache
from jaxrl_sel.core.descriptions import describe_world
from jaxrl_sel.core.traits import traits_of, unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.gain import uniform_gain
from jaxrl_sel.exact.table import Table, reachable
from jaxrl_sel.exact.travel import diameter_of_table
from jaxrl_sel.sweeping.fingerprints import of_world

_measured, _transient = LruCache[dict[str, Any]](1024), LruCache[bool](1024)


def facts_of(env: World) -> dict[str, Any]:
    """A world's description, gain, range of rewards and fingerprint.

    For a finite world, "transient" says whether some state that can be reached from the start can
    be left for ever.
    """
    gain, reward_range = None if env.gain is None else float(env.gain), traits_of(env).units.ends
    facts = {**describe_world(env), "gain": gain, "reward_range": reward_range}
    fingerprint = of_world(env)
    if isinstance(world := unwrapped(env), FiniteWorld):
        facts["transient"] = _transient.get(fingerprint, lambda: _is_transient(world.table()))
    return facts | {"fingerprint": fingerprint}


def measurements(env: World, facts: dict[str, Any], max_states: float) -> dict[str, Any]:
    """The diameter and the uniform agent's gain, for a finite world of up to `max_states`."""
    world = unwrapped(env)
    if not isinstance(world, FiniteWorld) or world.n_states > max_states:
        return {}
    return _measured.get(facts["fingerprint"], lambda: _measure(world))


def _measure(world: FiniteWorld) -> dict[str, Any]:
    """A value is None if it is infinite or overflows float64, which must not end a sweep."""
    table, found = world.table(), dict[str, Any](uniform_gain=None, diameter=None)
    planned_on = table if world.reachable is None else _reachable_part(table)
    with suppress(RuntimeError, ValueError):
        found["uniform_gain"] = uniform_gain(table, world.available)
        if world.observations is None and math.isfinite(diameter := diameter_of_table(planned_on)):
            found["diameter"] = diameter
    return found


def _reachable_part(table: Table) -> Table:
    return table.within(reachable(table.transitions, table.start))


def _is_transient(table: Table) -> bool:
    part = _reachable_part(table)
    (pairs, next_states), (n_states, n_actions) = part.transitions.nonzero(), part.rewards.shape
    graph = sparse.csr_array(
        (np.ones(len(pairs)), (pairs // n_actions, next_states)), (n_states,) * 2
    )
    return bool(csgraph.connected_components(graph, connection="strong")[0] > 1)
