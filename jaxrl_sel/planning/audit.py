"""The audit, which lets a planner use a pooling that may be wrong."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, tree_where
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.ops.indexing import reduce_max
from jaxrl_sel.planning.value_iteration import Backup, Solution

SLACK = 20  # the pooled gain may fall this many times 1/sqrt(t) below the safe one


class AuditState(NamedTuple):
    """The last bias [S] of each of the two plans, and whether the pooled one passed."""

    safe_bias: Array
    pooled_bias: Array
    passed: Array


def audited(
    last: AuditState,
    safe: Bounds,
    pooled: Bounds,
    own: Estimate,
    solve: Callable[[Backup, Array], Solution],
) -> tuple[Bounds, Solution, AuditState]:
    """Plan on the `safe` set, then on that set as tightened by the `pooled` one, and choose.

    The pooled plan is followed if its gain is within 20/sqrt(t) of the safe plan's, and its span is
    at most S ln(e + t). The safe gain is optimistic, so a wrong pooling can hide at most that much.
    The slack is in units of the largest plausible reward, or it could hide all of a small gain.
    """
    first = solve(safe.backup, last.safe_bias)
    second = solve(safe.tightened(pooled).backup, last.pooled_bias)
    t = jnp.float32(own.t)
    rewards = if_reachable(own.reachable, safe.rewards, 0)
    slack = SLACK * jax.lax.rsqrt(t) * jnp.minimum(reduce_max(rewards.ravel()), 1)
    passed = (
        second.converged
        & (second.gain >= first.gain - slack)
        & (second.span <= own.n_states * jnp.log(np.e + t))
    )
    solution = tree_where(passed, second, first)._replace(sweeps=first.sweeps + second.sweeps)
    state = AuditState(first.bias, tree_where(passed, second.bias, first.bias), passed)
    return safe.tightened(pooled, passed), solution, state
