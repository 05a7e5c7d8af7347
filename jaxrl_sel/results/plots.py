"""Regret plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, ScalarFormatter

from jaxrl_sel._util.checks import fraction, one_of
from jaxrl_sel.results.statistics import confidence_interval, quantile_interval

# Okabe and Ito's colour-blind safe palette, less its yellow. Dashes tell lines apart in grey too.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", ":")
_BANDS = {
    "confidence": (confidence_interval, ", {:g}% CI"),
    "quantile": (quantile_interval, ", middle {:g}%"),
}
_LEGEND: dict[str, Any] = {"fontsize": "small", "edgecolor": "none", "framealpha": 0.7}
_PANEL = (5.4, 3.9)  # inches
_COLUMNS = 3
_NARROW = 0.01  # an axis is narrow if its values differ by less than this fraction of their size


def panels(count: int, width: float = _PANEL[0]) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `width` inches wide, which needs no display."""
    columns, rows = min(count, _COLUMNS), -(-count // _COLUMNS)
    figure = Figure((width * columns, _PANEL[1] * rows), dpi=200, layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def new_axes(inches: tuple[float, float]) -> Axes:
    """Axes in a new pyplot figure, so that notebooks and `pyplot.show` display it."""
    from matplotlib import pyplot  # only here, since it picks a display back end

    return pyplot.subplots(figsize=inches, layout="constrained")[1]


def draw(
    ax: Axes | None,
    times: np.ndarray,
    curves: Mapping[str, np.ndarray],
    title: str,
    quantity: str,
    band: str,
    level: float,
    *,
    log: bool,
) -> Axes:
    """Draw the mean of each of `curves` [seeds, N] against `times` [N], with its band."""
    one_of("band", band, (*_BANDS, "none"))
    fraction("level", level)
    ax = ax or new_axes(_PANEL)
    n_seeds = len(next(iter(curves.values())))
    banded = band in _BANDS and n_seeds > 1
    handles, _ = ax.get_legend_handles_labels()
    for label, values in curves.items():
        colour, dashes = _line_style(len(handles))
        handles += ax.plot(times, values.mean(0), color=colour, ls=dashes, label=literal(label))
        if banded:
            ax.fill_between(times, *_BANDS[band][0](values, level), color=colour, alpha=0.2, lw=0)

    note = f"mean of {n_seeds:,} seeds" if n_seeds > 1 else "one seed"
    note += _BANDS[band][1].format(100 * level) if banded else ""
    ax.legend(handles=handles, **_LEGEND)
    ax.set(title=literal(title), xlabel="Steps", ylabel=f"{quantity}\n({note})")
    _style(ax, log=log)
    if ax.get_yscale() == "log":
        # Regrets near zero would stretch the axis, so it ends at what the top line adds in a step.
        ax.set_ylim(bottom=max(ax.dataLim.y1 / (times[-1] + 1), ax.get_ylim()[0]))
    return ax


def draw_growth(
    ax: Axes | None, x: np.ndarray, rows: Mapping[str, Any], x_label: str, quantity: str
) -> Axes:
    """Draw each `Growth` against `x` [W]. Flagged points are hollow, and a line joins the rest."""
    ax, handles = ax or new_axes(_PANEL), list[Any]()
    for label, row in rows.items():
        (colour, dashes), fitted = _line_style(len(handles)), ~row.flagged
        text = literal(label) + f", slope {row.slope:.2f}" * (not np.isnan(row.slope))
        handles += ax.plot(x[fitted], row.means[fitted], "o", color=colour, ls=dashes, label=text)
        ax.plot(x[row.flagged], row.means[row.flagged], "o", color=colour, mfc="white")
        ax.vlines(x, row.low, row.high, color=colour, zorder=1)
    if any(row.flagged.any() for row in rows.values()):
        handles += ax.plot([], [], "o", color="grey", mfc="white", label="near uniform, not fitted")
    ax.legend(handles=handles, **_LEGEND)
    ax.set(xlabel=literal(x_label), ylabel=quantity)
    _style(ax, log=True)
    ax.margins(x=0.05)
    ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    ax.xaxis.set_minor_formatter("")
    return ax


def _line_style(number: int) -> tuple[str, str]:
    return COLOURS[number % len(COLOURS)], _DASHES[number % len(_DASHES)]


def _style(ax: Axes, *, log: bool) -> None:
    for axis, set_scale in (ax.xaxis, ax.set_xscale), (ax.yaxis, ax.set_yscale):
        low, high = axis.get_data_interval()
        size = max(-low, high)
        narrow = high - low < _NARROW * size
        if log and high > 0 and not (narrow and axis is ax.yaxis):
            set_scale("log")
        elif narrow:  # as with shifted rewards, where an offset or a prefix would hide the digits
            formatter = ScalarFormatter(useOffset=False)
            formatter.set_powerlimits((-5, 12))
            axis.set_major_formatter(formatter)
        elif size >= 10_000:
            axis.set_major_formatter(EngFormatter(sep=""))
    ax.margins(x=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)


def literal(text: str) -> str:
    """`text`, escaped so that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")
