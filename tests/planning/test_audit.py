import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Bounds, Estimate, Region
from jaxrl_sel.planning import Audited, PlanningProblem, Solution, Solved
from jaxrl_sel.planning.audit import AuditMemory

SAFE_BIAS, LAST_BIAS = np.float32([0, 1, 2]), np.float32([2, 1, 0])
COUNTS = js.Counts.from_dense(np.ones((3, 2, 3), int), np.zeros((3, 2)))


def flat(reward, ahead):
    """Bounds under which every pair is worth `reward` + `ahead`."""
    return Bounds(np.full((3, 2), reward, np.float32), lambda _: np.full((3, 2), ahead, np.float32))


def plan(gain, span, sweeps, converged=True):
    bias, figures = jnp.float32([0, span / 2, span]), jnp.float32([gain, span, 0])
    return Solution(jnp.full((3, 2), gain), bias, *figures, jnp.int32(sweeps), jnp.bool(converged))


def audit(safe, pooled, plans, t=10_000):
    """The audit of two scripted `plans`, and the action values and the bias that each was given."""
    given = []

    def scripted(problem):
        built = problem.region.build()
        given.append((built.bounds.backup(problem.bias), problem.bias))
        return Solved(plans[len(given) - 1], built)

    region = Region(lambda *_: safe, Estimate.of(COUNTS, t), 0.05, None, None, 0.05)
    problem = PlanningProblem(
        region, LAST_BIAS, 0.01, 10, AuditMemory(SAFE_BIAS, None, (None,) * 2)
    )
    return Audited(lambda *_: pooled, scripted)(problem), given


# The safe gain is 0.9. The slack, 20/√t, is 0.2 at t = 1e4 and 0.02 at t = 1e6. The longest span,
# 3 ln(e + t), is 27.63 and 41.45.
@pytest.mark.parametrize(
    ("t", "gain", "span", "converged", "passes"),
    [
        pytest.param(10**4, 0.701, 27.6, True, True, id="all just pass"),
        pytest.param(10**4, 0.699, 27.6, True, False, id="the gain fails"),
        pytest.param(10**4, 0.701, 27.7, True, False, id="the span fails"),
        pytest.param(10**4, 0.701, 27.6, False, False, id="convergence fails"),
        pytest.param(10**6, 0.881, 41.4, True, True, id="later, all just pass"),
        pytest.param(10**6, 0.879, 41.4, True, False, id="later, the gain fails"),
        pytest.param(10**6, 0.881, 41.5, True, False, id="later, the span fails"),
    ],
)
def test_each_condition_fails_the_audit_alone(t, gain, span, converged, passes):
    plans = plan(0.9, 4.0, 5), plan(gain, span, 7, converged)
    (solution, built, memory, notes), _ = audit(flat(1, 3), flat(0.5, 2), plans, t)
    followed = plans[passes]
    assert notes["audit_passed"] == passes
    for found, expected in zip(solution, followed._replace(sweeps=12), strict=True):
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(built.bounds.backup(SAFE_BIAS), 2.5 if passes else 4)
    np.testing.assert_array_equal(memory.safe_bias, plans[0].bias)


@pytest.mark.parametrize(("largest", "slack"), [(0.01, 0.002), (0.5, 0.1), (3, 0.2)])
def test_the_slack_is_in_units_of_the_largest_plausible_reward_up_to_1(largest, slack):
    safe, gain = flat(largest / 4, 3), min(largest, 1.0)
    safe.rewards[1, 1] = largest
    for share, passes in ((0.99, True), (1.01, False)):
        plans = plan(gain, 4.0, 5), plan(gain - share * slack, 4.0, 7)
        assert audit(safe, flat(0, 2), plans)[0].notes["audit_passed"] == passes


@pytest.mark.parametrize(("pooled", "value"), [(flat(0.25, 5), 3.25), (flat(0.75, 2), 2.5)])
def test_each_plan_resumes_from_its_own_bias_and_pooling_only_tightens(pooled, value):
    _, (first, second) = audit(flat(0.5, 3), pooled, [plan(0.9, 4.0, 5)] * 2)
    np.testing.assert_array_equal([first[1], second[1]], [SAFE_BIAS, LAST_BIAS])
    np.testing.assert_array_equal(first[0], 3.5)
    np.testing.assert_array_equal(second[0], value)
