"""Extended value iteration."""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, tree_where
from jaxrl_sel.counts.reachable import MaskedBackup, draws_by_rank
from jaxrl_sel.ops.indexing import UNROLLED, reduce_max
from jaxrl_sel.ops.precision import widened
from jaxrl_sel.ops.vectorised import is_vectorised, max_over_batch

DAMPING = 0.9  # below 1, or the values of a periodic world would never settle
MAX_SWEEPS = 100_000
_PER_CHECK = 4  # sweeps between checks of the residuals, for each of which a GPU waits on the host
_ROUNDING = 4  # a backup's error, in units of the last place of the largest value

Backup = Callable[[jax.Array], jax.Array]
"""Maps a bias [S] to action values [S, A]."""


class Solution(NamedTuple):
    """The result of extended value iteration.

    Attributes:
      values: The action values at the last sweep.
      bias: u, with its smallest entry at 0.
      gain: max(Lu - u), an upper bound on the optimistic gain.
      span: max u - min u.
      residual: span(Lu - u). The optimistic gain is within this of `gain`.
      sweeps: The number of backups made.
      converged: False if it stopped at `max_sweeps`, or on a NaN.
    """

    values: Float[jax.Array, "S A"]
    bias: Float[jax.Array, " S"]
    gain: Float[jax.Array, ""]
    span: Float[jax.Array, ""]
    residual: Float[jax.Array, ""]
    sweeps: Int[jax.Array, ""]
    converged: Bool[jax.Array, ""]


def _precision(value: jax.Array) -> jax.Array:
    return _ROUNDING * float(jnp.finfo(value.dtype).eps) * (1 + jnp.abs(value))


def _best(by_action: jax.Array) -> jax.Array:
    if len(by_action) > UNROLLED:
        return reduce_max(by_action)
    return reduce(lambda a, b: jnp.where(a > b, a, b), by_action)


def real_states(
    backup: Backup, size: int, n_states: int | Array | None, reachable: Array | None
) -> Any:
    """[S] which of `size` states `evi` plans for, or True for all."""
    if reachable is not None:
        return reachable
    if isinstance(backup, MaskedBackup):
        return backup.reachable
    return True if n_states is None else jnp.arange(size, dtype=np.int32) < n_states


def evi(
    backup: Backup,
    bias: Float[Array, " S"],
    tolerance: float | Array,
    *,
    n_states: int | Array | None = None,
    reachable: Bool[Array, " S"] | None = None,
    max_sweeps: int | Array = MAX_SWEEPS,
) -> Solution:
    """`js.planning.evi` without its derivatives, which agents do not need and would have to trace.

    That function is in `derivatives.py`, and its docstring describes the arguments.
    """
    bias = widened(jnp.asarray(bias))
    real = real_states(backup, len(bias), n_states, reachable)

    def top(x: jax.Array) -> jax.Array:
        return reduce_max(jnp.where(real, x, -np.inf))

    def sweep(last: Solution) -> Solution:
        values = backup(last.bias).T.astype(bias.dtype)  # states last, so that they vectorise
        change = _best(values) - last.bias
        moved = last.bias + DAMPING * change
        lowest, gain = -top(-moved), top(change)
        span, residual = top(moved) - lowest, gain + top(-change)
        converged = residual < jnp.maximum(tolerance, _precision(span))
        moved = jnp.where(real, moved - lowest, 0)
        return Solution(values, moved, gain, span, residual, last.sweeps + 1, converged)

    def keep_going(last: Solution) -> jax.Array:
        return ~last.converged & (last.sweeps < max_sweeps) & jnp.isfinite(last.residual)

    def several(last: Solution) -> Solution:
        return lax.fori_loop(
            0, _PER_CHECK, lambda _, x: tree_where(keep_going(x), sweep(x), x), last
        )

    zero = jnp.zeros((), bias.dtype)
    values = jnp.zeros(jax.eval_shape(backup, bias).shape[::-1], bias.dtype)
    first = Solution(values, bias, zero, zero, zero, jnp.int32(0), jnp.bool(False))
    last = lax.while_loop(
        lambda x: max_over_batch(keep_going(x)), several if is_vectorised() else sweep, first
    )
    return last._replace(values=last.values.T)


def are_best(by_action: Array) -> jax.Array:
    """[A, S] which of the values [A, S] are their state's largest, up to rounding."""
    by_action = jnp.asarray(by_action)
    best = _best(by_action)
    return by_action >= best - _precision(best)


def greedy(
    values: Float[Array, "S A"],
    key: jax.Array | None = None,
    reachable: Bool[Array, " S"] | None = None,
) -> Int[jax.Array, " S"]:
    """The greedy policy. Values that are equal up to rounding count as tied.

    Args:
      values: Action values, such as those of a `Solution`.
      key: Breaks ties at random. Without one, the first action wins.
      reachable: As in `Spec`. These states get the random draws that they would without the others.

    Returns:
      A best action for each state.
    """
    tied = are_best(jnp.asarray(values).T).astype(np.int32)
    so_far = jnp.cumsum(tied, 0) if len(tied) > UNROLLED else jnp.stack(list(accumulate(tied)))
    # One draw a state. Drawing at least three keeps a state's draw the same under any padding.
    shape = (max(len(values), 3),)
    draws: int | Array = 0
    if key is not None:
        draws = draws_by_rank(reachable, jax.random.uniform(key, shape, np.float32)[: len(values)])
    return (draws * so_far[-1] >= so_far[:-1]).sum(0, dtype=np.int32)
