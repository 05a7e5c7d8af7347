"""What is particular to the batched schedule. The protocol suite runs every agent on it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.engine import devices
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.batched import advance as batched
from jaxrl_sel.engine.batched import walks
from jaxrl_sel.engine.batched.runner import BatchedRunner
from jaxrl_sel.engine.batched.seed_axis import over_seeds
from jaxrl_sel.engine.state import start, words_for
from tests.support import (
    assert_same_runs,
    assert_schedules_agree,
    compilations,
    only,
    only_cpu,
    small_programs,
    sweep,
)

RIVER, UCRL2 = js.envs.river_swim(6), js.agents.ucrl2()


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
    monkeypatch.setattr(devices, "_CPU_BYTES", 2**21)
    agents = [js.agents.ucrl2(delta) for delta in (0.5, 0.1, 0.001)]
    with compilations() as names, small_programs():
        results = sweep(RIVER, agents, 3000, 9, checkpoints=200, schedule="batched")
    assert names.count("jit(run)") == 3  # to begin, to go on, and to gather findings
    for label, expected in sweep(RIVER, agents, 3000, 9, checkpoints=200).regret.items():
        np.testing.assert_array_equal(results.regret[label], expected)
        assert set(results.backends[label]) == {"cpu, batched"}
    place = devices.choose_placement(None, "batched", None)
    assert BatchedRunner([(RIVER, as_agent(UCRL2, RIVER))], place, 1000, 27).width < 9


@pytest.mark.slow
@pytest.mark.optimised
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


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        (js.envs.garnet(1100, 2, 3), UCRL2),
        (js.envs.garnet(1100, 2, 3), js.agents.uniform()),
        (bits := js.problems.markov_order(2, 3), js.agents.blb(bits.models)),
    ],
    ids=["a policy", "random actions", "the product with several models"],
)
def test_a_guessed_walk_is_nearly_always_right(env, agent):
    """A wrong guess would change no run, and only make it slow."""
    agent = as_agent(agent, env)

    def valid(key):
        state = start(env, agent, key)
        learner = state.agent
        if hasattr(learner, "plan"):  # any policy will do, and planning is slow to compile
            policy = jax.random.randint(key, learner.plan.policy.shape, 0, 2)
            learner = replace(
                learner, plan=replace(learner.plan, policy=policy, model=jnp.int32(0))
            )
        return walks.walk(env, agent, replace(state, agent=learner), words_for(state, 256))[3]

    lengths = jax.jit(over_seeds(valid))(jax.random.split(jax.random.key(0), 20))
    assert lengths.shape == (20,)
    assert (lengths == 256).sum() >= 19


@only_cpu
def test_a_wrong_guess_changes_no_run(monkeypatch):
    guess = walks.guess_path
    monkeypatch.setattr(walks, "guess_path", lambda *given: guess(*given).at[7::9].set(0))
    monkeypatch.setattr(walks, "_IDLE_THREADS", 0)
    assert_schedules_agree(js.envs.garnet(7, 3, 3), js.agents.uniform(), 300)


def test_a_memory_of_random_rewards_has_no_product_chain():
    env, paid = js.envs.river_swim(3, noise="bernoulli"), js.representations.reward()
    assert as_agent(js.agents.on(paid, UCRL2), env).chain is None
    window = js.representations.window(2, 3)
    assert len(as_agent(js.agents.on(window, UCRL2), env).chain.states) == 7  # the possible moves


@only_cpu
def test_running_out_of_memory_halves_the_batch_and_loses_nothing(monkeypatch):
    widths, advance = [], BatchedRunner._advance

    def short_of_memory(runner, *given):
        widths.append(runner.width)
        if runner.width > 2 and len(widths) > 1:  # in the middle of the first batch
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return advance(runner, *given)

    monkeypatch.setattr(BatchedRunner, "_advance", short_of_memory)
    with small_programs():
        results = sweep(RIVER, js.agents.uniform(), 500, 4, schedule="batched")
    assert list(dict.fromkeys(widths)) == [4, 2]
    assert_same_runs(results, sweep(RIVER, js.agents.uniform(), 500, 4))


def test_by_default_a_gpu_gets_only_the_work_that_it_is_faster_at(monkeypatch):
    def place(agent, n_runs=4096, horizon=10**6, device=None, schedule=None):
        work = devices.Work(as_agent(agent, RIVER), n_runs, horizon)
        return devices.choose_placement(device, schedule, None, work)

    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(jax, "local_devices", lambda backend: [backend])
    learns, default = js.agents.c_ucrl2(as_published=True), js.agents.c_ucrl2()
    for left, reason in [
        (place(learns), "as published"),
        (place(js.agents.after(9, learns)), "as published"),
        (place(js.agents.q_learning()), "learns at every step"),
        (place(UCRL2, n_runs=100, horizon=10**9), "1,024 runs"),
        (place(UCRL2, horizon=10**5), "repay its compilation"),
    ]:
        assert (left.schedule, left.devices) == ("sequential", ("cpu",))
        assert reason in left.reason
    asked = place(learns, 1, device="gpu"), place(learns, schedule="batched")
    for kept in (place(default), *asked):
        assert (kept.schedule, kept.devices, kept.reason) == ("batched", ("gpu",), "")


@pytest.mark.slow
@only_cpu
def test_the_command_that_checks_and_times_a_gpu_can_be_rehearsed(tmp_path):
    pytest.importorskip("numba")
    script, output = Path(__file__).parents[2] / "experiments" / "devices.py", tmp_path / "table"
    command = [sys.executable, script, "optimal", "--seeds", "2", "--output", output]
    subprocess.run(command, check=True, capture_output=True)
    (row,) = (line for line in output.read_text("utf-8").splitlines() if "`optimal`" in line)
    assert row.endswith("| 2 of 2 |")


@only_cpu
def test_a_gpu_that_is_absent_is_an_error():
    with pytest.raises(ValueError, match="finds no GPU here; install the cuda extra"):
        sweep(RIVER, UCRL2, 10, device="gpu")
    with pytest.raises(ValueError, match="sequential schedule runs on the CPU only"):
        sweep(RIVER, UCRL2, 10, device="gpu", schedule="sequential")
    with pytest.raises(ValueError, match="did you mean 'batched'"):
        js.simulate(RIVER, UCRL2, js.key(0), 10, schedule="batch")
    assert set(only(sweep(RIVER, UCRL2, 10, 2, device="cpu").backends)) == {"cpu, sequential"}
