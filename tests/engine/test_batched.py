"""What is particular to the batched schedule. The protocol suite runs every agent on it."""

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core.adapter import as_agent
from jaxrl_sel.engine import batched, places
from jaxrl_sel.engine.abreast import Abreast
from jaxrl_sel.engine.state import start
from jaxrl_sel.engine.together import over_seeds
from tests.support import (
    assert_schedules_agree,
    compilations,
    only,
    only_cpu,
    small_programs,
    sweep,
    unoptimised,
)

RIVER, UCRL2 = js.envs.river_swim(6), js.agents.ucrl2()


@unoptimised()
def test_a_users_own_vmaps_make_one_batch():
    def regret(delta, key, schedule):
        return js.simulate(RIVER, js.agents.ucrl2(delta), key, 5000, schedule=schedule).regret

    grid = jax.vmap(jax.vmap(regret, (None, 0, None)), (0, None, None))
    deltas, keys = np.float32([0.5, 0.01]), jax.random.split(jax.random.key(0), 3)
    program = jax.jit(grid, static_argnums=2).lower(deltas, keys, "batched")
    assert "6x1024x" in program.as_text()
    np.testing.assert_array_equal(program.compile()(deltas, keys), grid(deltas, keys, "sequential"))


@only_cpu
def test_agents_that_differ_in_numbers_share_a_program_and_a_small_memory_splits_it(monkeypatch):
    monkeypatch.setattr(places, "_CPU_BYTES", 2**21)
    agents = [js.agents.ucrl2(delta) for delta in (0.5, 0.1, 0.001)]
    with compilations() as names, small_programs():
        results = sweep(RIVER, agents, 3000, 9, checkpoints=200, schedule="batched")
    assert names.count("jit(run)") == 3  # to begin, to go on, and to gather findings
    for label, expected in sweep(RIVER, agents, 3000, 9, checkpoints=200).regret.items():
        np.testing.assert_array_equal(results.regret[label], expected)
        assert set(results.backends[label]) == {"cpu, batched"}
    place = places.choose_place(None, "batched", None)
    assert Abreast([(RIVER, as_agent(UCRL2, RIVER))], place, 1000, 27).width < 9


@pytest.mark.slow
def test_most_simulated_steps_are_kept():
    env = js.envs.four_rooms(7, goal="teleport")
    agent = as_agent(UCRL2, env)

    def run(key):
        return batched.advance(env, agent, start(env, agent, key), np.int32([10**6]), np.inf)

    states, _, simulated = jax.jit(over_seeds(run))(jax.random.split(jax.random.key(0), 4))
    assert (states.t == 10**6).all()
    assert simulated.max() < 2 * 10**6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "agent"),
    [
        (js.envs.garnet(1100, 1, 2), js.agents.after(2800, UCRL2)),
        (hill := js.problems.hilltop([4], [1, 2]), js.agents.blb(hill.models)),
    ],
    ids=["a large world, after random steps", "states that are numbered as they come"],
)
def test_walks_step_by_step_agree(env, agent):
    assert_schedules_agree(env, agent, 3000)


def test_by_default_only_agents_that_learn_classes_leave_a_gpu(monkeypatch):
    def schedule(agent, device=None, schedule=None):
        return places.choose_place(device, schedule, None, agent).schedule

    monkeypatch.setattr(places, "on_cpu", lambda: False)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend: [backend])
    learns, told = js.agents.c_ucrl2(), js.agents.c_ucrl2(js.equivalence.of(RIVER).classes)
    assert schedule(learns) == schedule(js.agents.after(9, learns)) == "sequential"
    assert (
        schedule(told) == schedule(learns, "gpu") == schedule(learns, None, "batched") == "batched"
    )


@only_cpu
def test_a_gpu_that_is_absent_is_an_error():
    with pytest.raises(ValueError, match="finds no GPU here; install the cuda extra"):
        sweep(RIVER, UCRL2, 10, device="gpu")
    with pytest.raises(ValueError, match="sequential schedule runs on the CPU only"):
        sweep(RIVER, UCRL2, 10, device="gpu", schedule="sequential")
    with pytest.raises(ValueError, match="did you mean 'batched'"):
        js.simulate(RIVER, UCRL2, js.key(0), 10, schedule="batch")
    assert set(only(sweep(RIVER, UCRL2, 10, 2, device="cpu").backends)) == {"cpu, sequential"}
