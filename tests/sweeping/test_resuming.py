import errno
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import PerStep, pytree
from jaxrl_sel.engine.runner import Runner
from jaxrl_sel.sweeping import job_groups
from jaxrl_sel.sweeping.resume.folder import opened
from tests.support import assert_same_runs, sweep

RIVER, A, B = js.envs.river_swim(6), js.agents.ucrl2(), js.agents.ucrl2(0.5)
# It saves at every piece, so that kills also fall within saves.
EAGER = """import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import jaxrl_sel.sweeping.resume.folder
jaxrl_sel.sweeping.resume.folder.SECONDS = 0
import jaxrl_sel.__main__"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def steps(monkeypatch):
    """The steps of each piece that is run."""
    taken, pieces = [], Runner.pieces

    def counted(*arguments):
        for piece in pieces(*arguments):
            taken.append(piece.steps)
            yield piece

    monkeypatch.setattr(Runner, "pieces", counted)
    return taken


def saved():
    return {path: path.read_bytes() for path in Path("out").rglob("*.npz")}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.optimised
def test_a_run_that_is_killed_again_and_again_ends_as_if_it_never_was():
    Path("e.toml").write_text('horizon = 6e7\nseeds = 3\nworld = "river_swim"\nagents = "ucrl2"')
    command, rng = [sys.executable, "-c", EAGER, "run", "e.toml", "--cores", "1"], random.Random(0)
    for kill in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT):
        before = set(Path().glob("results/progress/*/*/*.npz"))
        with subprocess.Popen(command) as process:
            while (
                process.poll() is None and set(Path().glob("results/progress/*/*/*.npz")) <= before
            ):
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.3))
            process.send_signal(kill)
            assert process.wait(60) == (-kill if kill == signal.SIGKILL else 130)
    subprocess.run(command, check=True)
    assert_same_runs(js.load("results/results.npz"), sweep(RIVER, A, 6e7, 3))


def test_more_seeds_agents_and_steps_reuse_what_is_there(steps):
    for agents, horizon, seeds, expected in [
        ({"a": A}, 1000, 3, 3000),
        ({"a": A}, 1000, 3, 0),
        ({"a": A}, 1000, 5, 2000),
        ({"a": A, "b": B}, 1000, 5, 5000),
        ({"a": A, "b": B}, 1500, 6, 8000),
        ({"a": A, "b": B}, 10**4, 6, 12 * 8500),
        ({"a": A, "b": B}, 10_223, 6, 12 * 10_223),  # whose half was passed without a record
    ]:
        steps.clear()
        results = sweep(RIVER, agents, horizon, seeds, resume="out")
        assert sum(steps) == expected
        assert_same_runs(results, sweep(RIVER, agents, horizon, seeds))
    assert len(saved()) <= 4


def keyed(chance):
    @pytree
    class Keyed(PerStep):
        def init(self, spec, observation, key):
            return key, 0

        def act(self, state, observation, key):
            return jax.random.bernoulli(jax.random.fold_in(*state), chance).astype(int)

        def update(self, state, step):
            return (state[0], state[1] + 1), False

        def findings(self, state, t):
            return {"steps": state[1]}

    return {"mine": Keyed()}


def test_changed_code_is_refused_until_that_agent_is_rerun():
    sweep(RIVER, keyed(0.5), 100, 2, resume="out")
    longer = sweep(RIVER, keyed(0.5), 300, 3, resume="out", schedule="batched")
    assert_same_runs(longer, sweep(RIVER, keyed(0.5), 300, 3))
    with pytest.raises(ValueError, match=r"agent's code was .* --rerun 'mine'"):
        sweep(RIVER, keyed(0.9), 300, 3, resume="out")
    with pytest.raises(ValueError, match="unknown agent to rerun 'yours'"):
        sweep(RIVER, keyed(0.5), 300, 3, resume="out", rerun=["yours"])
    fixed = sweep(RIVER, keyed(0.9), 300, 3, resume="out", rerun=["mine"])
    assert_same_runs(fixed, sweep(RIVER, keyed(0.9), 300, 3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agents": {"a": B}}, "agent: delta was 0.05, and is now 0.5"),
        ({"agents": {"b": A}}, "'a' from .*: it was run, and is now left out"),
        ({"env": js.envs.river_swim(6, back=0.1)}, "world: back was 0.05, and is now 0.1"),
        ({"horizon": 500}, "horizon was 1,000, and is now 500"),
        ({"seeds": 2}, "seed 2 was run, and is now left out"),
        ({"checkpoints": 10}, "checkpoints differ"),
    ],
)
def test_other_changes_are_refused_and_nothing_is_touched(changes, message):
    settings = {"env": RIVER, "agents": {"a": A}, "horizon": 1000, "seeds": 3, "resume": "out"}
    sweep(**settings)
    before = saved()
    with pytest.raises(ValueError, match=message):
        sweep(**settings | changes)
    assert saved() == before


def test_a_full_disk_a_second_run_and_a_damaged_file_destroy_nothing(monkeypatch):
    def full_disk(file, **arrays):
        raise OSError(errno.ENOSPC, "No space left on device")

    sweep(RIVER, A, 1000, 1, resume="out")
    before = saved()
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full_disk)
        with pytest.raises(OSError, match=r"No space left on device: 'out"):
            sweep(RIVER, A, 2000, 1, resume="out")
    with opened("out", ()), pytest.raises(ValueError, match="another run is using out"):
        sweep(RIVER, A, 2000, 1, resume="out")
    assert saved() == before
    ((path, content),) = before.items()
    path.write_bytes(content[:999] + b"x" + content[1000:])
    with pytest.raises(ValueError, match=r"is damaged .*; delete that file"):
        sweep(RIVER, A, 2000, 1, resume="out")
    path.unlink()
    assert_same_runs(sweep(RIVER, A, 2000, 1, resume="out"), sweep(RIVER, A, 2000, 1))


def test_a_sweep_that_memory_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(job_groups, "host_memory", lambda: 10**8)
    with pytest.raises(ValueError, match=r"needs about 0\.\d GB for its curves"):
        sweep(RIVER, A, 10**6, 10**4)
