import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel.core import Description
from jaxrl_sel.results import AgentResults, Results
from jaxrl_sel.results.metrics import METRICS
from jaxrl_sel.results.summary import as_csv

FINAL = np.array([10.0, 50.0, 20.0, 24.0])
AWKWARD = ["=1+1", "$x_$", "<b>", "../a", "_hidden", "σ\n\\"]


def made(labels=("a",)):
    curves = dict.fromkeys(METRICS, np.outer(FINAL, [0.1, 0.5, 1]))
    about = Description("A", {"delta": 0.1}, "a paper", ("one change",), proof=True)
    agent = AgentResults(
        about,
        curves,
        {},
        np.zeros(4),
        np.array([0, 0.0026, 0.0024, 0.5]),
        np.array(["a", "b"] * 2),
        "f",
        1.5,
        2.5,
        np.array([False, True, False, True]),
    )
    world = {"name": "$world$_$", "gain": 0.5, "reward_range": [0, 1]}
    times, seeds = np.array([10, 50, 100]), np.array([3, 5, 8, 9])
    return Results(times, seeds, dict.fromkeys(labels, agent), world, {"jax": "0"})


def test_the_summary_by_hand():
    row = made().summary(level=0.9)["a"]
    interval = stats.ttest_1samp(FINAL, 0).confidence_interval(0.9)
    assert row == pytest.approx((26, *interval, 22, 50, 5, 2, 1.5, None, None, None))
    assert made().summary("reward")["a"].worst_seed == 3


def test_labels_stay_text():
    results = made(AWKWARD)
    assert "&lt;b&gt;" in results.summary()._repr_html_()
    rows = csv.DictReader(io.StringIO(as_csv({"s": results.summary()})))
    assert [row["agent"] for row in rows] == ["'=1+1", *AWKWARD[1:]]
    ax = results.plot()
    ax.figure.canvas.draw()
    shown = [text.get_text().replace(r"\$", "$") for text in ax.get_legend().get_texts()]
    assert shown == AWKWARD
    pyplot.close()


def test_plots_go_on_the_users_axes():
    _, (left, right) = pyplot.subplots(1, 2)
    assert made().plot(left, band="quantile", level=0.5, log=True) is left
    np.testing.assert_allclose(left.lines[0].get_xydata(), [[10, 2.6], [50, 13], [100, 26]])
    corners = left.collections[0].get_paths()[0].vertices
    assert set(corners[corners[:, 0] == 100, 1]) == set(np.quantile(FINAL, [0.25, 0.75]))
    assert (left.get_xscale(), left.get_yscale()) == ("log", "log")
    assert not right.lines
    made(["b"]).plot(left)
    assert left.lines[0].get_color() != left.lines[1].get_color()
    pyplot.close()


def test_results_come_back_whole(tmp_path):
    before, path = made(AWKWARD), tmp_path / "new" / "any name"
    before.save(path)
    after = js.load(path)
    for name in ("times", "seeds", "world", "versions"):
        np.testing.assert_equal(getattr(after, name), getattr(before, name))
    assert list(after.agents) == AWKWARD
    np.testing.assert_equal(vars(after.agents["<b>"]), vars(before.agents["<b>"]))
    with np.load(path, allow_pickle=False) as archive:
        assert json.loads(str(archive["metadata"]))["format_version"] == 1


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError("no space")

    made().save(tmp_path / "r.npz")
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="no space"):
        made(["b"]).save(tmp_path / "r.npz")
    assert [list(js.load(path).agents) for path in tmp_path.iterdir()] == [["a"]]


def test_a_damaged_file_gives_the_same_results_or_a_clear_error(tmp_path):
    path, rng = tmp_path / "r.npz", np.random.default_rng(0)
    made().save(path)
    whole = path.read_bytes()
    for position in rng.integers(len(whole), size=600):
        flipped = (
            whole[:position]
            + bytes([whole[position] ^ 1 << rng.integers(8)])
            + whole[position + 1 :]
        )
        path.write_bytes(whole[:position] if position % 4 == 0 else flipped)
        try:
            outcome = str(js.load(path))
        except ValueError as error:
            outcome = str(error)
        assert outcome == str(made()) or "is damaged" in outcome


@pytest.mark.parametrize(
    ("metadata", "message"),
    [('{"format_version": 3}', "upgrade jaxrl_sel"), (np.array([{}]), "not a results file")],
    ids=["newer", "pickle"],
)
def test_foreign_files_are_refused(tmp_path, metadata, message):
    np.savez(tmp_path / "r.npz", metadata=metadata)
    with pytest.raises(ValueError, match=message):
        js.load(tmp_path / "r.npz")


def test_a_file_of_format_version_1_opens_whole():
    """The file is never to be written again."""
    results = js.load(Path(__file__).with_name("version_1.npz"))
    assert (results.times.tolist(), results.seeds.tolist()) == ([100, 1000], [1, 3])
    assert results.world["reward_range"] == [-2, 3]
    assert results.shard == (1, 2, 4, (0, 1))
    assert results.backends["on"].tolist() == ["cpu, sequential"] * 2
    assert results.agents["UCRL2"].description.settings["delta"] == 0.05
    np.testing.assert_allclose(results.regret["UCRL2"][:, -1], [249, 449], 1e-6)
    assert results.policy("on").actions == {0: 0, 1: 1}
    assert list(results.summary()) == list(results.compare()) == ["UCRL2", "on"]
