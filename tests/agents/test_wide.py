"""Planners and selectors with 64-bit counts and float64 plans."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend import core

import jaxrl_sel as js
from jaxrl_sel.agents.selection.blb_stages import stages, wide_diameters, wide_stages
from jaxrl_sel.core.agent_traits import spec_for
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.kernel import can_force
from jaxrl_sel.ops.precision import wide

RIVER, ORDER = js.envs.river_swim(6), js.problems.markov_order()
TRUTH = js.equivalence.of(RIVER)
NOISY = js.envs.tabular(
    np.full((2, 2, 2), 0.5), np.eye(2), available=np.tri(2) > 0, noise="gaussian", noise_scale=2.0
)
N = 10**17


@js.core.pytree
class Narrow:
    """A user's planner, whose state starts in 32 bits."""

    def init(self, spec):
        return jnp.zeros(spec.capacity, jnp.float32), jnp.int32(0)

    def plan(self, state, counts, key, t):
        bounds = js.confidence.laplace(js.confidence.Estimate.of(counts, t + 1), 0.05)
        solution = js.planning.evi(bounds.backup, state[0], 1e-9)
        rules = (js.core.PairDoubling(counts.visits),)
        return (solution.bias, t), js.core.Plan(js.planning.greedy(solution.values), rules)


def equations(jaxpr):
    yield from jaxpr.eqns
    for inner in core.subjaxprs(jaxpr):
        yield from equations(inner)


TRACED = {
    "own": (RIVER, Narrow()),
    "logged": (RIVER, js.agents.log_episodes(js.agents.after(5, js.agents.ucrl2()))),
    "noise": (NOISY, js.agents.psrl()),
    "actions": (NOISY, js.agents.ucrl2(radii="jaksch")),
    "classes": (RIVER, js.agents.tight_ucrl(TRUTH.classes)),
    "on": (ORDER.env, js.agents.on(ORDER.models[1], Narrow())),
    "blb": (ORDER.env, js.agents.blb(ORDER.models, as_published=True)),
    "select": (ORDER.env, js.agents.select(ORDER.models)),
}


@pytest.mark.parametrize("name", TRACED)
def test_a_plan_keeps_its_types_and_is_one_kernel_in_float64(name):
    (env, learner), key = TRACED[name], js.key(0)
    with wide():
        agent = as_agent(learner, env)
        state = jax.eval_shape(lambda: agent.init(spec_for(agent, env), jnp.int32(0), key))
        traced, after = jax.make_jaxpr(agent.plan, return_shape=True)(state, key, np.int64(0))
    assert [x.dtype for x in jax.tree.leaves(after)] == [x.dtype for x in jax.tree.leaves(state)]
    assert all(tally.count.dtype == np.int64 for tally in getattr(after, "tallies", ()))
    assert can_force(traced.jaxpr)
    for equation in equations(traced.jaxpr):  # only the draws that break ties are float32
        if equation.primitive.name in ("div", "log", "sqrt", "rsqrt", "exp"):
            assert equation.outvars[0].aval.dtype != np.float32


def vast_counts():
    """About N samples of each pair of the river, in sparse rows."""
    random, p = np.random.default_rng(0), np.asarray(RIVER.probabilities)
    transitions = random.multinomial(N, np.sort(p))  # whose last entry takes what is left
    successors = np.take_along_axis(np.asarray(RIVER.successors), np.argsort(p), -1)
    earned = Sum.of(random.binomial(N, RIVER.unit_rewards))
    return Counts(transitions, np.where(transitions > 0, successors, -1), earned, earned)


def planned(learner):
    with wide():
        plan = jax.jit(type(learner).plan)
        state = learner.init(dataclasses.replace(RIVER.spec, mean_rewards=None))
        return jax.device_get(plan(learner, state, vast_counts(), js.key(0), np.int64(12 * N))[1])


@pytest.mark.parametrize("name", ["ucrl2", "kl_ucrl", "ucrl2b", "ucrl3", "tight_ucrl"])
def test_optimism_on_vast_counts_is_of_the_size_of_the_radius(name):
    with wide():
        learner = getattr(js.agents, name)().with_coverage(RIVER, True)
    plan, optimum = planned(learner), js.exact.solve(RIVER)
    radius = np.sqrt(np.log(N / 0.05) / N)
    assert plan.converged and plan.notes["covered"]
    assert 0.1 < (plan.notes["optimistic_gain"] - optimum.gain) / radius < 1 + np.ptp(optimum.bias)
    np.testing.assert_array_equal(plan.policy, optimum.policy)


def test_a_draw_from_vast_counts_is_close_to_the_truth():
    plan, optimum = planned(js.agents.psrl()), js.exact.solve(RIVER)
    assert abs(plan.notes["sampled_gain"] - optimum.gain) < (1 + np.ptp(optimum.bias)) / N**0.5
    assert plan.rules[1].steps > 10**18


def test_the_stages_of_blb_go_on_past_1e18():
    long, short = wide_stages(3, wide_diameters(np.sqrt)), stages(3, np.sqrt)
    for column, beginning in zip(long, short, strict=True):
        np.testing.assert_allclose(np.asarray(column)[:30], beginning, rtol=1e-7)
    assert (long.end[59], long.trial[59]) == (2**61 - 2, 2**40 // 3)
