import jax
import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import linprog

from jaxrl_sel.confidence import Rows, l1_ball
from tests.reference import most_hopeful
from tests.support import assert_favourites, generators, random_rows

S = 14
maximum = jax.jit(lambda p, radius, successors, values: l1_ball(p, radius, successors)(values))
favourite = jax.jit(lambda p, radius, slots, values: l1_ball(p, radius, slots).favourite(values))


def by_linear_program(centre, radius, values):
    """The variables are p, and d ≥ |p - centre|."""
    eye, zeros, ones = np.eye(S), np.zeros(S), np.ones(S)
    rows = np.block([[eye, -eye], [-eye, -eye], [zeros, ones]])
    limits = [*centre, *-centre, radius]
    return -linprog([*-values, *zeros], rows, limits, [[*ones, *zeros]], [1]).fun


@pytest.mark.parametrize("width", [1, 3, 9, None], ids=["one", "narrow", "wide", "dense"])
@settings(max_examples=40)
@given(rng=generators)
def test_the_maximum_is_that_of_a_linear_program(width, rng):
    centres = random_rows(rng, (2, 2), S, width or S)
    radii = rng.choice([0, 1e-3, 0.1, 0.7, 2, 5], (2, 2)) * rng.uniform(0.5, 1)
    values = rng.normal(size=S).round(rng.integers(3))  # rounding makes ties
    slots, shares = None, centres
    if width:
        slots = np.argsort(-centres)[..., :width]
        shares = np.take_along_axis(centres, slots, -1)
        slots = np.where(shares > 0, slots, -1)
    expected = [by_linear_program(centres[i], radii[i], values) for i in np.ndindex(2, 2)]
    np.testing.assert_allclose(maximum(shares, radii, slots, values).ravel(), expected, atol=3e-6)

    rows = np.array([most_hopeful(centres[i], radii[i], values) for i in np.ndindex(2, 2)])
    assert_favourites(favourite(shares, radii, slots, values), rows)
    others = random_rows(rng, (2, 2), S, S) * 0.2 + centres * 0.8
    inside = l1_ball(shares, radii, slots).contains(Rows(others, None))
    np.testing.assert_array_equal(inside, abs(others - centres).sum(-1) <= radii + 1e-6)


def test_a_row_without_samples_may_lead_anywhere():
    values = np.array([0.0, 3.0, 1.0])
    assert l1_ball(np.zeros((1, 3)), np.array([2.0]))(values) == 3
    assert l1_ball(np.zeros((1, 2)), np.array([2.0]), np.full((1, 2), -1))(values) == 3
