import jax
import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import linprog

from jaxrl_sel.confidence import Rows, box
from jaxrl_sel.confidence.intervals import Box, Intervals
from tests.reference_equivalence import fill
from tests.support import assert_favourites, generators, random_rows

S = 14


@jax.jit
def solve(intervals, values, row):
    made = Box(intervals)
    return made(values), made.favourite(values), made.contains(Rows(row, None))


@pytest.mark.parametrize("width", [1, 3, 9, None], ids=["one", "narrow", "wide", "dense"])
@settings(max_examples=60)
@given(rng=generators)
def test_the_maximum_is_that_of_a_linear_program(width, rng):
    centres = random_rows(rng, (2, 2), S, width or S)
    seen, (each, missing) = centres > 0, rng.choice([0, 0.01, 0.07, 0.3, 1], (2, 2, 2))
    lower = centres * rng.choice([0, 0.5, 0.9, 1], centres.shape)
    upper = np.where(seen, centres + rng.choice([0, 0.01, 0.2], centres.shape), each[..., None])
    values = rng.normal(size=S).round(rng.integers(3))  # rounding makes ties
    tables, slots = (lower, upper, seen), None
    if width:
        slots = np.argsort(-centres)[..., :width]
        tables = [np.take_along_axis(table, slots, -1) for table in tables]
        slots = np.where(tables[2], slots, -1)
    other = 0.97 * centres + 0.03 * random_rows(rng, (2, 2), S, 4)
    maxima, favourites, inside = solve(Intervals(*tables, slots, each, missing), values, other)

    for i in np.ndindex(2, 2):
        bounds = np.column_stack([lower[i], upper[i]])
        program = linprog(-values, [~seen[i]], [missing[i]], [np.ones(S)], [1], bounds)
        assert maxima[i] == pytest.approx(-program.fun, abs=5e-6)
        within = (other[i] >= lower[i] - 1e-6) & (other[i] <= upper[i] + 1e-6)
        assert inside[i] == (within.all() and other[i][~seen[i]].sum() <= missing[i] + 1e-6)
    rows = [fill(lower[i], upper[i], ~seen[i], missing[i], values) for i in np.ndindex(2, 2)]
    assert_favourites(favourites, np.array(rows))


def test_unlisted_states_fill_in_order_in_a_large_world():
    values = np.random.default_rng(0).permutation(1000).astype(np.float32)
    best, worst = values.argmax(), values.argmin()
    half = np.array([[0.0, 0.5]])
    found = box(half, half, np.array([[best, worst]]), each_other=0.2)(values)
    assert found == pytest.approx(0.2 * 998 + 0.2 * 997 + 0.1 * 996)
