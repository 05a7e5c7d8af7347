import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Bounds, hoeffding_radius, l1_bounds, weissman_radius
from jaxrl_sel.core import StepBudget
from tests.support import only, sweep

RIVER = js.envs.river_swim(6)


def radii(estimate, delta):
    share, n = delta / (2 * estimate.n_groups), estimate.visits
    return hoeffding_radius(n, share), weissman_radius(n, estimate.n_states, share)


def my_set(estimate, delta):
    return l1_bounds(estimate, *radii(estimate, delta))


def my_sorting_set(estimate, delta):
    bonus, radius = radii(estimate, delta)

    def maximise(bias):
        values = bias[estimate.successors]
        order = jnp.argsort(values, -1)
        values, p = (jnp.take_along_axis(x, order, -1) for x in (values, estimate.probabilities))
        kept = jnp.clip(p.cumsum(-1) - radius[..., None] / 2, 0, p)
        return bias.max() - (kept * (bias.max() - values)).sum(-1)

    return Bounds(estimate.rewards + bonus, maximise)


@pytest.mark.parametrize("confidence", [my_set, my_sorting_set])
def test_a_users_set_that_equals_ours_gives_the_same_runs(confidence):
    results = sweep(RIVER, [js.agents.ucrl2(), js.agents.optimistic(confidence)], 5000, 8)
    mine = results.regret[f"optimistic ({confidence.__name__})"]
    np.testing.assert_array_equal(mine, results.regret["UCRL2 (Laplace)"])


@pytest.mark.parametrize(("confidence", "whole_run"), [(my_set, True), (my_sorting_set, False)])
def test_the_largest_loop_that_can_be_one_kernel_is(confidence, whole_run):
    agent = js.agents.optimistic(confidence)
    program = jax.make_jaxpr(lambda key: js.simulate(RIVER, agent, key, 100))(js.key(0))

    def kernels(jaxpr):
        found = [e.params["jaxpr"] for e in jaxpr.eqns if e.params.get("name") == "kernel"]
        return found + [k for inner in jax.extend.core.subjaxprs(jaxpr) for k in kernels(inner)]

    (kernel,) = kernels(program.jaxpr)
    assert ("rsqrt" in str(kernel)) == whole_run  # only planning has one


def test_a_users_stop_rule_ends_episodes():
    agent = js.agents.optimistic(my_set, stopping=[lambda counts, estimate: StepBudget(7)])
    run = js.simulate(RIVER, agent, js.key(0), 700, checkpoints=[7, 8])
    assert run.episodes.tolist() == [1, 2, 100]


def test_plans_that_stop_at_their_cap_are_reported_with_a_remedy():
    with pytest.warns(RuntimeWarning, match="in 3 of 3 seeds.*raise the agent's max_sweeps"):
        results = sweep(RIVER, js.agents.ucrl2(max_sweeps=1), 10**4, 3)
    assert "max_sweeps" in str(results.summary())
    np.testing.assert_array_equal(only(results.curves("sweeps")), only(results.episodes))


def test_a_nan_in_a_users_set_is_reported_and_does_not_hang():
    agent = js.agents.optimistic(lambda e, delta: l1_bounds(e, jnp.nan, radii(e, delta)[1]))
    assert not js.simulate(RIVER, agent, js.key(0), 1000).status.ok
