import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxrl_sel as js
from tests.results.arrays import agent_of, results_of

RESULTS = results_of(
    {
        "none": [5, 6, 7],
        "a": agent_of([1, 2, 3], episodes=np.uint8([4, 9, 5]), covered=[True, False, True]),
        "b": agent_of([1, 2, 3], episodes=np.uint8([5, 7, 9]), covered=[True] * 3, w=np.eye(3)),
    }
)


def axes():
    return Figure().add_subplot()


def test_a_diagnostic_is_a_metric_of_the_agents_that_have_it():
    summary, comparison = RESULTS.summary("episodes"), RESULTS.compare("episodes")
    assert (list(summary), summary["a"].mean, summary["a"].worst) == (["a", "b"], 6, 9)
    assert (comparison.baseline, comparison["b"].difference, comparison["b"].better) == ("a", 1, 1)
    assert "highest (seed)" in str(summary)
    assert "lower in" in str(comparison)
    assert RESULTS.compare("b", "covered")["a"].difference == pytest.approx(-1 / 3)
    for table in summary, comparison, RESULTS.table("episodes"):
        assert "episodes is not recorded by none" in str(table)
    study = js.Study({"x": RESULTS, "y": RESULTS})
    assert "episodes at each world's horizon" in str(study.by_world("episodes"))
    assert study.plot("episodes").axes[1].lines[1].get_ydata()[-1] == 7


def test_plot_takes_the_metric_or_the_axes_first():
    drawn = [
        RESULTS.plot("episodes", axes()),
        RESULTS.plot("episodes", ax=axes()),
        RESULTS.plot(axes(), metric="episodes"),
        RESULTS.plot(ax=axes(), metric="episodes"),
    ]
    colours = [line.get_color() for line in RESULTS.plot(axes()).lines]
    for ax in drawn:
        assert ax.get_ylabel().startswith("Episodes")
        assert [line.get_ydata()[-1] for line in ax.lines] == [6, 7]
        assert [line.get_color() for line in ax.lines] == colours[1:]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RESULTS.table("sweeps"), "no agent here recorded it; choose from .*episodes"),
        (lambda: RESULTS.summary("w"), r"w of b has shape \(3,\) at each checkpoint"),
        (lambda: RESULTS.compare("none", "episodes"), "none does not record episodes"),
        (lambda: RESULTS.plot("episodes", metric="regret"), "its metric twice"),
        (lambda: RESULTS.plot(axes(), ax=axes()), "its axes twice"),
        (lambda: RESULTS.plot(Figure()), "one Axes, not a Figure"),
    ],
)
def test_a_bad_metric_is_refused_with_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
