"""What results record of a world."""

import math
from contextlib import suppress
from typing import Any

from jaxrl_sel.core.descriptions import describe_world
from jaxrl_sel.core.protocols import own_world
from jaxrl_sel.core.recent import Recent
from jaxrl_sel.core.units import units_of
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.gain import uniform_gain
from jaxrl_sel.exact.travel import diameter_of_table
from jaxrl_sel.sweeping.fingerprints import of_world

_measured = Recent[dict[str, Any]](1024)


def facts_of(env: Any) -> dict[str, Any]:
    """Its description, gain, range of rewards and fingerprint."""
    gain, ends = None if env.gain is None else float(env.gain), units_of(env).ends
    return {
        **describe_world(env),
        "gain": gain,
        "reward_range": ends,
        "fingerprint": of_world(env),
    }


def measurements(env: Any, facts: dict[str, Any], most_states: float) -> dict[str, Any]:
    """The diameter and the uniform agent's gain, if it is finite and small enough."""
    world = own_world(env)
    if not isinstance(world, FiniteWorld) or world.n_states > most_states:
        return {}
    return _measured.get(facts["fingerprint"], lambda: _measure(world))


def _measure(world: FiniteWorld) -> dict[str, Any]:
    """Each figure is None if it is infinite, or past float64, which must not end a sweep."""
    table, found = world.table(), dict[str, Any](uniform_gain=None, diameter=None)
    with suppress(RuntimeError, ValueError):
        found["uniform_gain"] = uniform_gain(table)
        if world.observations is None and math.isfinite(diameter := diameter_of_table(table)):
            found["diameter"] = diameter
    return found
