"""Sampling an action, in a form that compiles into the single kernel of a run."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import reduce_sum


def categorical(weights: Float[Array, " A"], draw: Float[Array, ""]) -> Int[Array, ""]:
    """An index with probability proportional to `weights`, from a uniform `draw` in [0, 1)."""
    index = jnp.arange(len(weights), dtype=np.int32)
    cumulative = reduce_sum(jnp.where(index[:, None] < index, weights[:, None], 0))
    reached = cumulative <= draw * reduce_sum(weights)
    return jnp.where(reached & (weights > 0), index, 0).max()
