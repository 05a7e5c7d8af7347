"""The vectorised forms against plain loops."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings

from jaxrl_sel.ops.blocks import Grouped, claim_slots
from jaxrl_sel.ops.indexing import NOWHERE, sum_by_group
from jaxrl_sel.ops.vectorised import vectorised
from tests.support import generators


@pytest.mark.parametrize("n_groups", [1, 7, 2**26])
@given(generators)
@settings(max_examples=10)
def test_running_counts_and_sums(n_groups, rng):
    groups = rng.choice(rng.integers(n_groups, size=5, dtype=np.int32), 64)
    terms = rng.integers(2**16, size=64, dtype=np.int32)
    grouped = Grouped.of(groups, n_groups)
    so_far = np.tril(groups[:, None] == groups)[grouped.steps]
    np.testing.assert_array_equal(grouped.counts, so_far.sum(1))
    np.testing.assert_array_equal(grouped.running(terms), so_far @ terms)


@given(generators)
def test_slots_are_claimed_in_order_of_first_sight(rng):
    rows = rng.choice(np.int32([0, 1, 2, NOWHERE]), 20)
    values, held = rng.integers(6, size=20, dtype=np.int32), [[], [3], [5, 1, 0]]

    def as_table():
        return np.int32([(row + [-1] * 3)[:3] for row in held])

    table, slots = jax.jit(claim_slots)(as_table(), rows, values)
    for row, value, slot in zip(rows, values, slots.tolist(), strict=True):
        if row != NOWHERE:
            held[row] += [value] * (value not in held[row])
            assert slot == min(3, held[row].index(value))
    np.testing.assert_array_equal(table, as_table())


@pytest.mark.parametrize(("n_rows", "n_groups"), [(30, 4), (3001, 100), (300_000, 1)])
def test_wide_sums_by_group(n_rows, n_groups):
    rng = np.random.default_rng(0)
    rows, groups = rng.random((n_rows, 2), np.float32), rng.integers(n_groups, size=n_rows)
    expected = np.zeros((n_groups, 2))
    np.add.at(expected, groups[1:], rows[1:])
    groups[0] = NOWHERE
    with vectorised(True):
        sums = jax.jit(sum_by_group, static_argnums=2)(rows, groups.astype(np.int32), n_groups)
    np.testing.assert_allclose(sums, expected, 1e-5)
