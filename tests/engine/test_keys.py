import jax
import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel.engine.keys import as_key
from jaxrl_sel.ops.random import threefry

STREAM = np.array([123, 2**32 - 7], np.uint32)


def test_our_threefry_is_jaxs():
    counters = np.array([0, 1, 2**31 - 1, 987_654_321], np.int32)
    expected = jax.vmap(jax.random.fold_in, (None, 0))(STREAM, counters)
    np.testing.assert_array_equal(np.transpose(threefry(STREAM, counters)), expected)


def test_the_key_of_a_seed_is_jaxs():
    assert js.key(17) == jax.random.key(17)


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda key: jax.random.uniform(key, (2,)), stats.uniform),
        (lambda key: jax.random.normal(key, (5,)), stats.norm),
        (lambda key: jax.vmap(jax.random.uniform)(jax.random.split(key)), stats.uniform),
        (lambda key: jax.random.gamma(key, 2.0, (2,)), stats.gamma(2)),
    ],
)
def test_a_steps_key_gives_independent_draws_of_the_right_law(draw, law):
    words = threefry(STREAM, np.arange(20_000))
    samples = np.asarray(jax.vmap(lambda x, y: draw(as_key(x, y)))(*words))
    assert stats.kstest(samples.ravel(), law.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(samples[:, 0], samples[:, 1])[0, 1]) < 0.03
    assert abs(np.corrcoef(samples[1:, 0], samples[:-1, 0])[0, 1]) < 0.03
