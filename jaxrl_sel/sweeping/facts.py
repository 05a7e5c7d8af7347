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
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.gain import uniform_gain
from jaxrl_sel.exact.table import Table, reachable
from jaxrl_sel.exact.travel import diameter_of_table
from jaxrl_sel.sweeping.fingerprints import of_world

_measured = LruCache[dict[str, Any]](1024)


def facts_of(env: Any) -> dict[str, Any]:
    """Its description, gain, range of rewards and fingerprint.

    A finite world also says whether it is "transient": whether a state that can be reached from the
    start can be left for ever.
    """
    gain, ends = None if env.gain is None else float(env.gain), traits_of(env).units.ends
    finite = isinstance(world := unwrapped(env), FiniteWorld)
    return {
        **describe_world(env),
        "gain": gain,
        "reward_range": ends,
        **({"transient": _is_transient(world.table())} if finite else {}),
        "fingerprint": of_world(env),
    }


def measurements(env: Any, facts: dict[str, Any], most_states: float) -> dict[str, Any]:
    """The diameter and the uniform agent's gain, if it is finite and small enough."""
    world = unwrapped(env)
    if not isinstance(world, FiniteWorld) or world.n_states > most_states:
        return {}
    return _measured.get(facts["fingerprint"], lambda: _measure(world))


def _measure(world: FiniteWorld) -> dict[str, Any]:
    """Each figure is None if it is infinite, or past float64, which must not end a sweep."""
    table, found = world.table(), dict[str, Any](uniform_gain=None, diameter=None)
    part = _reachable_part(table)
    told = table if world.reachable is None else part
    with suppress(RuntimeError, ValueError):
        found["uniform_gain"] = uniform_gain(part)
        if world.observations is None and math.isfinite(diameter := diameter_of_table(told)):
            found["diameter"] = diameter
    return found


def _reachable_part(table: Table) -> Table:
    return table.within(reachable(table.transitions, table.start))


def _is_transient(table: Table) -> bool:
    part = _reachable_part(table)
    (pairs, targets), (n_states, n_actions) = part.transitions.nonzero(), part.rewards.shape
    moves = sparse.csr_array((np.ones(len(pairs)), (pairs // n_actions, targets)), (n_states,) * 2)
    return bool(csgraph.connected_components(moves, connection="strong")[0] > 1)
