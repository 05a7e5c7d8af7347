import csv
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxrl_sel as js
from jaxrl_sel.cli import app
from jaxrl_sel.commands import catalogue
from tests.support import assert_same_runs, only, sweep

SMALL = 'horizon = 1000\nseeds = 3\nworld = "river_swim"\nagents = ["ucrl2"]\n'
# A test run that was started in the background would pass on its deafness to Ctrl-C.
INTERRUPTIBLE = """import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import jaxrl_sel.__main__"""


@pytest.fixture(autouse=True)
def in_a_folder_with_an_experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("e.toml").write_text(SMALL)


def cli(command, code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.mark.slow
@pytest.mark.optimised
def test_the_default_experiment_runs_both_papers_algorithms():
    printed = cli("run")
    assert set(contents("results")) == {
        "equivalence.npz", "selection.npz", "regret.png", "models.png", "summary.csv"
    }  # fmt: skip
    with Path("results/summary.csv").open(encoding="utf-8") as file:
        rows = {row["agent"]: row for row in csv.DictReader(file)}
    mean = {label: float(row["mean"]) for label, row in rows.items()}
    assert mean["C-UCRL2 (known C, σ, as published)"] < mean["UCRL2 (Laplace)"] / 3
    assert mean["BLB (repaired)"] < mean["BLB (as published)"] / 3
    assert all(row["seeds"] == "100" and label in printed for label, row in rows.items())


def test_a_run_stores_what_sweep_gives_and_can_be_shown_and_drawn():
    printed = cli("run e.toml --out out")
    expected = sweep(js.envs.river_swim(), js.agents.ucrl2(), 1000, 3)
    np.testing.assert_array_equal(only(js.load("out/results.npz").regret), only(expected.regret))
    assert cli("show out") in printed
    assert "delta=0.05" in cli("show out/results.npz --details")
    cli("plot out --log --band quantile --out paper/figure.pdf")
    assert Path("paper/figure.pdf").read_bytes().startswith(b"%PDF")
    assert "results.png" in cli("plot out")
    assert "results-2.png" in cli("plot out")


def test_nothing_is_overwritten_unasked():
    cli("run e.toml")
    first = contents("results")
    Path("other.toml").write_text(SMALL.replace("3", "2"))
    assert "results-2" in cli("run other.toml")
    assert "seed 2 was run" in cli("run other.toml --out results", 1)
    assert "--overwrite" in cli("plot results --out results/regret.png", 1)
    assert contents("results") == first
    cli("run other.toml --out results --overwrite")
    assert len(js.load("results/results.npz").seeds) == 2
    shutil.rmtree("results/progress")
    assert "--overwrite" in cli("run e.toml --out results", 1)


def test_the_same_command_carries_on_and_an_agent_can_be_rerun():
    cli("run e.toml")
    Path("e.toml").write_text(SMALL.replace('"ucrl2"', '{ name = "ucrl2", delta = 0.1 }'))
    assert "delta was 0.05, and is now 0.1" in cli("run e.toml", 1)
    cli("run e.toml --rerun 'UCRL2 (Laplace)'")
    assert "delta=0.1" in cli("show results --details")


def test_a_worlds_file_is_found_beside_the_experiment_and_its_trap_is_named_first():
    Path("in").mkdir()
    np.savez("in/pit.npz", P=[[[1, 0], [0, 1]], [[0, 1], [0, 1]]], R=[1, 0])
    world = '{ name = "read", path = "pit.npz" }'
    Path("in/e.toml").write_text(SMALL.replace('"river_swim"', world).replace("ucrl2", "uniform"))
    assert cli("run in/e.toml").startswith("warning: pit has a trap")


def test_shards_are_merged_into_the_whole_experiment():
    Path("e.toml").write_text(SMALL + 'metric = "reward"\n[[sweep]]\n[[sweep]]\nseeds = 1\n')
    assert "Running on" in cli("run e.toml --shard 0/4")
    cli("run e.toml --shard 2/4")
    assert "has no seeds" in cli("run e.toml --shard 3/4")
    assert "shard 1/4 is missing" in cli("merge results", 1)
    cli("run e.toml --shard 1/4")
    assert "reward after" in cli("merge results")
    cli("run e.toml --out whole")
    for name in ("sweep-1.npz", "sweep-2.npz"):
        assert_same_runs(js.load(f"results/{name}"), js.load(f"whole/{name}"))
    assert "is in both" in cli("merge whole results --out twice", 1)


def test_a_list_of_worlds_is_compared_and_set_against_their_span():
    Path("e.toml").write_text(
        SMALL.replace('"river_swim"', '{ name = "river_swim", back = [0, 0.2] }')
    )
    cli("run e.toml")
    assert cli("show results --compare best --format latex").count(r"\begin{tabular}") == 2
    assert "agent,steps,mean,low,high" in cli("show results --curves --format csv")
    assert "against span" in cli("show results --against span --format markdown")
    cli("plot results --against diameter --out growth.pdf")
    assert Path("growth.pdf").read_bytes().startswith(b"%PDF")


def test_a_sweeps_name_cannot_leave_the_folder():
    Path("e.toml").write_text(SMALL + 'name = "../a"')
    cli("run e.toml --out out")
    assert len(list(Path("out").glob("*.npz"))) == 1
    assert set(Path().iterdir()) == {Path("e.toml"), Path("out")}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run missing.toml", "missing.toml: No such file"),
        ("run e.toml --out e.toml", "is a file, not a folder"),
        ("run e.toml --out e.toml/inside", "cannot write in"),
        ("run e.toml --shard 2/2", "with I from 0 to N - 1"),
        ("run e.toml --device gpu", "finds no GPU"),
        ("run e.toml --process 0/2", "go together"),
        ("show e.toml", "not a results file"),
        ("show .", "holds no results"),
    ],
)
def test_errors_take_one_line(command, message):
    (line,) = cli(command, 1).splitlines()
    assert message in line


def test_list_names_everything():
    listed = cli("list")
    assert all(f"  {name} " in listed for name in catalogue.WORLDS | catalogue.AGENTS)
    assert 'radii = "laplace"' in listed


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_command_and_keeps_finished_sweeps():
    Path("e.toml").write_text(SMALL + "[[sweep]]\n[[sweep]]\nhorizon = 2e9\nseeds = 1000\n")
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTIBLE, "run", "e.toml"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        try:
            process.stdout.readline()
            time.sleep(1)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert list(contents("results")) == ["sweep-1.npz"]
