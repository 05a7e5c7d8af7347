"""Table operations in the forms that XLA compiles into a single CPU kernel.

NumPy-style indexing checks for negative indices at every step, and `x.max()`, `x.sum()` and
`segment_sum` stop a loop from being one kernel (see `kernel.py`). These do neither.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.core.kernel import in_sequence
from jaxrl_sel.core.trees import Array, Number, T, take

UNROLLED = 8  # the most rows of a table for which writing out a loop is faster

Slots = Array | Sequence[Array]
"""A table [K, ...], or a list of its K rows."""


def _corner(table: Array, index: tuple[Number, ...]) -> list[jax.Array]:
    # Unsigned indices need one bounds check, not two.
    padded = (*index, *[0] * (table.ndim - len(index)))
    return [lax.convert_element_type(i, np.uint32) for i in padded]


def at(table: Array, *index: Number) -> jax.Array:
    """`table[index]`, for scalar indices along the leading axes."""
    rest = table.shape[len(index) :]
    return lax.dynamic_slice(table, _corner(table, index), (1,) * len(index) + rest).reshape(rest)


def put(table: Array, value: Number, *index: Number) -> jax.Array:
    """`table` with `value` at `index`."""
    value = lax.expand_dims(lax.convert_element_type(value, table.dtype), range(len(index)))
    return lax.dynamic_update_slice(table, value, _corner(table, index))


def add(table: Array, value: Number, *index: Number) -> jax.Array:
    """`table` with `value` added at `index`."""
    return put(table, at(table, *index) + value, *index)


def once(index: Array) -> jax.Array:
    """The integer `index`, kept from being worked out afresh by every operation that reads it."""
    # XLA repeats cheap arithmetic but never a reduction, and LLVM then folds this one away.
    return (index * lax.iota(index.dtype, 2)).sum(dtype=index.dtype)


def gather(table: Array, indices: Array) -> jax.Array:
    """`table[indices]`, for an array of indices that are all in range."""
    rest = tuple(range(indices.ndim, indices.ndim + table.ndim - 1))
    axes, sizes = lax.GatherDimensionNumbers(rest, (0,), (0,)), (1, *table.shape[1:])
    return lax.gather(
        table, indices.astype(np.uint32)[..., None], axes, sizes, mode="promise_in_bounds"
    )


def slot_of(row: Array, value: Array) -> jax.Array:
    """Where `value` is or belongs in a `row` that fills in order, with -1 where it is free.

    It is the row's length if the row is full of other values.
    """
    usable = (row ^ value) <= 0  # equal, or -1
    return jnp.where(usable, jnp.arange(len(row), dtype=np.int32), len(row)).min()


def _fold(x: Array, axis: int, first: float, op: Callable[..., jax.Array]) -> jax.Array:
    return lax.reduce(x, np.array(first, x.dtype), op, (axis % x.ndim,))


def largest(x: Array, axis: int = 0) -> jax.Array:
    """`x.max(axis)` of floats."""
    return _fold(x, axis, -np.inf, lambda a, b: lax.select(a > b, a, b))


def total(x: Array, axis: int = 0) -> jax.Array:
    """`x.sum(axis)`."""
    return _fold(x, axis, 0, lambda a, b: a - lax.neg(b))


def map_slots(function: Callable[..., Any], *tables: Slots) -> Slots:
    """`function` of each row of `tables`. A few rows give a list, which XLA fuses best."""
    if len(tables[0]) <= UNROLLED:
        return [function(*rows) for rows in zip(*tables, strict=True)]
    return jax.vmap(function)(*tables)


def sum_slots(function: Callable[..., Any], *tables: Slots) -> jax.Array:
    """The sum of `function` over the rows of `tables`, in a form that vectorises along each row."""
    if len(tables[0]) <= UNROLLED:
        return reduce(jnp.add, map(function, *tables))
    shape = jax.eval_shape(function, *take(tables, 0))
    zeros = jnp.zeros(shape.shape, shape.dtype)
    return lax.fori_loop(
        0, len(tables[0]), lambda i, sums: sums + function(*take(tables, i)), zeros
    )


def repeat(times: Number, body: Callable[[Any, Any], Any], first: T) -> T:
    """`fori_loop` from 0, which stays one kernel even if it writes to several large tables."""
    by_size = sorted(jax.tree.leaves(first), key=jnp.size)
    turn = in_sequence(lambda carry: (carry[0] + 1, body(*carry)), [0, *by_size[:-1]])
    return lax.while_loop(lambda carry: carry[0] < times, turn, (jnp.int32(0), first))[1]


def sum_by_group(rows: Array, groups: Array, n_groups: int) -> jax.Array:
    """Add up `rows` [N, ...] by `groups` [N], in a fixed order. Returns [n_groups, ...]."""
    zeros = jnp.zeros((n_groups, *rows.shape[1:]), rows.dtype)
    return lax.fori_loop(0, len(rows), lambda i, sums: add(sums, at(rows, i), at(groups, i)), zeros)
