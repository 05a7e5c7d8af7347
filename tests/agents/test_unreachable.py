"""An agent that is told which states can be reached acts as it does without the others."""

import dataclasses

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Bounds, Estimate, box, hoeffding_radius, laplace
from jaxrl_sel.planning import evi
from tests.support import counts_of, dense

agents = js.agents
SMALL = js.envs.garnet(5, 2, 3, noise="bernoulli")
KEPT = np.array([1, 2, 4, 5, 7])  # the numbers of its states among eight


def with_unreachable_states():
    """The small world, and three states that pay the most and that nothing else leads to."""
    table, rewards, start = np.eye(8)[:, None].repeat(2, 1), np.ones((8, 2)), np.zeros(8)
    table[KEPT] = dense(SMALL) @ np.eye(8)[KEPT]
    rewards[KEPT], start[KEPT] = SMALL.rewards, SMALL.start
    return js.envs.tabular(table, rewards, start, noise="bernoulli")


LARGE = with_unreachable_states()


def own_box(estimate, delta):
    share = delta / (estimate.n_groups * (estimate.n_states + 1))
    radius = hoeffding_radius(estimate.visits, share)
    p, slack = estimate.probabilities, radius[..., None]
    rows = box((p - slack).clip(0), p + slack, estimate.successors, each_other=radius)
    return Bounds(estimate.rewards + radius, rows)


def counts_in(env):
    """The same few samples in either world. One pair has none."""
    table = np.rint(dense(SMALL) * np.arange(0, 400, 40).reshape(5, 2, 1)).astype(np.int32)
    rewards = np.rint(table.sum(-1) * SMALL.rewards)
    if env is LARGE:
        spread = np.eye(8, dtype=np.int32)[KEPT]
        table, rewards = np.einsum("say,sx,yz->xaz", table, spread, spread), spread.T @ rewards
    return dataclasses.replace(counts_of(table, rewards, 3), reachable=env.spec.reachable)


def test_a_set_of_ones_own_gives_the_run_of_the_world_without_them():
    agent = agents.optimistic(own_box, stopping=[agents.pair_doubling, agents.replan_test])
    small, large = (
        js.simulate(env, agent, js.key(0), 3000, coverage=True) for env in (SMALL, LARGE)
    )
    for name in ("episodes", "sweeps", "covered"):
        np.testing.assert_array_equal(large.diagnostics[name], small.diagnostics[name])
    visits = (run.final_state.agent.counts.visits[0] for run in (small, large))
    np.testing.assert_array_equal(next(visits), next(visits)[KEPT])


@pytest.mark.parametrize(
    "make",
    [
        lambda truth: agents.psrl(),
        lambda truth: agents.c_ucrl2(truth.classes, as_published=True),
    ],
    ids=["psrl", "estimated profiles"],
)
def test_a_plan_and_its_draws_are_those_of_the_world_without_them(make):
    def planned(env):
        agent = make(js.equivalence.of(env))
        state, plan = jax.jit(agent.plan)(agent.init(env.spec), counts_in(env), js.key(0), 10**4)
        return np.asarray(state.bias), np.asarray(plan.policy)

    small, large = planned(SMALL), planned(LARGE)
    np.testing.assert_allclose(large[0][KEPT], small[0], atol=1e-5)
    np.testing.assert_array_equal(large[1][KEPT], small[1])


def test_a_built_in_set_tells_value_iteration_of_them():
    @jax.jit
    def solve(counts):
        estimate = Estimate.of(counts, 100)
        bias = np.zeros(len(estimate.visits), np.float32)
        return evi(laplace(estimate, 0.05).backup, bias, 1e-4, n_states=estimate.n_states).bias

    small, large = (np.asarray(solve(counts_in(env))) for env in (SMALL, LARGE))
    np.testing.assert_allclose(large[KEPT], small, atol=1e-5)


def test_their_classes_are_not_counted():
    small, large = js.equivalence.of(SMALL), js.equivalence.of(LARGE)
    assert large.n_classes == small.n_classes == 10
    np.testing.assert_array_equal(large.classes[KEPT], small.classes)
    assert large.classes.max() == 10
