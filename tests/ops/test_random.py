import jax
import numpy as np
import pytest
from scipy import stats

from jaxrl_sel.ops.random import gamma

KEY, N = np.array([1, 2], np.uint32), 50_000
NAMES = np.arange(N, dtype=np.int32) // 7, np.arange(N, dtype=np.int32) % 7
draw = jax.jit(gamma)


@pytest.mark.parametrize("shape", [1, 1.5, 7, 150, 1e4, 1e8])
def test_gamma_draws_have_their_law(shape):
    values = np.float64(draw(KEY, np.full(N, shape, np.float32), NAMES, N))
    assert stats.kstest(values, stats.gamma(shape).cdf).pvalue > 1e-3


def test_a_draw_depends_on_its_name_and_not_on_its_place():
    shapes = 1 + np.arange(N, dtype=np.float32) % 5
    forward = draw(KEY, shapes, NAMES, N)
    backward = draw(KEY, shapes[::-1], [name[::-1] for name in NAMES], 100)
    np.testing.assert_array_equal(backward[:100], forward[::-1][:100])
