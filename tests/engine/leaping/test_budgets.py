import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl_sel.agents.optimism.stopping import ReplanTest
from jaxrl_sel.core.internal.tallies import Resumed
from jaxrl_sel.core.stop_rules import ClassDoubling, PairDoubling, RewardTest, StepBudget
from jaxrl_sel.engine.leaping.budgets import sure_budgets
from jaxrl_sel.ops.kernel import can_force

MOST = 3000
VISITS = np.array([[0, 1], [7, 5000]], np.int32)


@pytest.fixture(autouse=True)
def _x64():
    with jax.enable_x64():
        yield


class Squares:
    """A user's rule, whose limit depends on the group."""

    def fires(self, group, count, total):
        return jnp.sqrt(count) > 10 * group + 0.5


def by_trying_all(rule, counts, totals, terms):
    """Each group's first step at which any of 11 totals, from the least to the most, fires."""
    steps, groups = np.arange(1, MOST + 1)[:, None, None], np.arange(len(counts))
    later = None if totals is None else totals + steps * np.linspace(*terms, 11)[:, None]
    fired = np.any(rule.fires(groups, counts + steps, later), 1)
    return np.where(fired.any(0), fired.argmax(0), MOST) + 1


@pytest.mark.parametrize(
    ("rule", "budgets"),
    [
        (PairDoubling(VISITS), [1, 1, 7, MOST + 1]),
        (ClassDoubling(VISITS % 2, np.array([3, MOST], np.int32)), [3, MOST]),
        (Resumed(StepBudget(9), StepBudget(4).start()), [4]),
    ],
)
def test_the_counting_rules(rule, budgets):
    assert sure_budgets(rule, rule.start().count, None, MOST).tolist() == budgets


@pytest.mark.parametrize(
    ("rule", "counts", "totals", "terms"),
    [
        (Squares(), [0, 3, 500, 0], None, (0, 1)),
        (RewardTest(0.4, 100), [0, 90, 1000, 1000], [0, 80, 701.3, 100], (0, 1)),
        (RewardTest(0.4, 100), [0, 90, 1000, 1000], [0, 80, 701.3, 100], (0.33, 0.6)),
        (RewardTest(-3.0, 100), [0, 90, 1000, 1000], [0, 80, 701.3, 100], (0, 1)),
        (ReplanTest(None, None, 2.0, 0.01), [0, 50, 9000, 9000], [0, 20, 4400, 4700], (0, 1)),
    ],
)
def test_a_budget_is_the_first_step_that_could_fire(rule, counts, totals, terms):
    counts, totals = np.array(counts), totals and np.array(totals, float)
    expected = by_trying_all(rule, counts, totals, terms)
    np.testing.assert_array_equal(sure_budgets(rule, counts, totals, MOST, terms), expected)


def test_counts_reach_their_limits_without_overflow():
    rule, wide = StepBudget(1), np.array([-(10**18) - 1, -(2**62) - 5, 2**62])
    assert sure_budgets(rule, wide, None, 2**62).tolist() == [10**18 + 1, 2**62 + 1, 1]
    narrow = np.array([-(2**31) + 1, -5, 2**31 - 1], np.int32)
    assert sure_budgets(rule, narrow, None, 2**62).tolist() == [2**31 - 1, 5, 1]


def test_it_fits_in_one_kernel():
    traced = jax.make_jaxpr(sure_budgets)(RewardTest(0.4, 100), np.zeros(1, int), np.zeros(1), 9)
    assert can_force(traced.jaxpr)
