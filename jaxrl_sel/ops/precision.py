"""The types of counts and of real numbers: 32 bits, or 64 for runs of up to 1e18 steps.

Counts and clocks have the `count_type`, and planning has the `real_type`. States, actions and other
indices are always int32. JAX's own x64 setting changes neither type.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, T, with_types

_wide = jax.make_user_context(False)


@contextmanager
def wide() -> Iterator[None]:
    """Code within it counts in int64 and plans in float64. JAX's caches tell the two apart."""
    with jax.enable_x64(True), _wide(True):
        yield


def precision_of(counts: Array) -> AbstractContextManager[None]:
    """The context in which these `counts` were made, for reading a run after it has ended."""
    return wide() if counts.dtype == np.int64 else nullcontext()


def is_wide() -> bool:
    """Whether this is within `wide`."""
    return _wide.value


def by_precision(for_32_bits: T, for_64_bits: T) -> T:
    """One of two constants, such as two margins for rounding."""
    return for_64_bits if is_wide() else for_32_bits


def count_type() -> type[Any]:
    """int32, or int64 within `wide`."""
    return np.int64 if is_wide() else np.int32


def real_type() -> type[Any]:
    """float32, or float64 within `wide`."""
    return np.float64 if is_wide() else np.float32


def max_count() -> int:
    """A number of steps that no run exceeds, and that the `count_type` holds."""
    return by_precision(2**31 - 1, 2**62)


def as_count(value: Any) -> jax.Array:
    """`value` as an array of the `count_type`."""
    return jnp.asarray(value, count_type())


def as_real(value: Any) -> jax.Array:
    """`value` as an array of the `real_type`."""
    return jnp.asarray(value, real_type())


def widened(tree: T) -> T:
    """`tree`, with all its signed integers and floats in 64 bits if this is within `wide`.

    A user's state may start as 32-bit zeros, and then take values from the counts or the clock.
    """
    return with_types(tree, np.int64, np.float64) if is_wide() else tree
