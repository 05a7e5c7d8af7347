import jax
import numpy as np
import pytest

from jaxrl_sel.ops.sorting import first_largest, in_order, ranks


@pytest.mark.parametrize("shape", [(1,), (40,), (600,), (2100,), (3, 5), (20, 2, 3), (600, 2)])
def test_ranks_are_those_of_a_stable_sort(shape):
    values, ties = np.random.default_rng(0).integers(4, size=(2, *shape))
    for keys in ((values,), (values, ties)):
        places = jax.jit(ranks)(*keys)
        np.testing.assert_array_equal(places, np.lexsort(-np.array(keys[::-1]), 0).argsort(0))
        np.testing.assert_array_equal(jax.jit(in_order)(values, places), -np.sort(-values, 0))


def test_the_first_largest_ignores_negative_floats():
    assert first_largest(np.array([-1, 0.25, 0.5, -3, 0.5], np.float32)) == 2
