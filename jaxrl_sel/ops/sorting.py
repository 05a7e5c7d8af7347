"""Ranks along the first axis, without a sort wherever that lets a loop stay one kernel."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import at, first_true, put, sum_slots
from jaxrl_sel.ops.precision import as_real, count_type
from jaxrl_sel.ops.vectorised import is_vectorised


def _by_sorting(values: Array) -> bool:
    """Whether a sort beats comparing all pairs. For one vector, that must also repay the kernel."""
    return len(values) > (2048 if values.ndim == 1 and not is_vectorised() else 512)


def ranks(values: Array, ties: Array | None = None) -> jax.Array:
    """[N, ...] each entry's rank in decreasing order, from 0.

    Args:
      values: [N, ...].
      ties: [N, ...] orders equal values, larger first. After that the first comes first.
    """
    values = jnp.asarray(values)
    if _by_sorting(values):
        order = jnp.lexsort([-values] if ties is None else [-jnp.asarray(ties), -values], 0)
        return jnp.argsort(order, 0).astype(np.int32)
    index = lax.broadcasted_iota(np.int32, values.shape, 0)
    keys = (values, -index) if ties is None else (values, jnp.asarray(ties), -index)

    def before(*rival: jax.Array) -> jax.Array:
        wins = rival[-1] > keys[-1]
        for theirs, mine in zip(rival[-2::-1], keys[-2::-1], strict=True):
            wins = (theirs > mine) | ((theirs == mine) & wins)
        return wins.astype(np.int32)

    if values.ndim == 1 and (is_vectorised() or len(values) <= 64):  # as one table of comparisons
        return jax.vmap(before, out_axes=1)(*keys).sum(1, dtype=np.int32)
    return sum_slots(before, *keys)


def in_order(values: Array, positions: Array) -> jax.Array:
    """[N, ...] `values`, each moved to the index that its rank in `positions` [N, ...] gives."""
    values = jnp.asarray(values)
    if _by_sorting(values):
        return lax.sort((jnp.asarray(positions), values), 0, num_keys=1)[1]
    if values.ndim == 1 and not is_vectorised():
        return lax.fori_loop(
            0, len(values), lambda i, x: put(x, at(values, i), at(positions, i)), values
        )
    index = lax.broadcasted_iota(np.int32, values.shape, 0)
    return sum_slots(
        lambda value, position: jnp.where(position == index, value, 0), values, positions
    )


def order_of(positions: Array) -> jax.Array:
    """[N] the entry that has each rank, given the ranks `positions` [N]."""
    return in_order(jnp.arange(len(positions), dtype=np.int32), positions)


def running_total(values: Array) -> jax.Array:
    """[N, ...] `cumsum` along the first axis, in N additions."""
    if is_vectorised():
        return jnp.cumsum(values, 0)
    first = jnp.zeros(values.shape[1:], values.dtype)
    return lax.scan(lambda so_far, x: (so_far + x,) * 2, first, values)[1]


def first_largest(values: Array) -> jax.Array:
    """`argmax` of `values` [N], which are integers or at least 0, in passes that vectorise."""
    if values.dtype.kind == "f":  # such floats have the order of their bits
        values = lax.bitcast_convert_type(as_real(values), count_type())
    return first_true(values == values.max())
