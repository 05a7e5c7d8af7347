from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Bounds, Estimate, Region
from jaxrl_sel.planning import Audited, PlanningProblem, Solution, Solved
from jaxrl_sel.planning.audit import AuditMemory, Start

SAFE_BIAS, LAST_BIAS, TIGHTENED_BIAS = np.float32([[0, 1, 2], [2, 1, 0], [1, 0, 2]])
COUNTS = js.Counts.from_dense(np.ones((3, 2, 3), int), np.zeros((3, 2)))


def flat(reward, ahead):
    """Bounds under which every pair is worth `reward` + `ahead`."""
    return Bounds(jnp.full((3, 2), reward), lambda _: jnp.full((3, 2), ahead))


def plan(gain, span, sweeps, converged=True):
    bias, figures = jnp.float32([0, span / 2, span]), jnp.array([gain, span, 0], np.float32)
    return Solution(
        jnp.full((3, 2), gain, np.float32), bias, *figures, jnp.int32(sweeps), jnp.bool(converged)
    )


class Call(NamedTuple):
    """A scripted solver's memory: the plan to give, and what it was given at its last call."""

    plan: Solution
    values: np.ndarray = np.zeros((3, 2), np.float32)
    bias: np.ndarray = np.zeros(3, np.float32)


def scripted(problem):
    built, solution = problem.region.build(), problem.memory.plan
    return Solved(solution, built, Call(solution, built.bounds.backup(problem.bias), problem.bias))


@partial(jax.jit, static_argnames="frugal")
def audit(safe, pooled, plans, t=10_000, *, frugal=False, safe_gain=0.0, safe_time=9000.0):
    """The audit of a safe and a tightened plan, on `flat` sets with these arguments."""
    starts = Start(TIGHTENED_BIAS, Call(plans[1])), Start(SAFE_BIAS, Call(plans[0]))
    memory = AuditMemory(*starts, jnp.float32(safe_gain), jnp.float32(safe_time), None)
    region = Region(lambda *_: flat(*safe), Estimate.of(COUNTS, t), 0.05, None, None, 0.05)
    problem = PlanningProblem(region, LAST_BIAS, 0.01, 10, memory)
    solved = Audited(lambda *_: flat(*pooled), scripted, frugal)(problem)
    return solved._replace(built=solved.built.bounds.backup(SAFE_BIAS))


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
    solution, values, memory, notes = audit((1.0, 3.0), (0.5, 2.0), plans, t)
    followed = plans[passes]
    assert notes["audit_passed"] == passes
    for found, expected in zip(solution, followed._replace(sweeps=12), strict=True):
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(values, 2.5 if passes else 4)
    np.testing.assert_array_equal(memory.safe.bias, plans[0].bias)


@pytest.mark.parametrize(("largest", "slack"), [(0.01, 0.002), (0.5, 0.1), (3, 0.2)])
def test_the_slack_is_in_units_of_the_largest_plausible_reward_up_to_1(largest, slack):
    rewards, gain = np.full((3, 2), largest / 4), min(largest, 1.0)
    rewards[1, 1] = largest
    for share, passes in ((0.99, True), (1.01, False)):
        plans = plan(gain, 4.0, 5), plan(gain - share * slack, 4.0, 7)
        assert audit((rewards, 3.0), (0.0, 2.0), plans).notes["audit_passed"] == passes


@pytest.mark.parametrize(("frugal", "start"), [(False, LAST_BIAS), (True, TIGHTENED_BIAS)])
@pytest.mark.parametrize(("pooled", "value"), [((0.25, 5.0), 3.25), ((0.75, 2.0), 2.5)])
def test_each_plan_resumes_from_its_own_bias_and_pooling_only_tightens(
    pooled, value, frugal, start
):
    memory = audit((0.5, 3.0), pooled, [plan(0.9, 4.0, 5)] * 2, frugal=frugal, safe_time=0.0).memory
    first, second = memory.safe.memory, memory.tightened.memory
    np.testing.assert_array_equal([first.bias, second.bias], [SAFE_BIAS, start])
    np.testing.assert_array_equal(first.values, 3.5)
    np.testing.assert_array_equal(second.values, value)


def test_a_frugal_audit_makes_the_safe_plan_only_if_the_last_is_too_old_or_too_good():
    # The tightened gain, the last safe gain and its time; then what follows. The slack is 0.2.
    gains, last_gains, last_times, made, passes = np.array(
        [
            (0.81, 1.0, 5001, False, True),
            (0.81, 1.0, 5000, True, True),
            (0.79, 1.0, 5001, True, True),
            (0.69, 1.0, 5001, True, False),
        ],
        np.float32,
    ).T

    def run(gain, safe_gain, safe_time):
        plans = plan(0.9, 4.0, 5), plan(gain, 6.0, 7)
        last = {"safe_gain": safe_gain, "safe_time": safe_time}
        return audit((1.0, 3.0), (0.5, 2.0), plans, frugal=True, **last)

    solution, _, memory, notes = jax.vmap(run)(gains, last_gains, last_times)
    np.testing.assert_array_equal(notes["audit_passed"], passes)
    np.testing.assert_allclose(solution.gain, np.where(passes, gains, 0.9))
    np.testing.assert_array_equal(solution.sweeps, 7 + 5 * made)
    np.testing.assert_allclose(memory.safe_gain, np.where(made, 0.9, last_gains))
    np.testing.assert_array_equal(memory.safe_time, np.where(made, 10_000, last_times))
    np.testing.assert_array_equal(memory.safe.bias[:, 2], np.where(made, 4, SAFE_BIAS[2]))
    np.testing.assert_array_equal(memory.tightened.bias[:, 2], 6)
