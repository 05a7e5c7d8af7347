"""Confidence radii for means in [0, 1] and for distributions."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Number


def _at_least_one(count: Number) -> jax.Array:
    return jnp.maximum(count, 1).astype(np.float32)


def log_subsets(n_states: Number) -> jax.Array:
    """ln(2^K - 2), without overflow. K = 1 is taken as 2."""
    k = jnp.maximum(n_states, 2).astype(np.float32)
    return k * float(np.log(2)) + jnp.log1p(-jnp.exp2(1 - k))


def hoeffding_radius(count: Number, delta: Number) -> jax.Array:
    """Radius for a mean that holds at every sample size at once (Asadi and Maillard 2018, Lemma 1).

    bH = sqrt((1 + 1/n) ln(2 sqrt(n + 1) / δ) / 2n)

    Args:
      count: [...] samples behind each mean.
      delta: probability that the radius ever fails.

    Returns:
      [...] radii; 1, the whole interval, where the count is 0.
    """
    n = _at_least_one(count)
    level = 0.5 * jnp.log(n + 1) + jnp.log(2 / jnp.float32(delta))
    return jnp.where(count > 0, jnp.sqrt((n + 1) / (n * n) * level / 2), 1)


def weissman_radius(count: Number, n_states: Number, delta: Number) -> jax.Array:
    """L1 radius that holds at every sample size at once (Asadi and Maillard 2018, Lemma 1).

    bW = sqrt(2 (1 + 1/n) ln(sqrt(n + 1) (2^K - 2) / δ) / n)

    Args:
      count: [...] samples behind each empirical distribution.
      n_states: K, the size of the distributions' support. 1 is taken as 2.
      delta: probability that the radius ever fails.

    Returns:
      [...] radii; 2, the whole simplex, where the count is 0.
    """
    n = _at_least_one(count)
    level = 0.5 * jnp.log(n + 1) + (log_subsets(n_states) - jnp.log(jnp.float32(delta)))
    return jnp.where(count > 0, jnp.sqrt((n + 1) / (n * n) * level * 2), 2)


def jaksch_reward_radius(count: Number, n_pairs: Number, t: Number, delta: Number) -> jax.Array:
    """UCRL2's original radius for a mean, sqrt(7 ln(2 SA t / δ) / 2n) (Jaksch et al. 2010).

    Args:
      count: [...] samples behind each mean; 0 is taken as 1.
      n_pairs: SA.
      t: the time, from 1.
      delta: the algorithm's confidence parameter.
    """
    level = jnp.log(2 * _at_least_one(t) * n_pairs) - jnp.log(jnp.float32(delta))
    return jnp.sqrt(3.5 * level / _at_least_one(count))


def jaksch_transition_radius(
    count: Number, n_states: Number, n_actions: Number, t: Number, delta: Number
) -> jax.Array:
    """UCRL2's original L1 radius, sqrt(14 S ln(2 A t / δ) / n) (Jaksch et al. 2010).

    Args:
      count: [...] samples behind each empirical distribution; 0 is taken as 1.
      n_states: S.
      n_actions: A.
      t: the time, from 1.
      delta: the algorithm's confidence parameter.
    """
    level = jnp.log(2 * _at_least_one(t) * n_actions) - jnp.log(jnp.float32(delta))
    return jnp.sqrt(14 * level * n_states / _at_least_one(count))


def union_radii(
    count: Number, n_states: Number, t: Number, delta: Number
) -> tuple[jax.Array, jax.Array]:
    """Radii for a mean and in L1, from a union bound over time (Asadi and Maillard 2018, Remark 4).

    sqrt(ln(2 t² (t + 1) / δ) / 2n)  and  sqrt(2 ln(t² (t + 1) (2^K - 2) / δ) / n)

    Args:
      count: [...] samples; 0 is taken as 1.
      n_states: K, the size of the distributions' support.
      t: the time, from 1.
      delta: probability that a radius ever fails.
    """
    n, t = _at_least_one(count), _at_least_one(t)
    level = 2 * jnp.log(t) + jnp.log1p(t) - jnp.log(jnp.float32(delta))
    of_mean = jnp.sqrt((level + float(np.log(2))) / (2 * n))
    return of_mean, jnp.sqrt(2 * (level + log_subsets(n_states)) / n)
