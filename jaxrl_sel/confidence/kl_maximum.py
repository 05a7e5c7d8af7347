"""The inner maximisation over a Kullback-Leibler ball, and the set of KL-UCRL."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.confidence.bounds import Bounds, bounds_on
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import Favourite, MaskedRowSet, Rows, favourite_of, rounding
from jaxrl_sel.ops.indexing import Slots, gather, map_slots, reduce_max, reduce_sum, sum_slots
from jaxrl_sel.ops.precision import as_real, by_precision, real_type
from jaxrl_sel.ops.sorting import first_largest
from jaxrl_sel.ops.vectorised import unrolling

_NEWTON_STEPS, _MAX_STEP = 4, 4.0
# In 32 and 64 bits, as a fraction of the mean gap. This floor raises the maximum by no more.
_MIN_X = 1e-6, 1e-13
_MAX_RADIUS = 40.0  # a larger radius holds every distribution, as far as a float can tell
_TINY = 1e-20


class KLBall(MaskedRowSet):
    """The set that `kl_ball` returns.

    With the gaps g = max u - u and the centre p, duality turns the maximisation into a search over
    one number, which a few Newton steps solve:

        max q·u = max u + min over x ≥ 0 of (x - exp(Σ p ln(x + g) - radius))

    Every x gives an upper bound, so stopping early keeps the result optimistic.
    """

    def __init__(self, centres: Rows, radius: Array) -> None:
        p, successors = self.centres = centres
        # Transposed once, here, so that every sweep runs along the states and vectorises.
        self.p, self.radius = jnp.asarray(p).T, jnp.clip(radius, _TINY, _MAX_RADIUS).T
        self.successors = None if successors is None else jnp.maximum(successors, 0).T

    def _solve(self, bias: jax.Array) -> tuple[Array, Slots, Array]:
        """The mean gap m = p·g, each slot's deviation (g - m) / m, and the minimising x / m."""
        min_x = by_precision(*_MIN_X)
        gaps: Any = reduce_max(bias) - bias
        if self.successors is None:
            gaps = jnp.expand_dims(gaps, range(1, self.p.ndim))
        else:
            gaps = map_slots(lambda successor, gaps=gaps: gather(gaps, successor), self.successors)
        mean = sum_slots(jnp.multiply, self.p, gaps) + _TINY
        deviations = map_slots(lambda p, g: jnp.where(p > 0, g / mean - 1, 0), self.p, gaps)

        def newton(_: Array, x: Array) -> Array:
            """A step in ln x on ln f = ln radius, for f = Σ p ln(x + g) + ln Σ p / (x + g)."""

            def terms(p: Array, deviation: Array) -> Array:
                r = deviation / (1 + x)
                return jnp.stack([p * jnp.log1p(r), p * r * r / (1 + r), p * (r / (1 + r)) ** 2])

            logs, first, second = sum_slots(terms, self.p, deviations)
            f = jnp.maximum(logs + jnp.log1p(first), _TINY)
            slope = jnp.maximum(second - first**2, _TINY) / (1 + first) * x / (1 + x)
            step = jnp.clip(jnp.log(f / self.radius) * f / slope, -_MAX_STEP, _MAX_STEP)
            return jnp.maximum(x * jnp.exp(step), min_x)

        variance = sum_slots(lambda p, deviation: p * deviation**2, self.p, deviations)
        guess = jnp.sqrt(variance / 2 / self.radius) * jnp.exp(-self.radius) + min_x
        x = lax.fori_loop(0, _NEWTON_STEPS, newton, guess, unroll=unrolling())
        return mean, deviations, lax.stop_gradient(x)  # a minimum is flat in its minimiser

    def _exponent(self, deviations: Slots, x: Array) -> Array:
        logs = sum_slots(
            lambda p, deviation: p * jnp.log1p(deviation / (1 + x)), self.p, deviations
        )
        return logs - self.radius

    def __call__(self, bias: jax.Array) -> jax.Array:
        mean, deviations, x = self._solve(bias)
        loss = mean * (1 + (1 + x) * jnp.expm1(self._exponent(deviations, x)))
        return (reduce_max(bias) - jnp.maximum(loss, 0)).T

    def favourite(self, bias: jax.Array) -> Favourite:
        _, deviations, x = self._solve(bias)
        optimistic = (
            self.p
            * jnp.exp(self._exponent(deviations, x))
            / (1 + jnp.asarray(deviations) / (1 + x))
        )
        best, states = first_largest(bias - bias.min()), self.centres.states.T
        optimistic = jnp.where(states == best, 0, optimistic)
        return favourite_of(optimistic, states, Favourite(best, 1 - reduce_sum(optimistic)))

    def contains(self, rows: Rows) -> jax.Array:
        p, q = self.centres.values, rows.on(self.centres)
        divergence = reduce_sum(jnp.where(p > 0, p * jnp.log(p / jnp.maximum(q, _TINY)), 0), -1)
        return divergence <= self.radius.T + rounding()


def kl_ball(
    probabilities: Float[Array, "*pairs K"],
    radius: Float[Array, " *pairs"],
    successors: Int[Array, "*pairs K"] | None = None,
) -> KLBall:
    """The distributions q over the S states with KL(p, q) ≤ `radius`, around each centre p.

    This is KL-UCRL's set for a next-state distribution. A centre of zeros, as for a pair that was
    never played, gives the whole simplex.

    Args:
      probabilities: the centres p.
      radius: the largest divergence from each centre.
      successors: the state of each of the K entries, with -1 in unused entries. By default K = S,
        and entry y is state y.

    Returns:
      A `RowSet`. Called on values u [S], it gives max q·u over each ball.
    """
    chex.assert_shape(radius, probabilities.shape[:-1])
    return KLBall(Rows(probabilities, successors), radius)


def kl_balls(estimate: Estimate, delta: Number) -> Bounds:
    """The confidence set of KL-UCRL: an interval for each reward, and a KL ball for each row.

    After n visits, a mean reward is within C_R / √n of its estimate, and a next-state distribution
    is within a divergence of C_P / n. The constants are those of statisticalRL 2.2507:

        L = ln t,  B = ln(2e S² A L / δ),  b = B + 1/L
        C_P = S (B + (1 + 1/b) ln b)
        C_R = √(ln(4 S A L / δ) / 1.99)

    Args:
      estimate: the empirical MDP.
      delta: δ, the confidence parameter of the whole set.

    Returns:
      The optimistic rewards, and a `kl_ball` for each pair.
    """
    n, n_states = jnp.maximum(estimate.visits, 1).astype(real_type()), as_real(estimate.n_states)
    log_t = jnp.log(jnp.maximum(as_real(estimate.t), 2))
    union_size = as_real(estimate.n_groups) * log_t / delta
    log_term = jnp.log(2 * np.e * n_states * union_size)
    peeled = log_term + 1 / log_t
    radius = n_states * (log_term + (1 + 1 / peeled) * jnp.log(peeled)) / n
    rewards = estimate.rewards + estimate.for_noise(jnp.sqrt(jnp.log(4 * union_size) / 1.99 / n))
    rows = kl_ball(estimate.probabilities, radius, estimate.successors)
    return bounds_on(estimate, jnp.where(estimate.visits > 0, rewards, 1), rows)
