import jax
import numpy as np
from hypothesis import given

from jaxrl_sel.core import Sum
from tests.support import generators


def units(terms):
    return np.trunc(terms.astype(float) * 2**30).astype(np.int64)


@given(generators)
def test_sums_and_differences_are_those_of_64_bit_integers(rng):
    terms = rng.uniform(*np.sort(rng.uniform(-1, 1, 2)), (2, 3, 500)).astype(np.float32)
    (first, second), exact = map(Sum.over, terms), units(terms).sum(-1) / 2**30
    np.testing.assert_array_equal((first + second).precise_value(), exact[0] + exact[1])
    np.testing.assert_array_equal((first - second).precise_value(), exact[0] - exact[1])
    np.testing.assert_allclose((first - second).value(), exact[0] - exact[1], 3e-7)
    assert first.total().precise_value() == exact[0].sum()


@given(generators)
def test_a_repeated_term_is_an_exact_product(rng):
    values = np.append(rng.uniform(-1, 1, 7), [0, -1, 1]).astype(np.float32)
    times = np.append(rng.integers(2**31, size=9), [2**31 - 1]).astype(np.int32)
    total = Sum.repeated(values, times)
    words = np.asarray(total.high, np.int64) * 2**32 + np.asarray(total.low)
    np.testing.assert_array_equal(words, units(values) * times)


def test_adding_in_place_carries_and_ignores_the_order():
    @jax.jit
    def run(terms):
        return jax.lax.scan(lambda total, x: (total.add_at(x, 1), None), Sum.zeros((3,)), terms)[0]

    terms = np.random.default_rng(0).random(10**6).astype(np.float32)
    forwards, backwards = run(terms).precise_value(), run(terms[::-1]).precise_value()
    np.testing.assert_array_equal(forwards, backwards)
    np.testing.assert_allclose(forwards, [0, terms.sum(dtype=float), 0], atol=1e-3, rtol=0)
