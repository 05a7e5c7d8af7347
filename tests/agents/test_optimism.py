import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from experiments.own_sets import own_set, radii, sorting_set
from jaxrl_sel.confidence import l1_bounds
from jaxrl_sel.core import StepBudget
from tests.support import only, sweep

RIVER = js.envs.river_swim(6)


@pytest.mark.parametrize("confidence", [own_set, sorting_set])
def test_a_users_set_that_equals_ours_gives_the_same_runs(confidence):
    results = sweep(RIVER, [js.agents.ucrl2(), js.agents.optimistic(confidence)], 5000, 8)
    mine = results.regret[f"optimistic ({confidence.__name__})"]
    np.testing.assert_array_equal(mine, results.regret["UCRL2 (Laplace)"])


@pytest.mark.parametrize(("confidence", "whole_run"), [(own_set, True), (sorting_set, False)])
def test_the_largest_loop_that_can_be_one_kernel_is(confidence, whole_run):
    agent = js.agents.optimistic(confidence)
    program = jax.make_jaxpr(lambda key: js.simulate(RIVER, agent, key, 100))(js.key(0))

    def kernels(jaxpr):
        found = [e.params["jaxpr"] for e in jaxpr.eqns if e.params.get("name") == "kernel"]
        return found + [k for inner in jax.extend.core.subjaxprs(jaxpr) for k in kernels(inner)]

    (kernel,) = kernels(program.jaxpr)
    assert ("rsqrt" in str(kernel)) == whole_run  # only planning has one


def test_a_users_stop_rule_ends_episodes():
    agent = js.agents.optimistic(own_set, stopping=[lambda outlook: StepBudget(7)])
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
