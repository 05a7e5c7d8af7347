"""Two processes on the loopback address, one of which is late, fails or runs something else."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

import jaxrl_sel as js
from tests.support import assert_same_runs, sweep

START = """import sys, time, jax
address, host = sys.argv[1], int(sys.argv[2])
jax.distributed.initialize(
    address, 2, host, cluster_detection_method="deactivate", coordinator_bind_address=address,
    shutdown_timeout_seconds=5,
)
import jaxrl_sel as js
from jaxrl_sel.sweeping import hosts
env, agent = js.envs.river_swim(), js.agents.uniform()
"""
# Gloo gives up after 30 seconds, and the shutdown barrier here after 5.
LATE = """hosts._CHUNK = 1000
time.sleep(40 * host)
for _ in range(12):  # so that one gathering's number begins with another's
    results = js.sweep(env, agent, 100, 3, progress=False)
time.sleep(10 * (1 - host))
results.save(f"{host}.npz")
"""
ASTRAY = """try:
    js.sweep(js.envs.river_swim(back=0.1 * host), agent, 100, 2, progress=False)
except ValueError as error:
    print(error)
if host == 0:
    js.sweep(env, agent, 100, 2, progress=False)
"""


def on_two_hosts(script, folder):
    """The exit status and the output of each."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    logs, processes = [Path(folder, f"{host}.log") for host in range(2)], []
    try:
        for host, log in enumerate(logs):
            with log.open("wb") as file:
                line = [sys.executable, "-c", START + script, address, str(host)]
                processes.append(subprocess.Popen(line, cwd=folder, stdout=file, stderr=file))
        statuses = [process.wait(240) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return statuses, [log.read_text(encoding="utf-8") for log in logs]


@pytest.mark.slow
def test_hosts_wait_for_each_other_to_finish_and_to_exit(tmp_path):
    statuses, logs = on_two_hosts(LATE, tmp_path)
    assert statuses == [0, 0], logs
    expected = sweep(js.envs.river_swim(), js.agents.uniform(), 100, 3)
    for host in range(2):
        assert_same_runs(js.load(tmp_path / f"{host}.npz"), expected)


def test_a_host_that_runs_another_sweep_or_leaves_is_reported(tmp_path):
    statuses, logs = on_two_hosts(ASTRAY, tmp_path)
    assert statuses == [1, 0], logs
    assert all("the hosts ran different sweeps" in log for log in logs)
    assert "host 1 ended without finishing this sweep" in logs[0]
