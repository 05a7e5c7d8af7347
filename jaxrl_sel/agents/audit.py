"""The audit, which lets a planner use a pooling that may be wrong."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.confidence.bounds import Bounds, bounds_of, first_memory
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.core.protocols import Spec
from jaxrl_sel.core.trees import Array, Number, choose
from jaxrl_sel.planning.value_iteration import Solution

SLACK = 20  # the pooled gain may fall this many times 1/sqrt(t) below the safe one


class AuditState(NamedTuple):
    """The safe set's memory, the last bias [S] of each plan, and whether the pooled one passed."""

    memory: Any
    safe_bias: Array
    pooled_bias: Array
    passed: Array


def no_audit_yet(safe_set: Any, spec: Spec) -> AuditState:
    zeros = jnp.zeros(spec.capacity, np.float32)
    return AuditState(first_memory(safe_set, spec), zeros, zeros, jnp.bool(False))


def audited(
    safe_set: Any,
    last: AuditState,
    own: Estimate,
    pooled: Bounds,
    delta: Number,
    solve: Callable[[Bounds, Array], Solution],
) -> tuple[Bounds, Solution, AuditState]:
    """Plan on each pair's own set, then on its meet with the `pooled` one, and choose.

    The pooled plan is followed if its gain is within 20/sqrt(t) of the safe plan's, and its span is
    at most S ln(e + t). The safe gain is optimistic, so a wrong pooling can hide at most that much.
    """
    safe, memory = bounds_of(safe_set, own, delta, last.memory)
    first = solve(safe, last.safe_bias)
    second = solve(safe.tightened(pooled), last.pooled_bias)
    t = jnp.float32(own.t)
    passed = (
        second.converged
        & (second.gain >= first.gain - SLACK * jax.lax.rsqrt(t))
        & (second.span <= own.n_states * jnp.log(np.e + t))
    )
    solution = choose(passed, second, first)._replace(sweeps=first.sweeps + second.sweeps)
    state = AuditState(memory, first.bias, choose(passed, second.bias, first.bias), passed)
    return safe.tightened(pooled, passed), solution, state
