import csv
import dataclasses
import io

import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from tests.results.arrays import agent_of, results_of
from tests.support import compilations
from tests.test_cli import cli

RNG = np.random.default_rng(0)
A = RNG.uniform(10, 50, (13, 1)) + np.eye(4)[np.arange(13) % 4]  # [worlds, seeds], no seed lucky
B = 2 * A + RNG.uniform(-30, 30, (13, 1)) + 20


def study_of(count=13, units=1):
    scales = np.broadcast_to(units, count)
    return js.Study(
        {
            f"w{i}": results_of({"a": A[i] * k, "b": B[i] * k}, seed=i, reward_range=[0, float(k)])
            for i, k in enumerate(scales)
        }
    )


def test_intervals_and_pairs_are_over_the_worlds_means():
    pooled, a, b = study_of().pooled(), A.mean(1), B.mean(1)
    row, difference = pooled.summary()["a"], pooled.compare("a")["b"]
    assert (row.low, row.high) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    assert difference[2:4] == pytest.approx(stats.ttest_rel(b, a).confidence_interval())
    assert (difference.better, difference.slope) == ((b < a).sum(), pytest.approx(0.5))
    assert f"(w{a.argmax()})" in str(pooled)
    assert "13 worlds" in pooled._repr_html_()


def test_relative_regret_does_not_depend_on_each_worlds_units():
    mixed = study_of(units=10.0 ** np.arange(-6, 7))
    assert "ranges of rewards differ" in str(mixed)
    assert "differ" not in str(study_of()) + str(mixed.pooled("b"))
    expected = np.outer(A.mean(1) / B.mean(1), [0.1, 0.1**0.5, 1])
    np.testing.assert_allclose(mixed.pooled("b").regret["a"], expected)
    assert "relative gap_regret" in str(mixed.pooled("b").table("gap_regret"))
    assert "relative reward" not in str(mixed.pooled("b").table("reward"))


def test_a_regret_that_the_baseline_lacks_is_left_out_by_name():
    study = study_of(3)
    study["w1"].agents["b"].curves["regret"] = np.full((4, 3), 1e-13)
    relative = study.pooled("b")
    assert relative.metric() == "realised_regret"
    assert "such as w1" in str(relative)
    with pytest.raises(ValueError, match="regret of b is not above 0 in 1 of the worlds"):
        relative.plot("regret")
    with pytest.raises(ValueError, match="choose a baseline that loses more"):
        js.Study({"w": results_of({"a": [0.0, 0.0]})}).pooled("a")


def test_faults_are_counted_by_world():
    def world(stuck, covered, unconverged, **facts):
        agent = agent_of([1, 2], stuck, covered=covered, unconverged=unconverged)
        return results_of({"a": agent}, **facts)

    worlds = {
        "x": world([0, 1], [True, False], [0, 3]),
        "y": world([0, 0], [True, True], [0, 0], trap=2),
        "z": world([1, 1], [True, True], [1, 1]),
    }
    pooled = js.Study(worlds).pooled()
    assert (pooled.summary()["a"].still_losing, pooled.summary()["a"].covered) == (2, 2)
    assert "in 2 of 3 worlds, 5 plans did not converge" in str(pooled)
    assert "1 of 3 worlds have a trap, such as y" in str(pooled)
    assert js.Study(worlds | {"no verdict": results_of({"a": [1, 2]})}).pooled().still_losing == {}


def test_only_what_all_worlds_have_is_pooled():
    selector = agent_of([1, 3], leader=[0, 1], played=np.ones((2, 2)), own=[1, 1])
    first = results_of({"a": selector, "b": [1, 1]})
    second = results_of({"a": agent_of([4, 5, 9], leader=[0] * 3, played=np.ones((3, 5)))})
    second = dataclasses.replace(second, times=np.array([100, 500, 1000]))
    pooled = js.Study({"x": first, "y": second}).pooled()
    assert (pooled.times.tolist(), list(pooled.agents)) == ([100, 1000], ["a"])
    np.testing.assert_allclose(pooled.regret["a"], [[2 * 0.1**0.5, 2], [0.6, 6]])
    assert set(pooled.pool.left_out) == {"leader", "played", "own"}
    assert "not run in every world: b" in str(pooled)
    assert "over 2 to 3 seeds" in str(pooled)


def test_what_cannot_be_pooled_is_refused():
    one, pooled = results_of({"a": [1, 2]}), study_of(2).pooled()
    for other, message in [
        (dataclasses.replace(one, times=one.times * 2), "one horizon"),
        (results_of({"b": [1, 2]}), "no agent has the same label"),
        (pooled, "already pooled"),
    ]:
        with pytest.raises(ValueError, match=message):
            js.Study({"x": one, "y": other}).pooled()
    with pytest.raises(ValueError, match="unknown agent"):
        study_of().pooled("c")
    with pytest.raises(ValueError, match="is pooled over worlds"):
        js.merge([pooled, one])
    with pytest.raises(ValueError, match="no single runs"):
        pooled.row(0)


def test_pooled_results_are_saved_and_exported_by_world(tmp_path):
    relative = study_of().pooled("b")
    relative.save(tmp_path / "p.npz")
    loaded = js.load(tmp_path / "p.npz")
    assert (str(loaded), loaded.pool) == (str(relative), relative.pool)
    with np.load(tmp_path / "p.npz") as archive:
        assert '"format_version": 2' in str(archive["metadata"])
    ratios, row = (
        A.mean(1) / B.mean(1),
        next(csv.DictReader(io.StringIO(loaded.summary().to_csv()))),
    )
    assert (row["metric"], row["worlds"]) == ("relative regret", "13")
    assert row["worst_world"] == f"w{ratios.argmax()}"
    pytest.importorskip("xarray")
    frame = loaded.to_pandas().set_index(["world", "agent", "steps"])
    assert frame.loc["w5", "a", 1000][["regret", "world_seed"]].tolist() == [ratios[5], 5]
    assert loaded.to_xarray().regret.sel(world="w5", agent="a", steps=1000) == ratios[5]


def test_a_large_study_is_shown_pooled():
    large, small = study_of(13), study_of(12)
    assert str(large) == str(large.pooled())
    assert str(small).splitlines()[1].split() == ["agent", *small]
    assert str(large.by_world()).splitlines()[1].split() == ["world", "steps", "a", "b"]
    assert len(large.to_csv().splitlines()) == 1 + 13 * 2
    (ax,) = large.plot().axes
    assert "mean of 13 worlds" in ax.get_ylabel()
    assert len(study_of(2).plot(pooled=True).axes) == 1
    assert not js.Study({**large, "other": results_of({"a": [1, 2]})}).is_large


def test_the_command_line_pools(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    backs = np.linspace(0.05, 0.17, 13).round(2).tolist()
    world = f'{{ name = "river_swim", back = {backs} }}'
    text = f'horizon = 100\nseeds = 4\nagents = "uniform"\nworld = {world}'
    (tmp_path / "e.toml").write_text(text)
    printed = cli("run e.toml")
    assert printed.count("after 100 steps") == 1
    assert cli("show results") in printed
    assert cli("show results --by-world").count("after 100 steps") == 13
    assert "relative regret" in cli("show results --relative-to uniform --curves")
    assert "episodes after 100 steps" in cli("show results --metric episodes --compare best")
    cli("plot results --metric episodes --out e.pdf")
    assert b"/FontFile2" in (tmp_path / "e.pdf").read_bytes()
    assert "leave out" in cli("show results --relative-to uniform --by-world", 1)
    assert "leave out" in cli("plot results --pooled --against span", 1)


def test_more_garnets_compile_nothing_more():
    def run(seeds):
        worlds = js.vary(js.envs.garnet, 10, 2, seed=seeds)
        return js.study(worlds, js.agents.uniform(), 100, 4, progress=False)

    run([0])
    with compilations() as names:
        run(range(1, 9))
    assert names == []
