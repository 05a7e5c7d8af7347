"""A user's settings of JAX crash nothing, change no run, and are left as they were."""

import pickle
from contextlib import contextmanager

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from tests.support import assert_same_runs, compilations, only, sweep

RIVER = js.envs.river_swim(6)
STRICT = {
    "jax_numpy_rank_promotion": "raise",
    "jax_numpy_dtype_promotion": "strict",
    "jax_threefry_partitionable": False,
    "jax_default_prng_impl": "rbg",
    "jax_legacy_prng_key": "error",
    "jax_debug_nans": True,
    "jax_debug_infs": True,
}


@contextmanager
def strict_settings():
    """For all threads, as from the environment."""
    before = {name: jax.config.values[name] for name in STRICT}
    try:
        for name, value in STRICT.items():
            jax.config.update(name, value)
        yield
        assert {name: jax.config.values[name] for name in STRICT} == STRICT
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


def test_a_seed_gives_the_same_run_from_the_same_program():
    def runs():
        run = js.simulate(RIVER, agent, js.key(3), 1000)
        assert run.status.ok
        return run.regret, run.final_state.agent.counts.visits, sweep(RIVER, agent, 1000, 2)

    agent = js.agents.ucrl2()
    *expected, swept = runs()
    with strict_settings(), compilations() as names:
        *found, again = runs()
    np.testing.assert_equal(jax.device_get(found), jax.device_get(expected))
    assert_same_runs(again, swept)
    assert "jit(_advance)" not in names


@pytest.mark.parametrize("schedule", ["sequential", "batched"])
def test_a_users_jit_and_vmap_lower_the_same_program(schedule):
    def lowered():
        run = jax.jit(lambda key: js.simulate(RIVER, agent, key, 10, schedule=schedule).regret)
        return jax.jit(jax.vmap(run)).lower(keys).as_text()

    agent, keys = js.agents.psrl(), jax.random.split(js.key(0), 2)
    with strict_settings():
        found = lowered()
    assert found == lowered()


def test_the_pure_functions_and_methods_can_be_traced():
    table = np.array([[[90, 10], [20, 80]], [[50, 50], [0, 100]]])

    def planned(key):
        counts = js.Counts.from_dense(table, np.ones((2, 2)))
        estimate, agent = js.confidence.Estimate.of(counts, t=400), js.agents.ucrl2()
        for make in (js.confidence.laplace, js.confidence.kl_balls, js.confidence.bernstein):
            backup = make(estimate, 0.05).backup
            solution = js.planning.evi(backup, np.zeros(2), tolerance=1e-4)
            js.planning.greedy(backup(solution.bias), key)
        return agent.plan(agent.init(js.core.Spec(2, 2, 2)), counts, key, np.int32(400))[1].policy

    with strict_settings():
        assert jax.eval_shape(planned, js.key(0)).shape == (2,)


def test_a_wrapped_function_can_be_sent_to_another_process():
    assert b"laplace" in pickle.dumps(js.confidence.laplace)


def test_the_threads_of_a_sweep_take_a_users_x64():
    def step(state, action, key):
        return state, state, jax.numpy.zeros(()).dtype.itemsize / 8

    env = js.envs.from_function(lambda key: (0, 0), step, 1, n_states=1)
    with jax.enable_x64():
        assert only(sweep(env, js.agents.uniform(), 1, 1).reward)[0, -1] == 1
