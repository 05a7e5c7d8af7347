"""The inner maximisation over a Kullback-Leibler ball, and the set of KL-UCRL."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import ROUNDING, Favourite, MaskedRowSet, Rows, favourite_of
from jaxrl_sel.ops.indexing import Slots, gather, map_slots, reduce_max, reduce_sum, sum_slots
from jaxrl_sel.ops.sorting import first_largest
from jaxrl_sel.ops.vectorised import unrolling

_NEWTON_STEPS, _LONGEST_STEP = 4, 4.0
_NEAREST = 1e-6  # the least x, relative to the mean gap. It costs the maximum no more than that.
_WIDEST = 40.0  # a larger radius holds every distribution, as far as float32 can tell
_TINY = 1e-20


class KLBall(MaskedRowSet):
    """Made by `kl_ball`.

    With gaps g = max u - u, duality gives max q·u = max u + min over x ≥ 0 of
    x - exp(Σ p ln(x + g) - radius). Every x gives an upper bound, so stopping early is safe.
    """

    def __init__(self, centres: Rows, radius: Array) -> None:
        self.centres = centres
        # Transposed once, here, so that every sweep runs along the states and vectorises.
        self.shares, self.radius = jnp.asarray(centres.values).T, jnp.clip(radius, _TINY, _WIDEST).T
        self.targets = None if centres.successors is None else jnp.maximum(centres.successors, 0).T

    def _solve(self, bias: jax.Array) -> tuple[Array, Slots, Array]:
        """The mean gap m, each slot's (g - m) / m, and the best x / m."""
        gaps: Any = reduce_max(bias) - bias
        if self.targets is None:
            gaps = jnp.expand_dims(gaps, range(1, self.shares.ndim))
        else:
            gaps = map_slots(lambda target, gaps=gaps: gather(gaps, target), self.targets)
        mean = sum_slots(jnp.multiply, self.shares, gaps) + _TINY
        spreads = map_slots(lambda p, g: jnp.where(p > 0, g / mean - 1, 0), self.shares, gaps)

        def newton(_: Array, x: Array) -> Array:
            """On ln f = ln radius in ln x, where f = Σ p ln(x + g) + ln Σ p / (x + g)."""

            def terms(p: Array, spread: Array) -> Array:
                r = spread / (1 + x)
                return jnp.stack([p * jnp.log1p(r), p * r * r / (1 + r), p * (r / (1 + r)) ** 2])

            logs, first, second = sum_slots(terms, self.shares, spreads)
            f = jnp.maximum(logs + jnp.log1p(first), _TINY)
            slope = jnp.maximum(second - first**2, _TINY) / (1 + first) * x / (1 + x)
            step = jnp.clip(jnp.log(f / self.radius) * f / slope, -_LONGEST_STEP, _LONGEST_STEP)
            return jnp.maximum(x * jnp.exp(step), _NEAREST)

        variance = sum_slots(lambda p, spread: p * spread**2, self.shares, spreads)
        guess = jnp.sqrt(variance / 2 / self.radius) * jnp.exp(-self.radius) + _NEAREST
        return mean, spreads, lax.fori_loop(0, _NEWTON_STEPS, newton, guess, unroll=unrolling())

    def _level(self, spreads: Slots, x: Array) -> Array:
        logs = sum_slots(lambda p, spread: p * jnp.log1p(spread / (1 + x)), self.shares, spreads)
        return logs - self.radius

    def __call__(self, bias: jax.Array) -> jax.Array:
        mean, spreads, x = self._solve(bias)
        loss = mean * (1 + (1 + x) * jnp.expm1(self._level(spreads, x)))
        return (reduce_max(bias) - jnp.maximum(loss, 0)).T

    def favourite(self, bias: jax.Array) -> Favourite:
        _, spreads, x = self._solve(bias)
        shares = (
            self.shares * jnp.exp(self._level(spreads, x)) / (1 + jnp.asarray(spreads) / (1 + x))
        )
        best, states = first_largest(bias - bias.min()), self.centres.states.T
        shares = jnp.where(states == best, 0, shares)
        return favourite_of(shares, states, Favourite(best, 1 - reduce_sum(shares)))

    def contains(self, rows: Rows) -> jax.Array:
        p, q = self.centres.values, rows.on(self.centres)
        divergence = reduce_sum(jnp.where(p > 0, p * jnp.log(p / jnp.maximum(q, _TINY)), 0), -1)
        return divergence <= self.radius.T + ROUNDING


def kl_ball(probabilities: Array, radius: Array, successors: Array | None = None) -> KLBall:
    """All distributions q over the S states with KL(centre, q) ≤ `radius`.

    The arguments are those of `l1_ball`, and here too a centre of zeros gives the whole simplex.

    Returns:
      A function from values u [S] to max q·u [...].
    """
    chex.assert_shape(radius, probabilities.shape[:-1])
    return KLBall(Rows(probabilities, successors), radius)


def kl_balls(estimate: Estimate, delta: Number) -> Bounds:
    """The set of KL-UCRL: rewards within C_R / sqrt(n), and rows within a KL of C_P / n.

    With L = ln t, B = ln(2e S²A L / δ) and b = B + 1/L, C_P = S (B + (1 + 1/b) ln b) and
    C_R = sqrt(ln(4SA L / δ) / 1.99).
    """
    n, n_states = jnp.maximum(estimate.visits, 1).astype(np.float32), jnp.float32(estimate.n_states)
    log_t = jnp.log(jnp.maximum(jnp.float32(estimate.t), 2))
    chances = jnp.float32(estimate.n_groups) * log_t / delta
    level = jnp.log(2 * np.e * n_states * chances)
    peeled = level + 1 / log_t
    radius = n_states * (level + (1 + 1 / peeled) * jnp.log(peeled)) / n
    rewards = estimate.rewards + jnp.sqrt(jnp.log(4 * chances) / 1.99 / n)
    rows = kl_ball(estimate.probabilities, radius, estimate.successors).masked(estimate.reachable)
    return Bounds(jnp.where(estimate.visits > 0, rewards, 1), rows)
