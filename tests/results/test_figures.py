import dataclasses
import io

import numpy as np
import pytest
from matplotlib import pyplot, rcParams
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import jaxrl_sel as js
from jaxrl_sel.results.styles import COLOURS, line_styles
from tests.results.arrays import results_of

SIXTEEN = results_of({f"UCRL2 (Laplace), delta={2.0**-i:.3g}": [i + 1, i + 2] for i in range(16)})
LONG = results_of({"a very long label, " * 8 + str(i): [1, 2] for i in range(2)})


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "draw",
    [
        lambda: SIXTEEN.plot().figure,
        lambda: SIXTEEN.plot(Figure().add_subplot()).figure,
        lambda: js.Study({"x": SIXTEEN, "y": SIXTEEN}).plot(),
        lambda: js.Study({"x": SIXTEEN, "y": LONG}).plot(),
    ],
    ids=["new", "own axes", "shared", "long"],
)
def test_a_legend_is_within_the_figure_and_clear_of_the_axes(draw):
    figure = draw()
    figure.draw_without_rendering()
    legends = figure.legends or [ax.get_legend() for ax in figure.axes]
    assert len(legends[0].get_texts()) == 16
    for box in (legend.get_window_extent() for legend in legends):
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
        for ax in figure.axes:
            assert not box.overlaps(ax.bbox)
            assert not box.overlaps(ax.xaxis.label.get_window_extent())
            assert ax.bbox.height > 2 * figure.dpi


def test_larger_settings_are_darker_and_no_two_curves_look_alike():
    values = [0.5, 1e-05, 10, 2, -1]
    for names in ["a"], ["a", "b"]:
        styles = line_styles(["uniform", *(f"{k}, x={x}" for k in names for x in values)])
        for name in names:
            colours = [to_rgb(styles[f"{name}, x={x}"]["color"]) for x in sorted(values)]
            assert (np.diff(np.dot(colours, [0.21, 0.72, 0.07])) < 0).all()
    for size in 2, 4, 5:
        grid = line_styles(f"a, x={x}, y={y}" for x in range(size) for y in range(size))
        assert len({tuple(style.values()) for style in grid.values()}) == size**2
    plain = line_styles(["UCRL2", "UCRL3", "UCRL4"])
    assert [style["color"] for style in plain.values()] == list(COLOURS[:3])


@pytest.mark.parametrize("finals", [(100, 0), (100, -5), (100, 1e-13), (-3, -100), (0, 0)])
def test_a_log_plot_shows_regret_of_zero_or_less(finals):
    ax = results_of({str(i): [x, x] for i, x in enumerate(finals)}).plot(log=True)
    assert ax.get_xscale() == "log"
    low, high = ax.get_ylim()
    assert all(low < y < high for line in ax.lines for y in line.get_ydata())
    assert ax.get_yscale() == ("symlog" if any(finals) else "linear")


@pytest.mark.parametrize(
    "draw", [LONG.plot, lambda: js.pictures.policy(js.envs.grid_world("S.#\n..G"))]
)
def test_a_pdf_has_truetype_fonts_and_no_setting_changes(draw):
    draw().figure.savefig(file := io.BytesIO(), format="pdf")
    assert b"/FontFile2" in file.getvalue()
    assert b"/Type3" not in file.getvalue()
    assert rcParams["pdf.fonttype"] == 3


@pytest.mark.parametrize("log", [False, True])
def test_the_lower_bound_is_a_line_in_the_legend(log):
    results = dataclasses.replace(results_of({"a": [50, 60]}), times=np.array([1, 100, 1000]))
    ax = results.plot(log=log, lower_bound=25.0)
    t, y = ax.lines[-1].get_data()
    np.testing.assert_allclose(y, 25 * np.log(t))
    assert (t[0], t[-1], ax.get_yscale()) == (2, 1000, "log" if log else "linear")
    assert ax.get_ylim()[1] > y[-1]
    assert ax.get_legend().texts[-1].get_text() == "asymptotic lower bound, 25·ln t"


def test_the_lower_bound_is_refused_where_it_means_nothing():
    study = js.Study({"x": LONG, "y": LONG})
    for results, metric, constant, message in [
        (LONG, "reward", 1, "for a regret, not reward"),
        (LONG, None, -1, "at least 0"),
        (LONG, None, js.lower_bound, "must be a number"),
        (study.pooled(), None, 1, "for one world"),
        (study.pooled(next(iter(LONG.agents))), None, 1, "for one world"),
    ]:
        with pytest.raises(ValueError, match=message):
            results.plot(metric, lower_bound=constant)
    assert not pyplot.get_fignums()
