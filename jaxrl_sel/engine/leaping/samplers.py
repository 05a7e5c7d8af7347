"""Scalar samplers for counts of up to 2⁶², which need `jax.enable_x64`.

A count is an int64, and never passes through a float: a large one is drawn as its mode plus an
offset. The laws are exact but for float64's rounding, which has the effect of changing a
probability in its last digits. No sampler's cost grows with the count.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, T
from jaxrl_sel.ops.indexing import at, gather, put, repeat
from jaxrl_sel.ops.random import threefry

MAX_COUNT = 2**62  # a draw that would be larger is cut to about this

_LOW = 2**30  # a geometric number's quotient and remainder by this are drawn apart
_MANY_TRIALS = 2.0**130  # with which a binomial is a Poisson, to within rounding
_STIRLING = np.array(
    [
        math.lgamma(z) - (z - 0.5) * math.log(z) + z - math.log(math.tau) / 2
        for z in range(1, 17)  # past these, four terms of the series are exact to 1e-14
    ]
)


class Stream(NamedTuple):
    """A Threefry `key`, as uint32 [2], and the int64 `counter` of its next uniform number.

    Each sampler takes a stream, and returns its draw and the stream after it.
    """

    key: Array
    counter: Array


def uniforms(stream: Stream, size: int) -> tuple[Array, Stream]:
    """[size] numbers of 53 bits, strictly between 0 and 1."""

    def one(counter: Array) -> Array:
        high, low = threefry(stream.key, counter.astype(np.uint32), counter >> 32)
        bits = high.astype(np.int64) << 21 | low.astype(np.int64) >> 11
        return jnp.maximum(bits.astype(np.float64), 0.5) * 2.0**-53

    # In a loop, the hash is compiled once. XLA would otherwise repeat it for each use.
    drawn = lax.map(one, stream.counter + jnp.arange(size))
    return drawn, Stream(stream.key, stream.counter + size)


def normal(stream: Stream) -> tuple[Array, Stream]:
    """A standard normal number."""
    u, stream = uniforms(stream, 2)
    return _box_muller(u), stream


def _box_muller(u: Array) -> Array:
    return jnp.sqrt(-2 * jnp.log(u[0])) * jnp.cos(math.tau * u[1])


def _first_accepted(
    stream: Stream, size: int, offer: Callable[[Array], tuple[Array, Array]]
) -> tuple[Array, Stream]:
    """Rejection sampling, where `offer` maps `size` uniforms to a float and its rejection."""

    def attempt(last: tuple[Any, Any, Stream]) -> tuple[Any, Any, Stream]:
        u, stream = uniforms(last[2], size)
        return *offer(u), stream

    value, _, stream = lax.while_loop(lambda last: last[1], attempt, (jnp.float64(0), True, stream))
    return value, stream


def gamma(stream: Stream, shape: Array) -> tuple[Array, Stream]:
    """Gamma(shape, 1) for a shape of at least 1, by the method of Marsaglia and Tsang."""
    d = jnp.maximum(shape, 1.0) - 1 / 3

    def offer(u: Array) -> tuple[Array, Array]:
        y = _box_muller(u) / jnp.sqrt(9 * d)
        log_ratio = 3 * d * (jnp.log1p(y) - y + y * y * (1 / 2 - y / 3))
        return d * (1 + y) ** 3, (y <= -1) | (jnp.log(u[2]) > log_ratio)

    return _first_accepted(stream, 3, offer)


def normal_sums(stream: Stream, n: Array) -> tuple[Array, Array, Stream]:
    """The sum of `n` ≥ 1 standard normal numbers, and of their squares about their mean."""
    u, stream = uniforms(stream, 3)
    shape = (n - 1) / 2  # of the chi-squared law. It may be under 1, so it is drawn from the next
    larger, stream = gamma(stream, shape + 1)
    return jnp.sqrt(n) * _box_muller(u), 2 * larger * jnp.exp(jnp.log(u[2]) / shape), stream


def geometric(stream: Stream, success: Array, failure: Array) -> tuple[Array, Stream]:
    """The failures before the first success. The two weights need not sum to 1."""
    u, stream = uniforms(stream, 2)
    rate = jnp.maximum(jnp.log1p(success / failure), 1e-300)
    quotient = jnp.minimum(-jnp.log(u[0]) / (rate * _LOW), MAX_COUNT / _LOW)
    remainder = jnp.minimum(-jnp.log1p(u[1] * jnp.expm1(-rate * _LOW)) / rate, _LOW - 1)
    return quotient.astype(np.int64) * _LOW + remainder.astype(np.int64), stream


def binomial(stream: Stream, n: Array, success: Array, failure: Array) -> tuple[Array, Stream]:
    """The successes in `n` trials. Both weights are given, since either may be 1e-20 of the sum."""
    p = jnp.minimum(success, failure) / (success + failure)
    rarer, stream = _rarer_outcomes(stream, n.astype(np.float64), p)
    rarer = jnp.minimum(rarer, n)
    return jnp.where(success > failure, n - rarer, rarer), stream


def negative_binomial(
    stream: Stream, n: Array, success: Array, failure: Array
) -> tuple[Array, Stream]:
    """The failures before the `n`th success: a Poisson number whose mean is a gamma number."""
    scale, stream = gamma(stream, n.astype(np.float64))
    mean = jnp.where(n > 0, jnp.minimum(scale * (failure / success), float(MAX_COUNT)), 0)
    return _rarer_outcomes(stream, np.float64(_MANY_TRIALS), mean / _MANY_TRIALS)


def multinomial(
    stream: Stream,
    n: Array,
    weight: Callable[[Array], Array],
    length: Number,
    capacity: int,
    receive: Callable[[T, Array, Array], T],
    tables: T,
) -> tuple[T, Stream]:
    """Shares out exactly `n` trials among some outcomes, with one binomial for each.

    Args:
      stream: the source of randomness.
      n: the number of trials.
      weight: maps an outcome to its weight. At least one must be positive.
      length: the number of outcomes, on which the cost depends.
      capacity: a bound on `length`.
      receive: maps `tables`, an outcome and its count to new tables. It may not hear of a 0.
      tables: where the counts go.
    """

    def accumulate(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        return put(sums[0], sums[1], i), sums[1] + weight(i)

    earlier, _ = repeat(length, accumulate, (jnp.zeros(capacity), np.float64(0)))

    def share(carry: tuple[Array, Array, T, Stream]) -> tuple[Array, Array, T, Stream]:
        i, left, tables, stream = carry
        i = lax.while_loop(lambda i: (weight(i) <= 0) & (i > 0), lambda i: i - 1, i - 1)
        count, stream = binomial(stream, left, weight(i), at(earlier, i))
        return i, left - count, receive(tables, i, count), stream

    first: Any = (jnp.int32(length), n, tables, stream)
    return lax.while_loop(lambda carry: (carry[1] > 0) & (carry[0] > 0), share, first)[2:]


def _rarer_outcomes(stream: Stream, n: Any, p: Array) -> tuple[Array, Stream]:
    """Binomial(n, p), for a float n and p ≤ 1/2."""
    mean, odds = n * p, p / (1 - p)
    large = mean >= 10
    mode = jnp.where(large, jnp.floor(mean + p), 0)

    def by_inversion(u: Array) -> tuple[Array, Array]:
        def go_on(carry: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            k, mass, left = carry
            return k + 1, mass * odds * (n - k) / (k + 1), left - mass

        first = (jnp.float64(0), jnp.exp(n * jnp.log1p(-p)), u[0])
        k, mass, _ = lax.while_loop(lambda x: (x[2] > x[1]) & (x[1] > 0), go_on, first)
        return k, mass <= 0  # only if rounding left the masses' sum under u

    def by_rejection(u: Array) -> tuple[Array, Array]:
        """The offset from the mode, by Hörmann's transformed rejection (BTRS)."""
        deviation = jnp.sqrt(mean * (1 - p))
        b = 1.15 + 2.53 * deviation
        a = -0.0873 + 0.0248 * b + 0.01 * p
        edge = jnp.minimum(u[0], 1 - u[0])
        offset = jnp.floor((2 * a / edge + b) * (u[0] - 0.5) + (mean - mode + 0.5))

        def rejected() -> Array:
            height = u[1] * (2.83 + 5.1 / b) * deviation / (a / edge**2 + b)
            inside = (offset >= -mode) & (offset <= n - mode)
            return ~inside | (jnp.log(height) > _log_mass_ratio(mode, n - mode, odds, offset))

        surely = (edge >= 0.07) & (u[1] <= 0.92 - 4.2 / b)
        return offset, lax.cond(surely, lambda: np.False_, rejected)

    def draw() -> tuple[Array, Array]:
        offset, after = _first_accepted(
            stream, 2, lambda u: lax.cond(large, by_rejection, by_inversion, u)
        )
        return mode.astype(np.int64) + offset.astype(np.int64), after.counter

    count, counter = lax.cond(mean > 0, draw, lambda: (np.int64(0), stream.counter))
    return count, Stream(stream.key, counter)


def _log_mass_ratio(successes: Array, failures: Array, odds: Array, offset: Array) -> Array:
    """ln of the binomial's mass at `successes + offset` over its mass at `successes`.

    This is Stirling's formula, arranged so that no term is much larger than the offset.
    """
    before = jnp.stack([successes, failures]) + 1
    change = jnp.stack([offset, -offset])
    after = before + change
    parts = _stirling(before) - _stirling(after) - (after - 0.5) * jnp.log1p(change / before)
    return parts[0] + parts[1] + offset * jnp.log(odds * before[1] / before[0])


def _stirling(z: Array) -> Array:
    """What Stirling's formula leaves out of ln Γ(z), for whole z."""
    w = 1 / (z * z)
    series = (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / z
    listed = gather(jnp.asarray(_STIRLING), jnp.clip(z, 1, len(_STIRLING)) - 1)
    return jnp.where(z > len(_STIRLING), series, listed)
