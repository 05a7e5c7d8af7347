"""The sets of UCRL2B and UCRL3: intervals on the probabilities, that narrow with their variance."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.intervals import Box, Intervals
from jaxrl_sel.confidence.radii import hoeffding_radius
from jaxrl_sel.ops.vectorised import unrolling

_PEEL = 1.12  # η
_HALVINGS = 10


def bernstein_radius(variance: Number, count: Number, delta: Number) -> jax.Array:
    """UCRL2B's radius for a mean in [0, 1]: 2 sqrt(variance · l) + 6l, with l = ln(n/δ) / n.

    Args:
      variance: [...] empirical variances.
      count: [...] samples behind each; 0 is taken as 1.
      delta: the paper's δ / 6SA.
    """
    n = jnp.maximum(count, 1).astype(np.float32)
    level = jnp.log(n / delta) / n
    return 2 * jnp.sqrt(variance * level) + 6 * level


def bernstein(estimate: Estimate, delta: Number) -> Bounds:
    """The set of UCRL2B: `bernstein_radius` around every reward and probability."""
    share = delta / (6 * estimate.n_groups)

    def interval(p: Array, count: Array) -> tuple[Array, Array]:
        radius = bernstein_radius(p * (1 - p), count, share)
        return jnp.maximum(p - radius, 0), jnp.minimum(p + radius, 1)

    bonus = bernstein_radius(estimate.variances, estimate.visits, share)
    return Bounds(estimate.rewards + bonus, _box_of(interval, estimate))


def peeled_level(count: Number, delta: Number) -> jax.Array:
    """l = η ln(ln(ηn) ln(η²n) / (δ ln²η)) / n, for Bernstein bounds at every n at once."""
    n, step = jnp.maximum(count, 1).astype(np.float32), float(np.log(_PEEL))
    return _PEEL * jnp.log((jnp.log(n) / step + 1) * (jnp.log(n) / step + 2) / delta) / n


def ucrl3_interval(mean: Array, count: Array, delta: Number) -> tuple[Array, Array]:
    """The least and the most q that pass two tests on the `mean` [...] of `count` 0s and 1s.

    Bernstein's is |q - mean| ≤ sqrt(2 q(1 - q) l) + l/3, with the l of `peeled_level`. The other is
    |q - mean| ≤ 2 sqrt(g) bH(n, δ), where g = (1/2 - q) / ln(1/q - 1), or q(1 - q) for an upper
    bound above 1/2.
    """
    level, radius = peeled_level(count, delta), 2 * hoeffding_radius(count, delta)
    signs = np.array([-1, 1], np.float32).reshape(2, *[1] * np.ndim(mean))
    # Bernstein's bounds solve a quadratic, and the other test then cuts them by bisection.
    edge = jnp.clip(mean + signs * level / 3, 0, 1)
    root = jnp.sqrt(level * (level + 2 * edge * (1 - edge)))
    reach = jnp.abs(jnp.clip((edge + level + signs * root) / (1 + 2 * level), 0, 1) - mean)

    def halve(_: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        reach, step = carry
        trial = reach - step
        q = jnp.clip(mean + signs * trial, 1e-12, 1 - 1e-7)
        plain = (jnp.abs(q - 0.5) < 1e-3) | (signs > 0) & (q > 0.5)
        proxy = jnp.where(plain, q * (1 - q), (0.5 - q) / jnp.log((1 - q) / q))
        return jnp.where(trial**2 > proxy * radius**2, trial, reach), step / 2

    reach, _ = lax.fori_loop(0, _HALVINGS, halve, (reach, reach / 2), unroll=unrolling())
    return jnp.where(count > 0, mean - reach[0], 0), jnp.where(count > 0, mean + reach[1], 1)


def ucrl3_set(estimate: Estimate, delta: Number, trust_repeats: Number = False) -> Bounds:
    """The set of UCRL3, with each bound at δ / SA(3 + 3S).

    Probabilities have `ucrl3_interval`. Rewards have the lesser of a one-sided bH and
    sqrt(2 variance · l) + 7l/3. With `trust_repeats`, a state that followed all n times has a
    probability of at least 2^(-1/n), which holds with a chance of only 1/2.
    """
    share = delta / (jnp.float32(estimate.n_groups) * 3 * (1 + estimate.n_states))
    level = peeled_level(estimate.visits, share)
    bonus = jnp.minimum(
        jnp.sqrt(2 * estimate.variances * level) + 7 * level / 3,
        hoeffding_radius(estimate.visits, 2 * share),
    )

    def interval(p: Array, count: Array) -> tuple[Array, Array]:
        lower, upper = ucrl3_interval(p, count, share)
        n = jnp.maximum(count, 1).astype(np.float32)
        always = trust_repeats & (p > 1 - 0.5 / n)
        return jnp.where(always, jnp.maximum(lower, jnp.exp2(-1 / n)), lower), upper

    return Bounds(estimate.rewards + bonus, _box_of(interval, estimate))


def _box_of(interval: Callable[[Array, Array], tuple[Array, Array]], estimate: Estimate) -> Box:
    """The box of one `interval` around each frequency, the 0 of unseen states included."""
    # With the states last, it vectorises. One more slot stands for the unseen.
    frequencies = jnp.pad(estimate.probabilities.T, ((0, 1), (0, 0), (0, 0)))
    lower, upper = interval(frequencies, estimate.visits.T)
    seen, unseen = estimate.transitions > 0, upper[-1].T
    bounds = lower[:-1].T, upper[:-1].T, seen, estimate.successors
    return Box(Intervals(*bounds, unseen, jnp.ones_like(unseen))).masked(estimate.reachable)
