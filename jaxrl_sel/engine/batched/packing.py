"""A small pytree as one vector of words, which a GPU writes in one launch and not one a leaf."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, T

Packed = tuple[Array, list[Any]]
"""The words, and the leaves that do not fit in words, such as keys."""


def packing(like: T) -> tuple[Callable[[T], Packed], Callable[[Packed], T]]:
    """Functions that pack and unpack trees with the shapes and types of `like`."""
    shapes, structure = jax.tree.flatten(like)
    fits = [x.dtype in (np.int32, np.uint32, np.float32, np.bool) for x in shapes]

    def pack(tree: T) -> Packed:
        leaves = list(zip(jax.tree.leaves(tree), fits, strict=True))
        words = [_as_words(leaf).ravel() for leaf, fit in leaves if fit]
        return jnp.concatenate([np.zeros(0, np.uint32), *words]), [
            x for x, fit in leaves if not fit
        ]

    def unpack(packed: Packed) -> T:
        leaves, others, end = [], iter(packed[1]), 0
        for x, fit in zip(shapes, fits, strict=True):
            if fit:
                words = packed[0][end : (end := end + math.prod(x.shape))].reshape(x.shape)
                leaves.append(
                    words > 0 if x.dtype == np.bool else lax.bitcast_convert_type(words, x.dtype)
                )
            else:
                leaves.append(next(others))
        return jax.tree.unflatten(structure, leaves)

    return pack, unpack


def _as_words(leaf: Array) -> Array:
    if leaf.dtype == np.bool:
        return leaf.astype(np.uint32)
    return lax.bitcast_convert_type(leaf, np.uint32)
