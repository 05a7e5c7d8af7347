from fractions import Fraction
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxrl_sel.engine.leaping import samplers
from jaxrl_sel.engine.leaping.samplers import Stream
from jaxrl_sel.ops.indexing import at, put
from jaxrl_sel.ops.kernel import one_kernel

KEY, N, LEVEL, HUGE = np.array([1, 2], np.uint32), 100_000, 1e-4, 10**18 + 1


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


@partial(jax.jit, static_argnums=0)
def _draws(sampler, key, counter, *arguments):
    def one(stream, _):
        return sampler(stream, *arguments)[::-1]

    return one_kernel(lambda: jax.lax.scan(one, Stream(key, counter), length=N)[1])


def draws(sampler, *arguments, counter=0):
    return np.asarray(_draws(sampler, KEY, np.int64(counter), *arguments))


def uniform(stream):
    u, stream = samplers.uniforms(stream, 1)
    return u[0], stream


def multinomial(stream, n, weights):
    def receive(counts, i, count):
        return put(counts, count, i)

    blank = jnp.zeros(5, np.int64)
    return samplers.multinomial(stream, n, partial(at, weights), 5, 5, receive, blank)


def fit(values, law):
    """The p-value of a chi-squared test, on cells that end at quantiles of the discrete `law`."""
    assert values.dtype == np.int64
    ends = np.unique(law.ppf(np.r_[2e-4, 2e-3, np.linspace(0.01, 0.99, 99), 0.998]))
    ends = ends[law.sf(ends) > 1e-4]
    expected = N * np.diff(np.r_[0, law.cdf(ends), 1])
    seen = np.bincount(np.searchsorted(ends, values), minlength=len(expected))
    return stats.chisquare(seen, expected).pvalue


def assert_normal(values, mean, variance):
    z = (values - round(mean)) / float(variance) ** 0.5
    assert stats.kstest(z, "norm").pvalue > LEVEL
    for power, moment, spread in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(z**power) - moment) < 4 * (spread / N) ** 0.5


def assert_last_bits_are_random(values):
    assert stats.chisquare(np.bincount(values % 256, minlength=256)).pvalue > LEVEL


def test_a_uniform_has_53_bits_and_depends_only_on_its_counter():
    u = draws(uniform)
    assert stats.kstest(u, "uniform").pvalue > LEVEL
    assert_last_bits_are_random(np.int64(u * 2**53))
    np.testing.assert_array_equal(draws(uniform, counter=7)[:-7], u[7:])
    assert not np.isin(draws(uniform, counter=2**32), u).any()


def test_normal():
    assert_normal(draws(samplers.normal), 0, 1)


@pytest.mark.parametrize("shape", [1.0, 2.5, 40.0, 1e6])
def test_gamma(shape):
    assert stats.kstest(draws(samplers.gamma, shape), stats.gamma(shape).cdf).pvalue > LEVEL


def test_gamma_of_a_huge_shape():
    assert_normal(draws(samplers.gamma, 1e18), 1e18, 1e18)


@pytest.mark.parametrize(
    ("n", "p"), [(1, 0.3), (7, 0.9), (19, 0.5), (20, 0.5), (35, 0.3), (999, 0.0101), (10**6, 0.7)]
)
def test_binomial(n, p):
    assert fit(draws(samplers.binomial, n, 3 * p, 3 - 3 * p), stats.binom(n, p)) > LEVEL


def test_the_test_of_fit_sees_a_small_bias():
    assert fit(draws(samplers.binomial, 35, 0.303, 0.697), stats.binom(35, 0.3)) < LEVEL


@pytest.mark.parametrize("p", [0.5, 0.3, 0.999, 1e-9])
def test_binomial_of_a_huge_number(p):
    values, mean = draws(samplers.binomial, HUGE, p, 1 - p), HUGE * Fraction(p)
    assert_normal(values, mean, mean * (1 - p))
    assert_last_bits_are_random(values)


@pytest.mark.parametrize("rare", [1e-20, 3e-18, 5e-17])
def test_rare_failures_among_a_huge_number(rare):
    failures = HUGE - draws(samplers.binomial, HUGE, 1.0, rare)
    assert fit(failures, stats.poisson(HUGE * rare)) > LEVEL


def test_certain_outcomes():
    assert (draws(samplers.binomial, HUGE, 0.2, 0.0) == HUGE).all()
    assert not draws(samplers.binomial, HUGE, 0.0, 0.2).any()
    assert not draws(samplers.binomial, 0, 0.5, 0.5).any()
    assert not draws(samplers.negative_binomial, 0, 0.5, 0.5).any()
    assert not draws(samplers.geometric, 1.0, 0.0).any()
    assert (draws(samplers.geometric, 0.0, 1.0) >= samplers.MAX_COUNT).all()


@pytest.mark.parametrize(("n", "p"), [(1, 0.4), (3, 0.01), (50, 0.8), (10**5, 0.3)])
def test_negative_binomial(n, p):
    assert fit(draws(samplers.negative_binomial, n, p, 1 - p), stats.nbinom(n, p)) > LEVEL


def test_negative_binomial_of_a_huge_number():
    values = draws(samplers.negative_binomial, HUGE, 0.25, 0.75)
    assert_normal(values, 3 * HUGE, 12 * HUGE)
    assert_last_bits_are_random(values)


@pytest.mark.parametrize("p", [0.9, 0.05, 1e-5])
def test_geometric(p):
    assert fit(draws(samplers.geometric, p, 1 - p), stats.geom(p, loc=-1)) > LEVEL


@pytest.mark.parametrize("p", [1e-9, 1e-17])
def test_geometric_with_a_tiny_chance(p):
    values = draws(samplers.geometric, p, 1 - p)
    assert stats.kstest(values * p, "expon").pvalue > LEVEL
    assert_last_bits_are_random(values)


def test_multinomial():
    weights = np.array([0.0, 0.1, 0.6, 0.0, 0.3])
    few, many = draws(multinomial, 12, weights), draws(multinomial, HUGE, weights)
    assert (few.sum(1) == 12).all() and (many.sum(1) == HUGE).all()
    assert not many[:, weights == 0].any()
    for i in (1, 2, 4):
        assert fit(few[:, i], stats.binom(12, weights[i])) > LEVEL
        assert_normal(many[:, i], HUGE * weights[i], HUGE * weights[i] * (1 - weights[i]))
