"""What the commands replace in a used folder, and the options that they refuse."""

import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import jaxrl_sel as js
from jaxrl_sel.cli import app
from jaxrl_sel.results.manifests import MANIFEST
from tests.support import sweep

OUT, REPORTS = Path("results"), {"regret.png", "summary.csv"}


@pytest.fixture(autouse=True)
def in_an_empty_folder_without_rendering(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: file.write(b"a figure"))


def experiment(*names, seeds=2, path="e.toml", horizon=100):
    top = f'horizon = {horizon}\nseeds = {seeds}\nworld = "river_swim"\nagents = "uniform"\n'
    Path(path).write_text(top + "".join(f'[[sweep]]\nname = "{name}"\n' for name in names))


def cli(command, code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def files(folder=OUT):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def refusal(command):
    """The message of a `command` that fails, and changes no file."""
    before, message = files(), cli(command, 1)
    assert files() == before
    return message


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwriting_with_fewer_worlds_removes_only_the_commands_own_files(has_manifest):
    experiment("a", "b")
    cli("run e.toml")
    shutil.copy(OUT / "b.npz", OUT / "mine.npz")
    if not has_manifest:
        shutil.rmtree(OUT / MANIFEST.parent)
    experiment("a")
    assert "b.npz is of a sweep that is now left out" in refusal("run e.toml")
    cli("run e.toml --overwrite")
    assert set(files()) == {"a.npz", "mine.npz", *REPORTS}
    assert cli("show results").count("regret after") == 1


def test_a_file_that_the_user_changed_or_made_is_kept():
    experiment("a", "b")
    cli("run e.toml")
    sweep(js.envs.river_swim(), js.agents.uniform(), 100, 5).save(OUT / "b.npz")
    assert "b.npz is not as this run left it" in refusal("run e.toml")
    (OUT / "c.npz").write_text("the user's own data")
    experiment("c")
    assert "c.npz is not a results file" in refusal("run e.toml --overwrite")
    experiment("a")
    cli("run e.toml --overwrite")
    assert len(js.load(OUT / "b.npz").seeds) == 5
    assert len(js.Study.load(OUT)) == 1


def test_a_plain_run_never_replaces_a_merged_file():
    experiment("a")
    cli("run e.toml")
    experiment("a", seeds=4)
    cli("run e.toml --shard 0/2")
    cli("run e.toml --shard 1/2")
    assert "a.npz exists" in refusal("merge results")
    cli("merge results --overwrite")
    for seeds in (2, 4):
        experiment("a", seeds=seeds)
        assert "a.npz was written by merge" in refusal("run e.toml")
    experiment("a")
    cli("run e.toml --overwrite")
    cli("run e.toml")
    assert len(js.load(OUT / "a.npz").seeds) == 2
    assert len(js.load(OUT / "shard-1-of-2/a.npz").seeds) == 2


def test_a_run_may_grow_but_not_shrink_even_where_its_progress_is_lost():
    experiment("a")
    cli("run e.toml")
    experiment("a", seeds=3)
    cli("run e.toml")
    (saved,) = OUT.glob("progress/*/*/")
    shutil.rmtree(saved)
    experiment("a")
    assert "holds seed 2" in refusal("run e.toml")
    experiment("a", seeds=3, horizon=50)
    assert "holds step 100" in refusal("run e.toml")


def test_shards_of_an_earlier_experiment_are_not_merged_in():
    experiment("a", "b")
    cli("run e.toml --shard 0/2")
    cli("run e.toml --shard 1/2")
    cli("merge results")
    experiment("a", seeds=1)
    cli("run e.toml --shard 0/2 --overwrite")
    assert "shards of different runs" in refusal("merge results --overwrite")
    assert "has no seeds" in cli("run e.toml --shard 1/2 --overwrite")
    cli("merge results --overwrite")
    assert set(files()) == {"a.npz", *REPORTS}
    assert js.load(OUT / "a.npz").seeds.tolist() == [0]


def test_files_of_one_name_get_their_own_folders_and_similar_sweeps_their_own_files():
    experiment("x" * 70 + "1", "x" * 70 + "2")
    cli("run e.toml")
    Path("other").mkdir()
    experiment("a", path="other/e.toml")
    assert "results-2" in cli("run other/e.toml --overwrite")
    assert len(js.Study.load(OUT)) == 2
    experiment("a", "a")
    assert "2 sweeps are named 'a'" in refusal("run e.toml")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --overwrite --rerun a", "leave out either it or --rerun"),
        ("run --distributed --process 0/2", "--distributed finds the hosts itself"),
        ("run --process ''", "it must be I/N"),
        ("merge a.npz b.npz --overwrite", "--overwrite needs --out"),
        ("plot a.npz --against span --band none", "leave out --band"),
        ("plot a.npz --against span --linear", "leave out --band, --log and --linear"),
        ("show a.npz --details --format csv", "--details is plain text"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(command, message):
    (line,) = cli(command, 1).splitlines()
    assert message in line
