"""Table operations in the forms that XLA compiles into a single CPU kernel.

NumPy-style indexing checks for negative indices at every step, and `x.max()`, `x.sum()` and
`segment_sum` stop a loop from being one kernel (see `kernel.py`). These do neither. Those that hold
a loop over entries also have a vectorised form (see `vectorised.py`).
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, T, tree_index
from jaxrl_sel.ops.kernel import in_sequence
from jaxrl_sel.ops.precision import count_type, real_type
from jaxrl_sel.ops.vectorised import is_vectorised, only_where

UNROLLED = 8  # the most rows of a table for which writing out a loop is faster
NOWHERE = np.int32(2**31 - 1)  # in an array of indices, one that `put` and `add` pass over
_MASKED = 2**18  # the most rows times groups for which trying them all beats a sort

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
    """`table` with `value` at `index`: scalars, or arrays for a block of steps."""
    if np.ndim(index[0]):
        return jnp.asarray(table).at[index].set(value, mode="drop", wrap_negative_indices=False)
    value = lax.expand_dims(lax.convert_element_type(value, table.dtype), range(len(index)))
    return lax.dynamic_update_slice(table, value, _corner(table, index))


def add(table: Array, value: Number, *index: Number) -> jax.Array:
    """`table` with `value` added at `index`: scalars, or arrays for a block of steps.

    Floats need the entries of such arrays to differ, or a GPU would add them in any order.
    """
    if np.ndim(index[0]):
        value = lax.convert_element_type(value, table.dtype)
        if table.shape == (1,):  # a GPU's threads would queue for the one entry
            return jnp.where(index[0] == 0, value, 0).sum(dtype=table.dtype) + table
        return jnp.asarray(table).at[index].add(value, mode="drop", wrap_negative_indices=False)
    return put(table, at(table, *index) + value, *index)


def once(value: Array) -> jax.Array:
    """The scalar `value`, kept from being worked out afresh by every operation that reads it."""
    if is_vectorised():
        return jnp.asarray(value)
    if value.dtype == real_type():  # as bits, since inf times 0 is NaN
        bits = lax.bitcast_convert_type(value, count_type())
        return lax.bitcast_convert_type(once(bits), real_type())
    # XLA repeats cheap arithmetic but never a reduction, and LLVM then folds this one away.
    return (value * lax.iota(value.dtype, 2)).sum(dtype=value.dtype)


def gather(table: Array, indices: Array) -> jax.Array:
    """`table[indices]`, for an array of indices that are all in range."""
    rest = tuple(range(indices.ndim, indices.ndim + table.ndim - 1))
    axes, sizes = lax.GatherDimensionNumbers(rest, (0,), (0,)), (1, *table.shape[1:])
    return lax.gather(
        table, indices.astype(np.uint32)[..., None], axes, sizes, mode="promise_in_bounds"
    )


def first_true(flags: Array, indices: Array | None = None) -> jax.Array:
    """The least of `indices` [N], by default 0 to N - 1, whose flag is true; or N if none is."""
    indices = jnp.arange(len(flags), dtype=np.int32) if indices is None else indices
    return jnp.where(flags, indices, len(flags)).min()


def slot_of(row: Array, value: Array) -> jax.Array:
    """Where `value` is or belongs in a `row` that fills in order, with -1 where it is free.

    It is the row's length if the row is full of other values.
    """
    return first_true((row ^ value) <= 0)  # equal, or -1


def _fold(x: Array, axis: int, first: float, op: Callable[..., jax.Array]) -> jax.Array:
    return lax.reduce(x, np.array(first, x.dtype), op, (axis % x.ndim,))


# These are not lambdas, so that JAX knows them again and compiles an eager call only once.
def _larger(a: jax.Array, b: jax.Array) -> jax.Array:
    return lax.select(a > b, a, b)


def _plus(a: jax.Array, b: jax.Array) -> jax.Array:
    return a - lax.neg(b)


def reduce_max(x: Array, axis: int = 0) -> jax.Array:
    """`x.max(axis)` of floats."""
    return _fold(x, axis, -np.inf, _larger)


def reduce_sum(x: Array, axis: int = 0) -> jax.Array:
    """`x.sum(axis)`."""
    return _fold(x, axis, 0, _plus)


def map_slots(function: Callable[..., Any], *tables: Slots) -> Slots:
    """`function` of each row of `tables`. A few rows give a list, which XLA fuses best."""
    if len(tables[0]) <= UNROLLED:
        return [function(*rows) for rows in zip(*tables, strict=True)]
    return jax.vmap(function)(*tables)


def sum_slots(function: Callable[..., Any], *tables: Slots) -> jax.Array:
    """The sum of `function` over the rows of `tables`, in a form that vectorises along each row."""
    if len(tables[0]) <= UNROLLED:
        return reduce(jnp.add, map(function, *tables))
    if is_vectorised():
        return reduce_sum(jax.vmap(function)(*tables))
    shape = jax.eval_shape(function, *tree_index(tables, 0))
    zeros = jnp.zeros(shape.shape, shape.dtype)
    return lax.fori_loop(
        0, len(tables[0]), lambda i, sums: sums + function(*tree_index(tables, i)), zeros
    )


def each(function: Callable[[Any], T], entries: Array) -> T:
    """`function` of each of `entries`: one by one, or in the vectorised form all at once."""
    return jax.vmap(function)(entries) if is_vectorised() else lax.map(function, entries)


def add_up(
    length: Number, capacity: int, entry: Callable[[Array], tuple[Number, Array]], sums: Array
) -> Array:
    """`sums` plus the first `length` of `capacity` entries: an index in `sums` and a term."""
    if not is_vectorised():
        return repeat(length, lambda i, sums: add(sums, *entry(i)[::-1]), sums)
    index = jnp.arange(capacity, dtype=np.int32)
    indices, terms = jax.vmap(entry)(index)
    return sums + sum_by_group(terms, jnp.where(index < length, indices, NOWHERE), len(sums))


def repeat(times: Number, body: Callable[[Any, Any], Any], first: T) -> T:
    """`fori_loop` from 0, which stays one kernel even if it writes to several large tables."""
    by_size = sorted(jax.tree.leaves(first), key=jnp.size)
    turn = in_sequence(lambda carry: (carry[0] + 1, body(*carry)), [0, *by_size[:-1]])
    return lax.while_loop(lambda carry: carry[0] < times, turn, (jnp.int32(0), first))[1]


def when(flag: Array, work: Callable[..., T], carry: T, *given: Any) -> T:
    """`work(carry, *given)` if `flag`, or else `carry`, for work that is costly and seldom due."""
    if is_vectorised():
        return only_where(flag, work, carry, *given)
    return repeat(flag, lambda _, last: work(last, *given), carry)  # `cond` would copy tables


def places_of(flags: Array) -> tuple[Array, Array]:
    """[N] that begins with the indices of the true `flags` [N], and how many those are."""
    if is_vectorised():
        ends, indices = jnp.cumsum(flags, dtype=np.int32), jnp.arange(len(flags), dtype=np.int32)
        return put(0 * indices, indices, jnp.where(flags, ends - 1, NOWHERE)), ends[-1]

    def note(place: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        return put(found[0], place, found[1]), found[1] + at(flags, place)

    return repeat(len(flags), note, (jnp.zeros(len(flags), np.int32), jnp.int32(0)))


def sum_by_group(rows: Array, groups: Array, n_groups: int) -> jax.Array:
    """Add up `rows` [N, ...] by `groups` [N], in a fixed order. Returns [n_groups, ...]."""
    zeros = jnp.zeros((n_groups, *rows.shape[1:]), rows.dtype)
    if not is_vectorised():
        return lax.fori_loop(0, len(rows), lambda i, x: add(x, at(rows, i), at(groups, i)), zeros)
    if rows.dtype.kind != "f":
        return add(zeros, rows, groups)
    # A GPU would scatter floats in any order, and so round them differently from run to run.
    spread = (..., *[None] * (rows.ndim - 1))
    if len(rows) * n_groups <= _MASKED:
        members = groups == jnp.arange(n_groups, dtype=np.int32)[:, None]
        return reduce_sum(jnp.where(members[spread], rows, 0), 1)
    indices = jnp.arange(len(rows), dtype=np.int32)
    groups, order = lax.sort((jnp.asarray(groups), indices))

    def double(level: Array, sums: Array) -> Array:
        earlier = jnp.maximum(indices - (1 << level), 0)
        alike = (indices >= 1 << level) & (gather(groups, earlier) == groups)
        return sums + jnp.where(alike[spread], gather(sums, earlier), 0)

    sums = lax.fori_loop(0, (len(rows) - 1).bit_length(), double, gather(rows, order))
    last = (groups != jnp.roll(groups, -1)) | (indices == len(rows) - 1)
    return put(zeros, sums, jnp.where(last, groups, NOWHERE))
