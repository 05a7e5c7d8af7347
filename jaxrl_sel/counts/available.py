"""Acting and planning where the actions depend on the state.

`available` [S, A] is false for the pairs that do not exist, or None if they all do.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import at
from jaxrl_sel.ops.sorting import running_total


def if_available(available: Array | None, table: Array, otherwise: float = -np.inf) -> Any:
    """`table` [S, A], with `otherwise` for each pair that is not available."""
    return table if available is None else jnp.where(available, table, otherwise)


def actions_in(available: Array | None, state: Array) -> Array | None:
    """[A] which actions one `state` has, or None if every state has them all."""
    return None if available is None else at(available, state)


def nth_available(actions: Array | None, n: Array) -> Array:
    """The `n`-th of a state's available `actions` [A], counting round and round from 0."""
    if actions is None:
        return n
    so_far = running_total(jnp.int32(actions))
    rank = (n % so_far[-1].astype(n.dtype)).astype(np.int32)
    return (so_far <= rank).sum(dtype=np.int32)
