"""The sets of UCRL2B and UCRL3: an interval on each probability, narrow if its variance is low."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.confidence.bounds import Bounds, bounds_on
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.intervals import Box, Intervals
from jaxrl_sel.confidence.radii import hoeffding_radius, sub_gaussian_upper
from jaxrl_sel.core.world import check_bounded
from jaxrl_sel.ops.precision import as_real, by_precision, real_type
from jaxrl_sel.ops.vectorised import unrolling

_ETA = 1.12  # η, the ratio of the geometric grid of sample sizes in the peeling argument
_BISECTIONS = 10


def bernstein_radius(
    variance: Float[Array, "..."] | float, count: Int[Array, "..."] | int, delta: ArrayLike
) -> Float[jax.Array, "..."]:
    """UCRL2B's empirical Bernstein radius for the mean of samples in [0, 1].

        2 √(variance · l) + 6 l,  where l = ln(n / δ) / n

    The constants are those of statisticalRL 2.2507.

    Args:
      variance: the empirical variances.
      count: n, the number of samples behind each. 0 is taken as 1.
      delta: δ for this one bound. UCRL2B passes its confidence parameter over 6SA.

    Returns:
      The radii.
    """
    n = jnp.maximum(count, 1).astype(real_type())
    log_term = jnp.log(n / delta) / n
    return 2 * jnp.sqrt(variance * log_term) + 6 * log_term


def bernstein(estimate: Estimate, delta: Number) -> Bounds:
    """The confidence set of UCRL2B: `bernstein_radius` around every reward and probability.

    Each bound is taken at δ / (6SA). The variance of an empirical probability p is p (1 - p).
    The radius needs bounded rewards, so Gaussian ones are refused, unless their means are known.

    Args:
      estimate: the empirical MDP.
      delta: δ, the confidence parameter of the whole set.

    Returns:
      The optimistic rewards, and a `box` for each pair.
    """
    if not estimate.known_rewards:
        check_bounded("UCRL2B's empirical Bernstein bound", estimate.noise_scale)
    bound_delta = delta / (6 * estimate.n_groups)

    def interval(p: Array, count: Array) -> tuple[Array, Array]:
        radius = bernstein_radius(p * (1 - p), count, bound_delta)
        return jnp.maximum(p - radius, 0), jnp.minimum(p + radius, 1)

    bonus = bernstein_radius(estimate.variances, estimate.visits, bound_delta)
    return bounds_on(estimate, estimate.rewards + bonus, _box_of(interval, estimate))


def peeled_log_term(count: ArrayLike, delta: ArrayLike) -> jax.Array:
    """l = η ln(ln(ηn) ln(η²n) / (δ ln²η)) / n, for Bernstein bounds at every n at once."""
    n, step = jnp.maximum(count, 1).astype(real_type()), float(np.log(_ETA))
    return _ETA * jnp.log((jnp.log(n) / step + 1) * (jnp.log(n) / step + 2) / delta) / n


def ucrl3_interval(
    mean: Float[Array, "..."], count: Int[Array, "..."], delta: ArrayLike
) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """UCRL3's interval for a probability, which holds at every sample size at once.

    It holds each q that passes both a Bernstein test and a sub-Gaussian one (Bourel et al. 2020, as
    in statisticalRL 2.2507):

        |q - mean| ≤ √(2 q (1 - q) l) + l/3,  where l = η ln(ln(ηn) ln(η²n) / (δ ln²η)) / n
        |q - mean| ≤ 2 √g bH(n, δ),           where g = (1/2 - q) / ln(1/q - 1)

    Here η = 1.12, and bH is `hoeffding_radius`. For an upper bound above 1/2, g is q (1 - q).

    Args:
      mean: the empirical probabilities.
      count: n, the number of samples behind each.
      delta: δ for each test.

    Returns:
      The lower bounds and the upper bounds. They are 0 and 1 where the count is 0.
    """
    log_term, radius = peeled_log_term(count, delta), 2 * hoeffding_radius(count, delta)
    signs = np.array([-1, 1], real_type()).reshape(2, *[1] * np.ndim(mean))
    # Bernstein's bounds solve a quadratic, and the other test then cuts them by bisection.
    edge = jnp.clip(mean + signs * log_term / 3, 0, 1)
    root = jnp.sqrt(log_term * (log_term + 2 * edge * (1 - edge)))
    distance = jnp.abs(jnp.clip((edge + log_term + signs * root) / (1 + 2 * log_term), 0, 1) - mean)

    def bisect(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        distance, step = carry
        trial = distance - step
        q = jnp.clip(mean + signs * trial, *by_precision((1e-12, 1 - 1e-7), (1e-30, 1 - 2e-16)))
        use_variance = (jnp.abs(q - 0.5) < 1e-3) | (signs > 0) & (q > 0.5)
        variance_proxy = jnp.where(use_variance, q * (1 - q), (0.5 - q) / jnp.log((1 - q) / q))
        return jnp.where(trial**2 > variance_proxy * radius**2, trial, distance), step / 2

    distance, _ = lax.fori_loop(
        0, _BISECTIONS, bisect, (distance, distance / 2), unroll=unrolling()
    )
    return jnp.where(count > 0, mean - distance[0], 0), jnp.where(count > 0, mean + distance[1], 1)


def ucrl3_set(
    estimate: Estimate, delta: Number, trust_repeats: Bool[Array, ""] | bool = False
) -> Bounds:
    """The confidence set of UCRL3: `ucrl3_interval` around every probability.

    A reward's radius is the smaller of a one-sided `hoeffding_radius` and √(2 variance · l) + 7l/3,
    with the l of `ucrl3_interval`. Gaussian rewards have only the first, scaled to their noise.
    Each bound is taken at δ / (SA (3 + 3S)).

    Args:
      estimate: the empirical MDP.
      delta: δ, the confidence parameter of the whole set.
      trust_repeats: whether a next state that followed all n visits gets a probability of at least
        2^(-1/n), as in the authors' code. That bound holds only with probability 1/2.

    Returns:
      The optimistic rewards, and a `box` for each pair.
    """
    bound_delta = delta / (as_real(estimate.n_groups) * 3 * (1 + estimate.n_states))
    log_term = peeled_log_term(estimate.visits, bound_delta)
    bonus = jnp.minimum(
        jnp.sqrt(2 * estimate.variances * log_term) + 7 * log_term / 3,
        hoeffding_radius(estimate.visits, 2 * bound_delta),
    )

    def interval(p: Array, count: Array) -> tuple[Array, Array]:
        lower, upper = ucrl3_interval(p, count, bound_delta)
        n = jnp.maximum(count, 1).astype(real_type())
        deterministic = trust_repeats & (p > 1 - 0.5 / n)
        return jnp.where(deterministic, jnp.maximum(lower, jnp.exp2(-1 / n)), lower), upper

    rewards = estimate.rewards + bonus
    if (scale := estimate.noise_scale) is not None:
        rewards = sub_gaussian_upper(estimate.rewards, estimate.visits, scale, 2 * bound_delta)
    return bounds_on(estimate, rewards, _box_of(interval, estimate))


def _box_of(interval: Callable[[Array, Array], tuple[Array, Array]], estimate: Estimate) -> Box:
    """The box with an `interval` around each empirical probability, the 0 of unseen states too."""
    # Transposed, so that it vectorises along the states. An extra slot stands for unseen states.
    frequencies = jnp.pad(estimate.probabilities.T, ((0, 1), (0, 0), (0, 0)))
    lower, upper = interval(frequencies, estimate.visits.T)
    seen, unseen = estimate.transitions > 0, upper[-1].T
    bounds = lower[:-1].T, upper[:-1].T, seen, estimate.successors
    return Box(Intervals(*bounds, unseen, jnp.ones_like(unseen)))
