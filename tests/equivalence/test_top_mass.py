import jax
import numpy as np
from hypothesis import given

from jaxrl_sel.confidence import Rows
from jaxrl_sel.confidence.intervals import Box, Intervals
from jaxrl_sel.equivalence.top_mass import rank_bounds, tighten
from tests.support import generators, random_rows


@jax.jit
def tightened(lower, upper, listed, unseen, least, most):
    own = Intervals(lower, upper, listed, None, unseen, unseen)
    return tighten(own, rank_bounds(least.T, most.T), lower.shape[-1])


@given(rng=generators)
def test_true_bounds_on_the_top_mass_never_cut_off_the_true_row(rng):
    rows = random_rows(rng, (10, 4), 5, 5)
    listed, top = rows > rng.uniform(0, 0.2), -np.sort(-rows).cumsum(-1)

    def around(x):
        down, up = rng.uniform(1e-4, rng.choice([0.01, 0.1, 0.5]), (2, *x.shape))
        return np.maximum(x - down, 0), np.minimum(x + up, 1)

    unseen = around((rows * ~listed).sum(-1))[1]
    intervals = tightened(*around(rows), listed, unseen, *around(top))
    assert Box(intervals).contains(Rows(rows, None)).all()


def test_a_state_that_must_be_the_likeliest_takes_its_classes_interval():
    def pair(*values):
        return np.array([[values]])

    top = pair(0.79, 0.99, 0.99), pair(0.81, 1, 1)
    own = pair(0.5, 0, 0), pair(1, 0.45, 0), pair(True, True, False), pair(0.4)[0]
    lower, upper, _, _, each_other, all_others = tightened(*own, *top)
    np.testing.assert_allclose([lower[0, 0], upper[0, 0]], [[0.79, 0, 0], [0.81, 0.21, 0]], 1e-5)
    np.testing.assert_allclose([each_other, all_others], 0.21, 1e-5)

    impossible = pair(0.9, 0, 0), *own[1:]
    np.testing.assert_allclose(tightened(*impossible, *top).upper, own[1])
