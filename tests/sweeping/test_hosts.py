"""Several devices and several processes, which need a fresh JAX each."""

import os
import socket
import subprocess
import sys

import pytest

import jaxrl_sel as js
from tests.support import assert_same_runs, sweep

EXPERIMENT = """horizon = 3000
world = "river_swim"
agents = { name = "ucrl2", label = "a" }
[[sweep]]
seeds = [9, 2, 4, 7, 0]
[[sweep]]
seeds = 1
"""
COMMAND = [sys.executable, "-m", "jaxrl_sel", "run", "e.toml", "--out", "out"]


@pytest.fixture(autouse=True)
def in_a_folder_with_an_experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "e.toml").write_text(EXPERIMENT)


def assert_stored(name, seeds):
    expected = sweep(js.envs.river_swim(), {"a": js.agents.ucrl2()}, 3000, seeds)
    assert_same_runs(js.load(f"out/{name}.npz"), expected)


@pytest.mark.optimised  # unoptimised, the two schedules round differently
def test_two_devices_share_a_batch(tmp_path):
    (tmp_path / "e.toml").write_text(EXPERIMENT.rpartition("[[sweep]]")[0])
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    command = [*COMMAND, "--schedule", "batched"]
    done = subprocess.run(command, env=variables, capture_output=True, encoding="utf-8", check=True)
    assert "Running on 2 × CPU device, batched" in done.stderr
    assert_stored("results", [9, 2, 4, 7, 0])


def test_two_processes_write_one_result_even_if_one_has_no_seeds():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    processes = [
        subprocess.Popen([*COMMAND, "--coordinator", address, "--process", f"{i}/2"])
        for i in range(2)
    ]
    try:
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    assert_stored("sweep-1", [9, 2, 4, 7, 0])
    assert_stored("sweep-2", 1)
