"""Carrying a run on to a later horizon: the checks, and the joining of old and new curves."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, is_concrete, without_keys
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.internal.origin import Origin, origin_of
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.checkpoints import cuts_for, padded
from jaxrl_sel.engine.keys import streams_of
from jaxrl_sel.engine.state import shapes_of
from jaxrl_sel.versioning.digests import digest

_REMEDY = "pass what it was made with, or leave out resume"


def check_origin(earlier: Any, now: Origin) -> None:
    """Refuse to continue a run that is known to have had other arguments than `now`."""
    if (then := origin_of(earlier)) is None:
        return
    for name, field in (
        ("another world", "world"),
        ("another agent", "learner"),
        ("other values of coverage or record", "options"),
    ):
        if not _are_equal(getattr(then, field), getattr(now, field)):
            raise ValueError(f"the run to resume had {name}; {_REMEDY}")
    if then.code != now.code:
        raise ValueError(
            "your code, or a value that it reads, has changed since the run to resume was made; "
            "leave out resume"
        )


def _are_equal(first: Any, second: Any) -> bool:
    """Whether two pytrees have the same content, apart from any numbers that are traced."""
    (ours, structure), (theirs, other) = jax.tree.flatten(first), jax.tree.flatten(second)
    if structure != other:  # type: ignore[operator]  # it compares functions by their identity
        return digest(first) == digest(second)

    def same(a: Any, b: Any) -> bool:
        if a is b or not is_concrete((a, b)):
            return True
        if callable(a) or callable(b):
            return digest(a) == digest(b)
        return np.array_equal(without_keys(a), without_keys(b), equal_nan=True)

    return all(map(same, ours, theirs))


def check_shapes(earlier: Any, world: World, agent: Agent) -> None:
    """Refuse a run whose state or diagnostics do not fit `agent` in `world`."""
    state, record = shapes_of(world, agent)
    if (state.leaps is None) != (earlier.final_state.leaps is None):
        raise ValueError(
            "a run that leaps and one that does not cannot carry each other on; pass schedule="
            '"leaping" to both, or leave out resume'
        )
    wanted = [(x.shape, x.dtype) for x in jax.tree.leaves(state)]
    found = [(x.shape, x.dtype) for x in jax.tree.leaves(earlier.final_state)]
    if found != wanted or earlier.diagnostics.keys() != record.diagnostics.keys():
        raise ValueError(
            f"the run to resume does not have the tables of this world and agent; {_REMEDY}"
        )


def has_same_cuts(earlier: Any, times: np.ndarray) -> bool:
    """Whether a leaping run through `times` stops where the `earlier` one did, up to its end."""
    cuts, passed = cuts_for(times), np.asarray(earlier.times)
    return np.array_equal(cuts[cuts <= passed[-1]], cuts_for(passed))


def checkpoints_after(earlier: Any, key: Array, times: np.ndarray) -> tuple[Array, Array]:
    """Splits the longer run's `times` [N] at the end of the `earlier` run.

    Returns:
      Those that lie ahead, padded; and [N] the row of each time among the earlier run's checkpoints
      followed by those. If the run or the key is traced, it is checked as the program runs.
    """
    given = earlier.times, earlier.final_state.streams, streams_of(key)
    if is_concrete(given):
        return _split(times, *given)
    shapes = tuple(jax.ShapeDtypeStruct(x.shape, np.int32) for x in (padded(times), times))
    return jax.pure_callback(partial(_split, times), shapes, *given, vmap_method="sequential")


def _split(times: np.ndarray, passed: Any, streams: Any, wanted: Any) -> tuple[Array, Array]:
    passed = np.asarray(passed)
    if not np.array_equal(streams, wanted):
        raise ValueError(f"the run to resume had another key; {_REMEDY}")
    if times[-1] <= passed[-1]:
        raise ValueError(
            f"horizon is {times[-1]:,}, but the run to resume has taken {passed[-1]:,} steps "
            "already; the horizon counts from its start, so pass a later one"
        )
    ahead = times[times > passed[-1]]
    known = np.concatenate([passed, ahead])
    for missing in np.setdiff1d(times, known):
        raise ValueError(
            f"the run to resume has no checkpoint at {missing:,}; pass checkpoints that it has, "
            "as in checkpoints=[*run.times, later, ...]"
        )
    ahead = padded(np.pad(ahead, (0, len(times) - len(ahead))))
    return ahead, known.searchsorted(times).astype(np.int32)


def joined(rows: Array, old: Array, new: Array) -> Array:
    """These `rows` of the `old` curve followed by the `new` one."""
    if is_concrete((rows, old, new)):  # on the host, or each new length would compile a program
        return jax.device_put(np.concatenate([old, new])[rows])
    return jnp.concatenate([old, new])[rows]
