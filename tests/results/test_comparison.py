import csv
import dataclasses
import io

import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel.results.statistics import Sample, log_slope
from tests.support import assert_same_runs, compilations, sweep

AGENTS = {"=a|$_σ": js.agents.ucrl2(), "b": js.agents.ucrl2(0.5), "uniform": js.agents.uniform()}


@pytest.fixture(scope="module")
def results():
    return sweep(js.envs.river_swim(6), AGENTS, 10**4, 8)


@pytest.fixture(scope="module")
def rivers():
    worlds = js.vary(js.envs.river_swim, forward=[0.6, 0.3, 0.45])
    return js.study(worlds, AGENTS, 10**5, 8, progress=False)


def test_differences_are_those_of_a_paired_t_test(results):
    comparison, (a, b, _) = results.compare("b"), (x[:, -1] for x in results.regret.values())
    row = comparison["=a|$_σ"]
    assert (row.low, row.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval())
    assert row.better == (a < b).sum()
    assert comparison["uniform"].slope == pytest.approx(1, abs=0.01)
    assert results.compare().baseline == results.compare(metric="reward").baseline == "b"


def test_a_slopes_interval_covers_the_truth_as_often_as_it_says():
    rng, x = np.random.default_rng(0), np.array([1.0, 3, 10])
    fits = [
        log_slope(x, Sample(x**0.5 * rng.gamma(9, size=(20, 1)) * rng.gamma(9, size=(20, 3))), 0.9)
        for _ in range(500)
    ]
    assert np.mean([low < 0.5 < high for _, low, high in fits]) == pytest.approx(0.9, abs=0.04)


def test_tables_keep_labels_as_text_and_figures_whole(results):
    for table in (results.summary(), results.compare(), results.table(times=[100, 10**4])):
        assert r"=a\|\$\_σ" in table.to_markdown()
        assert r"=a$|$\$\_$\sigma$" in table.to_latex()
        assert "'=a|$_σ" in table.to_csv()
    *_, last = csv.DictReader(io.StringIO(results.table().to_csv()))
    assert float(last["mean"]) == pytest.approx(results.regret["uniform"][:, -1].mean(), rel=1e-14)
    with pytest.raises(ValueError, match="one of the checkpoints"):
        results.table(times=[9999])


def test_pandas_and_xarray(results, rivers):
    frame, arrays = rivers.to_pandas(), rivers.to_xarray()
    expected = rivers["RiverSwim-6, forward=0.3"].regret["b"][5, -1]
    row = frame.query("forward == 0.3 and delta == 0.5 and seed == 5 and steps == 1e5")
    assert row.regret.item() == expected
    assert arrays.regret.sel(world="RiverSwim-6, forward=0.3", agent="b", seed=5)[-1] == expected
    assert arrays.forward.values.tolist() == [0.6, 0.3, 0.45]
    assert results.to_xarray().sweeps.sel(agent="uniform").isnull().all()


def test_settings_share_a_compilation_and_worlds_have_their_own_horizons(results):
    worlds = js.vary(js.envs.river_swim, 6, back=np.array([0.1, 0.2]))
    with compilations() as names:
        agents = js.vary(js.agents.ucrl2, delta=[0.2, 0.3], radii="laplace")
        study = js.study(worlds, agents, [100, 200], 2, progress=False)
    assert names == []
    assert list(agents) == ["UCRL2 (Laplace), delta=0.2", "UCRL2 (Laplace), delta=0.3"]
    assert_same_runs(
        study["RiverSwim-6, back=0.2"], sweep(js.envs.river_swim(back=0.2), agents, 200, 2)
    )


def test_regret_against_the_diameter_leaves_out_what_learned_nothing(rivers):
    scaling = rivers.scaling("diameter")
    diameters = [js.diameter(js.envs.river_swim(forward=p)) for p in (0.6, 0.45, 0.3)]
    np.testing.assert_allclose(scaling.x, diameters)
    assert scaling["uniform"].flagged.all()
    assert np.isnan(scaling["uniform"].slope)
    assert scaling["b"].slope == pytest.approx(
        np.polyfit(np.log(diameters), np.log(scaling["b"].means), 1)[0]
    )
    for results in rivers.values():
        gain = results.average_reward["uniform"][:, -1].mean()
        assert results.world["uniform_gain"] == pytest.approx(gain, rel=0.05)
    assert len(scaling.plot().lines) == 7
    shorter = dataclasses.replace(results, times=results.times // 2)
    with pytest.raises(ValueError, match="one horizon"):
        js.Study({"a": results, "b": shorter}).scaling()


def test_a_study_comes_back_in_its_order(rivers, tmp_path):
    rivers.save(tmp_path)
    loaded = js.Study.load(tmp_path)
    assert list(loaded) == list(rivers)
    assert [ax.get_title() for ax in loaded.plot().axes] == list(rivers)
    assert loaded.to_markdown() == rivers.to_markdown()
