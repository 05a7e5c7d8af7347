"""Pooled intervals when the worlds share their seeds."""

import dataclasses

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel.results.statistics import Sample, confidence_interval
from tests.results.arrays import TIMES, results_of


def draw(rng, shape, of_worlds=1, of_seeds=1):
    """A table [worlds, seeds, ...] of mean 0, with a residual of variance 1."""
    worlds, seeds = rng.normal(size=(shape[0], 1, *shape[2:])), rng.normal(size=shape[1:])
    return of_worlds * worlds + of_seeds * seeds + rng.normal(size=shape)


def margin(table):
    """The half-width of the 95% interval, from the textbook's analysis of variance."""
    (n_worlds, n_seeds), by_world, by_seed = table.shape, table.mean(1), table.mean(0)
    residuals = table - by_world[:, None] - by_seed + table.mean()
    residual = np.square(residuals).sum() / (n_worlds - 1) / (n_seeds - 1)
    worlds = stats.t.ppf(0.975, n_worlds - 1) ** 2 * n_seeds * by_world.var(ddof=1)
    seeds = stats.t.ppf(0.975, n_seeds - 1) ** 2 * (n_worlds * by_seed.var(ddof=1) - residual)
    assert seeds > 0
    return np.sqrt((worlds + seeds) / table.size)


@pytest.mark.parametrize("n_seeds", [3, 20])
@pytest.mark.parametrize("of_worlds", [0, 1])
@pytest.mark.parametrize("of_seeds", [0, 1])
@pytest.mark.parametrize("overlap", ["whole", "part"])
def test_coverage(n_seeds, of_worlds, of_seeds, overlap):
    """In 2,000 trials a coverage of 95% has a standard error of 0.5%."""
    table = draw(np.random.default_rng(0), (40, n_seeds + 2, 2000), of_worlds, of_seeds)
    seeds = [
        range(n_seeds) if overlap == "whole" or w % 2 else range(1, n_seeds + 2) for w in range(40)
    ]
    runs = [rows[list(kept)] for rows, kept in zip(table, seeds, strict=True)]
    means = np.array([x.mean(0) for x in runs])
    sample = Sample(means, np.concatenate([x - x.mean(0) for x in runs]), seeds)
    two_way, one_way = (
        np.mean((low < 0) & (high > 0))
        for low, high in (sample.confidence_interval(0.95), confidence_interval(means, 0.95))
    )
    assert 0.93 < two_way < (0.99 if n_seeds == 3 else 0.975)
    assert one_way < 0.8 if of_seeds else one_way > 0.93


RNG = np.random.default_rng(1)
A, B = 50 + draw(RNG, (9, 6), 1, 2), 80 + draw(RNG, (9, 6), 1, 2)


def study_of():
    return js.Study({f"w{i}": results_of({"a": A[i], "b": B[i]}) for i in range(len(A))})


def test_every_table_and_band_has_the_two_way_interval_after_loading(tmp_path):
    study, early = study_of(), 20 + draw(np.random.default_rng(2), A.shape, 1, 2)
    for results, values in zip(study.values(), early, strict=True):
        results.regret["a"][:, 1] = values
    study.pooled().save(tmp_path / "p.npz")
    pooled = js.load(tmp_path / "p.npz")
    row, average = pooled.summary()["a"], pooled.summary("average_reward")["a"]
    assert (row.low, row.high) == pytest.approx((A.mean() - margin(A), A.mean() + margin(A)))
    assert average.high - average.mean == pytest.approx(margin(A) / TIMES[-1])
    paired = pooled.compare("b")["a"]
    assert paired.high - paired.difference == pytest.approx(margin(A - B))
    effects = (A / A.mean() - early / early.mean()) / np.log(10)
    assert paired.slope_high - paired.slope == pytest.approx(margin(effects))
    high = pooled.table(times=[100]).to_csv().splitlines()[1].split(",")[-1]
    assert float(high) == pytest.approx(early.mean() + margin(early))
    band = pooled.plot(Figure().add_subplot()).collections[0].get_paths()[0]
    assert band.vertices[:, 1].max() == pytest.approx(row.high)


def test_relative_regret_allows_for_the_baselines_luck():
    summary, finals = study_of().pooled("b").summary(), B.mean(1, keepdims=True)
    ratios = A.mean(1, keepdims=True) / finals
    linearised = ratios + (A - ratios * B) / finals
    assert summary["a"].high - summary["a"].mean == pytest.approx(margin(linearised))
    assert summary["b"][:3] == (1, 1, 1)


def test_worlds_with_seeds_of_their_own_have_students_interval():
    parts = enumerate(study_of().values())
    study = js.Study({str(i): dataclasses.replace(x, seeds=x.seeds + 10 * i) for i, x in parts})
    expected = stats.ttest_1samp(A.mean(1), 0).confidence_interval()
    assert study.pooled().summary()["a"][1:3] == pytest.approx(expected)


def test_one_seed_cannot_show_its_luck():
    study = js.Study({str(i): results_of({"a": row[:1]}) for i, row in enumerate(A)})
    summary = study.pooled().summary()
    assert summary["a"][1:3] == pytest.approx(stats.ttest_1samp(A[:, 0], 0).confidence_interval())
    assert "with one seed" in str(summary)
