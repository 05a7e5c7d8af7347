"""Random draws as functions of a counter, so that no draw depends on which others are made."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.ops.indexing import reduce_sum, repeat
from jaxrl_sel.ops.precision import as_real, is_wide, real_type
from jaxrl_sel.ops.vectorised import is_vectorised, max_over_batch

_BLOCK = 32  # gamma draws that are made, and retried, together


@partial(jax.jit, inline=True)  # so that it is traced once for each shape
def threefry(key: Array, counter: Array, high: Number = 0) -> tuple[jax.Array, jax.Array]:
    """The two words of `jax.random.fold_in(key, counter)`, elementwise in `counter`.

    This is Threefry-2x32 with 20 rounds (Salmon et al. 2011). JAX runs the rounds in a loop on the
    CPU; written out, they become one vectorised pass. `high` is the counter's other word.
    """
    keys = (key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    x, y = jnp.asarray(high, np.uint32) + keys[0], jnp.asarray(counter, np.uint32) + keys[1]
    for i in range(1, 6):
        for turn in (13, 15, 26, 6) if i % 2 else (17, 29, 16, 24):
            x = x + y
            y = x ^ (y << turn | y >> (32 - turn))
        x, y = x + keys[i % 3], y + keys[(i + 1) % 3] + i
    return x, y


def uniform(word: Array) -> Array:
    """A float strictly between 0 and 1, from a random uint32 `word`."""
    if is_wide():
        return (as_real(word) + 0.5) * 2.0**-32
    return ((word >> 9).astype(np.int32).astype(np.float32) + 0.5) * 2.0**-23


def normal(word: Array) -> Array:
    """A standard normal draw, from a random uint32 `word`. It is symmetric about 0."""
    return 2**0.5 * lax.erf_inv(2 * uniform(word) - 1)


def categorical(weights: Float[Array, " A"], draw: Float[Array, ""]) -> Int[Array, ""]:
    """An index with probability proportional to `weights`, from a uniform `draw` in [0, 1)."""
    index = jnp.arange(len(weights), dtype=np.int32)
    cumulative = reduce_sum(jnp.where(index[:, None] < index, weights[:, None], 0))
    reached = cumulative <= draw * reduce_sum(weights)
    return jnp.where(reached & (weights > 0), index, 0).max()


def gamma(key: Array, shapes: Array, names: tuple[Array, Array], length: int | Array) -> jax.Array:
    """Draws from Gamma(shape, 1), by the method of Marsaglia and Tsang.

    Args:
      key: uint32 [2].
      shapes: [N] each at least 1, or else 0, which gives 0.
      names: two integers [N] for each draw. They and the key decide it, wherever it stands.
      length: how many of the N to draw. The rest cost nothing, and their values mean nothing.
    """
    size = len(shapes) if is_vectorised() else min(_BLOCK, len(shapes))

    def block(i: Number, drawn: Array) -> jax.Array:
        first = jnp.minimum(i * size, len(shapes) - size)
        shape, *name = (lax.dynamic_slice_in_dim(x, first, size) for x in (shapes, *names))
        d = jnp.maximum(shape.astype(real_type()), 1) - 1 / 3

        def attempt(carry: tuple[Any, Any]) -> tuple[Any, Any]:
            number, values = carry
            offer = _offer(d, *map(uniform, threefry(key + number, *name)))
            return number + 1, jnp.where(values > 0, values, offer)

        none = (jnp.uint32(0), jnp.zeros(size, real_type()))
        _, values = lax.while_loop(
            lambda carry: max_over_batch((carry[1] <= 0).any()), attempt, none
        )
        return lax.dynamic_update_slice_in_dim(drawn, jnp.where(shape > 0, values, 0), first, 0)

    blank = jnp.zeros(len(shapes), real_type())
    return (
        block(np.int32(0), blank) if is_vectorised() else repeat(-(-length // size), block, blank)
    )


def _offer(d: Array, first: Array, second: Array) -> jax.Array:
    """d (1 + y)³ for a normal y of variance 1/9d, or 0 if it is rejected."""
    y = 2**0.5 / 3 * lax.erf_inv(2 * first - 1) * lax.rsqrt(d)
    # The tail of the series for ln(1 + y). For a small y, subtracting would leave only rounding.
    series = -(y**4) * (1 / 4 - y * (1 / 5 - y * (1 / 6 - y / 7)))
    tail = jnp.where(jnp.abs(y) < 0.1, series, jnp.log(1 + y) - y * (1 - y * (1 / 2 - y / 3)))
    return jnp.where(jnp.log(second) < 3 * d * tail, d * (1 + y) ** 3, 0)
