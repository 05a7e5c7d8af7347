"""Confidence intervals from the Bernoulli Kullback-Leibler divergence."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.precision import as_real, by_precision, real_type
from jaxrl_sel.ops.vectorised import unrolling

_NEWTON_STEPS = 3
_TINY = 1e-12, 1e-30  # a mean of 0 in 32 and 64 bits, far below any other frequency


def kl_interval(
    mean: Float[Array, "..."] | float, count: Int[Array, "..."] | int, delta: ArrayLike
) -> tuple[Float[jax.Array, "..."], Float[jax.Array, "..."]]:
    """An interval for the mean of samples in [0, 1], which holds at every sample size at once.

    It holds each q with

        n kl(mean, q) ≤ ln(2 √n / δ),  where kl(p, q) = p ln(p/q) + (1 - p) ln((1 - p)/(1 - q))

    The bound is Ville's inequality for a Beta(1/2, 1/2) mixture of likelihood ratios. For a mean
    near 0 or 1 it is much narrower than `hoeffding_radius`.

    Args:
      mean: the empirical means.
      count: n, the number of samples behind each.
      delta: δ, the probability that the true mean is ever outside the interval.

    Returns:
      The lower bounds and the upper bounds. They are 0 and 1 where the count is 0.
    """
    mean, divergence = jnp.broadcast_arrays(
        jnp.asarray(mean, real_type()), _max_divergence(count, delta)
    )
    down, up = _distance_up(jnp.stack([1 - mean, mean]), jnp.stack([mean, 1 - mean]), divergence)
    return (
        jnp.where(count > 0, jnp.maximum(mean - down, 0), 0),
        jnp.where(count > 0, jnp.minimum(mean + up, 1), 1),
    )


def kl_upper_of_zero(count: Int[Array, "..."] | int, delta: ArrayLike) -> Float[jax.Array, "..."]:
    """The upper bound of `kl_interval` for a mean of 0, which has a closed form."""
    return jnp.where(count > 0, -jnp.expm1(-_max_divergence(count, delta)), 1)


def _max_divergence(count: ArrayLike, delta: ArrayLike) -> jax.Array:
    n = jnp.maximum(count, 1).astype(real_type())
    return (0.5 * jnp.log(n) + jnp.log(2 / as_real(delta))) / n


def _distance_up(p: Array, rest: Array, divergence: Array) -> jax.Array:
    """The x ≥ 0 with kl(p, p + x) = `divergence`, where `rest` is 1 - p.

    In y = -ln(1 - x/rest) the divergence is convex and has no pole. So Newton's method stays above
    the root from its first step on, and stopping early only widens the interval.
    """
    p, rest = (jnp.maximum(x, by_precision(*_TINY)) for x in (p, rest))

    def newton(_: Array, y: Array) -> Array:
        x = -rest * jnp.expm1(-y)
        return y - (rest * y - p * jnp.log1p(x / p) - divergence) * (p + x) / x

    first = jnp.sqrt(2 * p * divergence / rest) + divergence / rest
    return -rest * jnp.expm1(-lax.fori_loop(0, _NEWTON_STEPS, newton, first, unroll=unrolling()))
