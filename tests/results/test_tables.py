import dataclasses

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxrl_sel as js
from jaxrl_sel.core import Description
from jaxrl_sel.results import AgentResults, Results
from jaxrl_sel.results.latex import escape
from jaxrl_sel.results.tables import format_number, resolutions, with_margins
from jaxrl_sel.sweeping.ranking import RankedModel, Ranking

TIMES = np.array([10, 100, 1000])
MEANS = np.array([0.0031, 0.4284, 0.4291])
SPREAD = np.array([-1e-4, 0, 0, 1e-4])
UNITS = [(1, 0), (1, 1000), (1, -1e6), (1e-9, 0), (1e-9, 1e-6), (1e20, 1e23)]


def made(scale, shift, seeds=4):
    def agent(mean):
        total = np.outer(scale * (mean + SPREAD[:seeds]) + shift, TIMES)
        curves, late = {"reward": total, "regret": total}, np.zeros(seeds)
        return AgentResults(Description("A"), curves, {}, late, late, late, "", 0, 0)

    world = {"name": "w", "gain": 1e30, "uniform_gain": 0, "span": scale + shift}
    agents = {f"a{i}": agent(mean) for i, mean in enumerate(MEANS)}
    return Results(TIMES, np.arange(seeds), agents, world, {})


def read(cells):
    return np.array([float(cell.split()[0].replace(",", "")) for cell in cells])


def column(table, number):
    return [row[number] for row in table._cells()[1:]]


@pytest.mark.parametrize("seeds", [1, 4])
@pytest.mark.parametrize(("scale", "shift"), UNITS)
def test_every_table_tells_its_rows_apart_in_any_units(scale, shift, seeds):
    results, metric = made(scale, shift, seeds), "average_reward"
    means = MEANS + SPREAD[:seeds].mean()
    places = [
        RankedModel(0, "", scale * m + shift, scale * (means[-1] - m), scale * 1e-4, 1, 1)
        for m in means
    ]
    for cells in (
        column(results.summary(metric), 1),
        column(results.summary(metric), 3),
        column(results.compare(metric=metric), 1),
        results.table(metric)._cells()[-1][1:],
        column(js.Study({"w": dataclasses.replace(results, shown={"metric": metric})}), 1)[1:],
        column(Ranking(places, results, 0.95), 1),
    ):
        np.testing.assert_allclose((read(cells) - shift) / scale, means, atol=0.006, rtol=0)
        np.testing.assert_allclose((read(cells[1:]) - shift) / scale, means[1:], atol=6e-5, rtol=0)
    totals = read(column(js.Study({"w": results}).scaling("span"), 1)) / TIMES[-1]
    np.testing.assert_allclose((totals[1:] - shift) / scale, means[1:], atol=5e-4, rtol=0)
    assert totals[1] < totals[2]


def test_figures_by_hand():
    assert [format_number(x) for x in (0.42857, 26.04, 89661.7, 1e-9, 1.234e30, -0.0)] == [
        *("0.429", "26", "89,662", "1e-09", "1.23e+30", "0")
    ]
    nan = float("nan")
    assert with_margins([1000.42857, nan, 824.3], [1000.43057, nan, 836.3]) == [
        *("1,000.429 ± 0.002", "", "824 ± 12")
    ]
    assert with_margins([1000.42857], [nan]) == ["1,000.429"]
    same = [0.1 + 0.2, 0.3]
    assert list(map(format_number, same, resolutions(same, [0.01, 0.01]))) == ["0.3", "0.3"]


def test_a_log_plot_shows_the_same_part_of_the_curves_in_any_units():
    def limits(scale):
        results = made(scale, 0)
        results.agents["a0"].curves["regret"][:, 0] = 1e-12 * scale
        return np.array(results.plot(Figure().add_subplot(), log=True).get_ylim()) / scale

    assert 0.01 < limits(1)[0] < MEANS[0] * TIMES[-1]
    for scale in 1e-9, 1e9:
        np.testing.assert_allclose(limits(scale), limits(1))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("shift", [1000, 1e6, -1e6])
def test_the_ticks_of_shifted_rewards_are_their_whole_values(shift, log):
    ax = made(1, shift).plot(Figure().add_subplot(), metric="average_reward", log=log)
    ax.figure.draw_without_rendering()
    texts = [label.get_text().replace("\N{MINUS SIGN}", "-") for label in ax.get_yticklabels()]
    np.testing.assert_allclose(read(texts), ax.get_yticks(), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Δ ≤ 1", r"$\Delta$ $\leq$ 1"),
        ("a ≠ ∞", r"a $\neq$ $\infty$"),
        ("T² x₁", r"T\textsuperscript{2} x\textsubscript{1}"),
        ("Erdős, Gauß, é", r"Erd\H{o}s, Gau{\ss}, \'{e}"),
        ("p̂ σ̂", r"\^{p} $\hat{\sigma}$"),
        ("5 \N{MICRO SIGN}s", r"5 $\mu$s"),
        ("中\x00", "{[}U+4E2D]{[}U+0000]"),
        ("--x \N{EN DASH} —", "-{}-x {--} {---}"),
        (r"\input{a}%", r"\textbackslash{}input\{a\}\%"),
    ],
)
def test_latex_by_hand(text, expected):
    assert escape(text) == expected


def test_latex_is_ascii_whatever_the_labels():
    results, label = made(1, 0), "".join(map(chr, range(0x3000)))
    named = dataclasses.replace(
        results, agents={label: results.agents["a0"]}, shown={"title": label}
    )
    text = named.summary().to_latex()
    assert text.isascii()
    assert text.replace("\n", "").isprintable()
    assert len(text.splitlines()) == 8
