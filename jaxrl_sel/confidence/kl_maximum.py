"""Confidence intervals from the Bernoulli Kullback-Leibler divergence."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.ops.vectorised import unrolling

_NEWTON_STEPS = 3
_TINY = 1e-12  # stands in for a mean of 0, and is far below any other frequency


def kl_interval(mean: Number, count: Number, delta: Number) -> tuple[jax.Array, jax.Array]:
    """The least and the most q with n·kl(mean, q) ≤ ln(2 sqrt(n) / δ).

    For samples in [0, 1] it holds their true mean at every sample size at once, by Ville's
    inequality for a Beta(1/2, 1/2) mixture of likelihood ratios.

    Args:
      mean: [...] empirical means.
      count: [...] samples behind each.
      delta: probability that the interval ever fails.

    Returns:
      [...] lower and upper bounds; 0 and 1 where the count is 0.
    """
    mean, budget = jnp.broadcast_arrays(jnp.asarray(mean, np.float32), _budget(count, delta))
    down, up = _reach(jnp.stack([1 - mean, mean]), jnp.stack([mean, 1 - mean]), budget)
    return (
        jnp.where(count > 0, jnp.maximum(mean - down, 0), 0),
        jnp.where(count > 0, jnp.minimum(mean + up, 1), 1),
    )


def kl_upper_of_zero(count: Number, delta: Number) -> jax.Array:
    """The upper bound of `kl_interval` for a mean of 0, which has a closed form."""
    return jnp.where(count > 0, -jnp.expm1(-_budget(count, delta)), 1)


def _budget(count: Number, delta: Number) -> jax.Array:
    n = jnp.maximum(count, 1).astype(np.float32)
    return (0.5 * jnp.log(n) + jnp.log(2 / jnp.float32(delta))) / n


def _reach(p: Array, rest: Array, budget: Array) -> jax.Array:
    """The x ≥ 0 with kl(p, p + x) = `budget`, where `rest` is 1 - p.

    In y = -ln(1 - x/rest) the divergence is convex and has no pole. So Newton's method stays above
    the root from its first step on, and stopping early only widens the interval.
    """
    p, rest = jnp.maximum(p, _TINY), jnp.maximum(rest, _TINY)

    def newton(_: Array, y: Array) -> Array:
        x = -rest * jnp.expm1(-y)
        return y - (rest * y - p * jnp.log1p(x / p) - budget) * (p + x) / x

    first = jnp.sqrt(2 * p * budget / rest) + budget / rest
    return -rest * jnp.expm1(-lax.fori_loop(0, _NEWTON_STEPS, newton, first, unroll=unrolling()))
