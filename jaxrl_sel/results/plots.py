"""Plots of curves over time, and of regret against the size of the world."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, ScalarFormatter

from jaxrl_sel._util.checks import fraction, non_negative, one_of
from jaxrl_sel.results.figures import legend_below, literal, new_axes, set_title
from jaxrl_sel.results.metrics import REGRETS, axis_label
from jaxrl_sel.results.parts import ResultsData
from jaxrl_sel.results.statistics import Sample
from jaxrl_sel.results.styles import line_styles
from jaxrl_sel.results.tables import MAX_COLUMNS

_BANDS = {
    "confidence": (Sample.confidence_interval, ", {:g}% CI"),
    "quantile": (Sample.quantile_interval, ", middle {:g}%"),
}
_NARROW = 0.01  # an axis is narrow if its values differ by less than this fraction of their size


def metric_and_axes(
    first: str | Axes | None, metric: str | None, ax: Axes | None
) -> tuple[str | None, Axes | None]:
    """The metric and the axes of `Results.plot`, whose `first` argument may be either."""
    if isinstance(first, str) and metric is None:
        metric = first
    elif isinstance(first, Axes) and ax is None:
        ax = first
    elif isinstance(first, str | Axes):
        raise TypeError(
            f"plot was given its {'axes' if isinstance(first, Axes) else 'metric'} twice"
        )
    elif first is not None:
        raise TypeError(f"plot takes a metric's name or one Axes, not a {type(first).__name__}")
    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax is a {type(ax).__name__}; it must be one matplotlib Axes")
    return metric, ax


def draw(
    ax: Axes | None,
    results: ResultsData,
    metric: str,
    samples: Mapping[str, Sample],
    band: str,
    level: float,
    *,
    log: bool,
    lower_bound: float | None,
) -> Axes:
    """Draw the mean of each of `samples` [seeds, N], which are of `results`, with its band."""
    one_of("band", band, (*_BANDS, "none"))
    fraction("level", level)
    constant = None if lower_bound is None else _checked_bound(lower_bound, results, metric)
    ax, times, n_rows = ax or new_axes(), results.times, len(results.seeds)
    banded = band in _BANDS and n_rows > 1
    handles, _ = ax.get_legend_handles_labels()
    styles = line_styles(results.agents, len(handles))  # of all agents, so alike for any metric
    alpha = 0.2 if len(samples) < 8 else 0.1
    for label, sample in samples.items():
        handles += ax.plot(times, sample.values.mean(0), label=literal(label), **styles[label])
        if banded:
            ends = _BANDS[band][0](sample, level)
            ax.fill_between(times, *ends, color=styles[label]["color"], alpha=alpha, lw=0)
    if constant is not None:
        # Checkpoints may be too few for a smooth line, and ln 1 = 0 has no place on a log axis.
        t = np.geomspace(np.clip(2, times[0], times[-1]), times[-1], 200)
        text = f"asymptotic lower bound, {constant:.4g}·ln t"
        handles += ax.plot(t, constant * np.log(t), ":", color="black", label=text)

    note = f"mean of {n_rows:,} {results.unit}s" if n_rows > 1 else f"one {results.unit}"
    note += _BANDS[band][1].format(100 * level) if banded else ""
    ax.set(xlabel="Steps", ylabel=f"{literal(axis_label(metric, results.pool))}\n({note})")
    # Regrets near zero would stretch a log axis, so it ends at what the top line adds in a step.
    _style(ax, times[-1] + 1.0, log=log)
    set_title(ax, results.title)
    legend_below(ax, handles)
    return ax


def _checked_bound(constant: float, results: ResultsData, metric: str) -> float:
    """The K of a lower bound K·ln t, if it can be set beside this `metric` of the `results`."""
    if results.pool:
        raise ValueError(
            "lower_bound is for one world, and these results are pooled; plot that world's results"
        )
    if metric not in REGRETS:
        raise ValueError(f"lower_bound is for a regret, not {metric}; plot a regret, or omit it")
    return non_negative("lower_bound", constant)


def draw_growth(
    ax: Axes | None,
    x: np.ndarray,
    rows: Mapping[str, Any],
    x_label: str,
    quantity: str,
    horizon: int,
) -> Axes:
    """Draw each `Growth` against `x` [W]. Flagged points are hollow, and a line joins the rest."""
    ax, handles = ax or new_axes(), list[Any]()
    styles, are_many = line_styles(rows), len(x) > MAX_COLUMNS
    points: dict[str, Any] = {"marker": "o", **({"ls": "", "ms": 3} if are_many else {})}
    for label, row in rows.items():
        style, fitted = styles[label] | points, ~row.flagged
        text = literal(label) + f", slope {row.slope:.2f}" * (not np.isnan(row.slope))
        handles += ax.plot(x[fitted], row.means[fitted], label=text, **style)
        style.update(ls="", mfc="white")
        ax.plot(x[row.flagged], row.means[row.flagged], **style)
        ax.vlines(
            x, row.low, row.high, color=style["color"], zorder=1, lw=0.3 if are_many else None
        )
    if any(row.flagged.any() for row in rows.values()):
        handles += ax.plot([], [], "o", color="grey", mfc="white", label="near uniform, not fitted")
    ax.set(xlabel=literal(x_label), ylabel=quantity)
    _style(ax, horizon + 1.0, log=True)
    ax.margins(x=0.05)
    if ax.get_xscale() == "log":
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
        ax.xaxis.set_minor_formatter("")
    legend_below(ax, handles)
    return ax


def _style(ax: Axes, max_ratio: float, *, log: bool) -> None:
    """Set the scales and ticks. A logarithmic y axis covers a factor of at most `max_ratio`."""
    if log and ax.dataLim.x0 > 0:
        ax.set_xscale("log")
    if log and not _is_narrow(*ax.dataLim.intervaly):
        _set_log_y(ax, max_ratio)
    for axis in (ax.xaxis, ax.yaxis):
        low, high = axis.get_data_interval()
        if axis.get_scale() != "linear":
            continue
        if _is_narrow(low, high):  # as with shifted rewards, where an offset would hide the digits
            formatter = ScalarFormatter(useOffset=False)
            formatter.set_powerlimits((-5, 12))
            axis.set_major_formatter(formatter)
        elif max(-low, high) >= 10_000:
            axis.set_major_formatter(EngFormatter(sep=""))
    ax.margins(x=0)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.5)


def _is_narrow(low: float, high: float) -> bool:
    return high - low < _NARROW * max(-low, high)


def _set_log_y(ax: Axes, max_ratio: float) -> None:
    """Make the y axis logarithmic, but linear around 0 if a line would otherwise be lost."""
    lines = [y[np.isfinite(y)] for y in (np.asarray(k.get_ydata(False)) for k in ax.lines)]
    sizes = abs(np.concatenate(lines))
    if not sizes.any():
        return
    floor, smallest = abs(ax.dataLim.intervaly).max() / max_ratio, sizes[sizes > 0].min()
    if all(y.min() > 0 and y[-1] >= floor for y in lines if len(y)):
        ax.set_yscale("log")
        ax.set_ylim(bottom=max(floor, ax.get_ylim()[0]), auto=None)
    elif sizes.max() >= 10 * smallest:  # or else the axis might have no tick
        power = max(np.ceil(np.log10(floor)), np.floor(np.log10(smallest)))
        ax.set_yscale("symlog", linthresh=10**power)
        ax.autoscale_view()
    else:
        ax.set_yscale("linear")
