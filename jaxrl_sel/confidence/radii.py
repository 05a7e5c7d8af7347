"""Confidence radii for means in [0, 1] and for distributions."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.precision import as_real, real_type


def _at_least_one(count: ArrayLike) -> jax.Array:
    return jnp.maximum(count, 1).astype(real_type())


def log_subsets(n_states: ArrayLike) -> jax.Array:
    """ln(2^K - 2) without overflow, from a union bound over subsets of K states. 1 counts as 2."""
    k = jnp.maximum(n_states, 2).astype(real_type())
    return k * float(np.log(2)) + jnp.log1p(-jnp.exp2(1 - k))


def hoeffding_radius(count: Int[Array, "..."] | int, delta: ArrayLike) -> Float[jax.Array, "..."]:
    """A radius for the mean of samples in [0, 1], which holds at every sample size at once.

        bH(n, δ) = √((1 + 1/n) ln(2 √(n + 1) / δ) / (2n))

    It comes from Laplace's method, so it needs no union bound over time (Asadi and Maillard 2018,
    Lemma 1).

    Args:
      count: n, the number of samples behind each mean.
      delta: δ, the probability that the true mean is ever outside the radius.

    Returns:
      The radii. They are 1, the whole interval, where the count is 0.

    Example:
      >>> round(float(js.confidence.hoeffding_radius(100, delta=0.05)), 3)
      0.174
    """
    n = _at_least_one(count)
    log_term = 0.5 * jnp.log(n + 1) + jnp.log(2 / as_real(delta))
    return jnp.where(count > 0, jnp.sqrt((n + 1) / (n * n) * log_term / 2), 1)


def sub_gaussian_upper(mean: Array, count: Array, noise_scale: Array, delta: ArrayLike) -> Array:
    """An upper bound on a mean in [0, 1], from samples with sub-Gaussian noise of this scale.

    It adds σ √(2 (1 + 1/n) ln(2 √(n + 1) / δ) / n), which is `hoeffding_radius` if σ is 1/2.
    """
    return jnp.where(count > 0, mean + 2 * noise_scale * hoeffding_radius(count, delta), 1)


def weissman_radius(
    count: Int[Array, "..."] | int, n_states: ArrayLike, delta: ArrayLike
) -> Float[jax.Array, "..."]:
    """An L1 radius for an empirical distribution, which holds at every sample size at once.

        bW(n, δ) = √(2 (1 + 1/n) ln(√(n + 1) (2^K - 2) / δ) / n)

    It is Weissman's bound with Laplace's method (Asadi and Maillard 2018, Lemma 1).

    Args:
      count: n, the number of samples behind each distribution.
      n_states: K, a bound on the size of the distributions' support. 1 is taken as 2.
      delta: δ, the probability that the true distribution is ever outside the radius.

    Returns:
      The radii. They are 2, the whole simplex, where the count is 0.

    Example:
      >>> round(float(js.confidence.weissman_radius(100, n_states=6, delta=0.05)), 3)
      0.436
    """
    n = _at_least_one(count)
    log_term = 0.5 * jnp.log(n + 1) + (log_subsets(n_states) - jnp.log(as_real(delta)))
    return jnp.where(count > 0, jnp.sqrt((n + 1) / (n * n) * log_term * 2), 2)


def jaksch_reward_radius(
    count: Int[Array, "..."] | int, n_pairs: ArrayLike, t: ArrayLike, delta: ArrayLike
) -> Float[jax.Array, "..."]:
    """UCRL2's original radius for a mean reward (Jaksch, Ortner and Auer 2010).

        √(7 ln(2 S A t / δ) / (2n))

    Args:
      count: n, the number of samples behind each mean. 0 is taken as 1.
      n_pairs: SA, the number of state-action pairs.
      t: the time, from 1.
      delta: δ, the confidence parameter of the whole algorithm.

    Returns:
      The radii.
    """
    log_term = jnp.log(2 * _at_least_one(t) * n_pairs) - jnp.log(as_real(delta))
    return jnp.sqrt(3.5 * log_term / _at_least_one(count))


def jaksch_transition_radius(
    count: Int[Array, "..."] | int,
    n_states: ArrayLike,
    n_actions: ArrayLike,
    t: ArrayLike,
    delta: ArrayLike,
) -> Float[jax.Array, "..."]:
    """UCRL2's original L1 radius for a next-state distribution (Jaksch, Ortner and Auer 2010).

        √(14 S ln(2 A t / δ) / n)

    Args:
      count: n, the number of samples behind each distribution. 0 is taken as 1.
      n_states: S.
      n_actions: A.
      t: the time, from 1.
      delta: δ, the confidence parameter of the whole algorithm.

    Returns:
      The radii.
    """
    log_term = jnp.log(2 * _at_least_one(t) * n_actions) - jnp.log(as_real(delta))
    return jnp.sqrt(14 * log_term * n_states / _at_least_one(count))


def union_radii(
    count: Int[Array, "..."] | int, n_states: ArrayLike, t: ArrayLike, delta: ArrayLike
) -> tuple[Float[jax.Array, "..."], Float[jax.Array, "..."]]:
    """Radii from a union bound over time (Asadi and Maillard 2018, Remark 4).

        for a mean:          √(ln(2 t² (t + 1) / δ) / (2n))
        for a distribution:  √(2 ln(t² (t + 1) (2^K - 2) / δ) / n)

    Args:
      count: n, the number of samples behind each estimate. 0 is taken as 1.
      n_states: K, a bound on the size of the distributions' support.
      t: the time, from 1.
      delta: δ, the probability that a radius ever fails.

    Returns:
      The radii for the means, and the L1 radii for the distributions.
    """
    n, t = _at_least_one(count), _at_least_one(t)
    log_term = 2 * jnp.log(t) + jnp.log1p(t) - jnp.log(as_real(delta))
    mean_radius = jnp.sqrt((log_term + float(np.log(2))) / (2 * n))
    return mean_radius, jnp.sqrt(2 * (log_term + log_subsets(n_states)) / n)
