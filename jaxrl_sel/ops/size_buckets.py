"""Planning on only as many rows as a model needs, where the tables are padded for a larger one."""

from collections.abc import Callable, Sequence

import jax
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, T
from jaxrl_sel.ops.vectorised import is_vectorised

_WORTHWHILE = 2**13  # entries of a table, below which another program costs more than it saves
_ROW = 32  # what planning spends on a row apart from its entries, in entries
_RATIO = 5
_MAX_BUCKETS = 3
_FEWEST_ROWS = 16


def size_buckets_for(capacity: int, entries_per_row: int, smallest: int) -> tuple[int, ...]:
    """Decreasing numbers of rows to compile for, if models have at least `smallest` states."""
    size_buckets = [capacity]
    while (
        len(size_buckets) < _MAX_BUCKETS
        and size_buckets[-1] * (entries_per_row + _ROW) > _WORTHWHILE
    ):
        rows = max(size_buckets[-1] // _RATIO, _FEWEST_ROWS)
        if not smallest < rows <= size_buckets[-1] // 2:
            break
        size_buckets.append(rows)
    return tuple(size_buckets)


def in_size_bucket(size_buckets: Sequence[int], n_states: Array, work: Callable[[int], T]) -> T:
    """`work(rows)` for the fewest rows that leave one for a new state, padded out with zeros."""
    if len(size_buckets) == 1 or is_vectorised():  # a batch of seeds would take every branch
        return work(size_buckets[0])
    whole = jax.jit(lambda: work(size_buckets[0]))  # so that it is traced once

    def pad(part: Array, like: Array) -> Array:
        ends = [(0, full - size, 0) for size, full in zip(np.shape(part), like.shape, strict=True)]
        return lax.pad(part, np.zeros((), like.dtype), ends)

    def on(rows: int) -> Callable[[], T]:
        return lambda: jax.tree.map(pad, jax.jit(lambda: work(rows))(), whole.eval_shape())

    bucket = (n_states < np.array(size_buckets[1:], np.int32)).sum(dtype=np.int32)
    return lax.switch(bucket, [whole, *map(on, size_buckets[1:])])


def cropped(tree: T, like: T) -> T:
    """The corner of each leaf of `tree` that has the shape of the same leaf of `like`."""
    leaves, structure = jax.tree.flatten(like)
    corners = zip(jax.tree.leaves(tree), leaves, strict=True)
    return jax.tree.unflatten(structure, [x[tuple(map(slice, np.shape(y)))] for x, y in corners])
