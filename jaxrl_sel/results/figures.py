"""Figures that save with TrueType fonts, and text and legends that fit in them."""

import math
import os
import re
import textwrap
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import figure as base
from matplotlib import rc_context, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path
from matplotlib.transforms import ScaledTranslation

PANEL = (5.4, 3.9)  # inches
_COLUMNS = 3
_CHARACTER = 0.55  # the usual width of a character, as a fraction of the font's size
_MAX_ROWS = 6  # a legend with more gives the start that its labels share only once, as its title
_FONT = "small"
_BESIDE_LABEL = 4.0  # the width of an entry's line and gaps, in units of the font's size
_LEAST_HEIGHT = 0.35  # the fraction of their height that axes keep, however large the legend
_LEGEND: dict[str, Any] = {
    "fontsize": _FONT,
    "title_fontsize": _FONT,
    "frameon": False,
    "borderaxespad": 0.3,
    "columnspacing": 1.2,
}
_BELOW = "legend-below"  # the id that marks this module's legends


class Figure(base.Figure):
    """A figure whose PDF and PostScript files embed TrueType fonts, as many publishers require.

    Attributes:
      legend_inches: the height that has been added to the figure for its legends.
    """

    legend_inches = 0.0

    def savefig(self, fname: Any, **options: Any) -> None:
        # `PdfPages` embeds its fonts later, and its pages must be drawn for the same type of font.
        is_page = hasattr(fname, "get_pagecount")
        with rc_context({} if is_page else {"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(fname, **options)

    def make_room(self, inches: float) -> None:
        """Grow so that legends of this height in all take nothing from the axes."""
        self.set_figheight(self.get_figheight() + inches - self.legend_inches)
        self.legend_inches = inches


def panels(count: int) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, which needs no display."""
    columns, rows = min(count, _COLUMNS), -(-count // _COLUMNS)
    figure = Figure((PANEL[0] * columns, PANEL[1] * rows), dpi=200, layout="constrained")
    # The axes start about as wide as the layout will make them, since legends are fitted to them.
    figure.subplotpars.update(left=0.15 / columns, right=1, wspace=0.18)
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def new_axes(inches: tuple[float, float] = PANEL) -> Axes:
    """Axes in a new pyplot figure, so that notebooks and `pyplot.show` display it."""
    from matplotlib import pyplot  # only here, since it picks a display back end

    figure = pyplot.figure(figsize=inches, layout="constrained", FigureClass=Figure)
    figure.subplotpars.update(left=0.15, right=1)
    return figure.add_subplot()


def literal(text: str) -> str:
    """`text`, escaped so that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def set_title(ax: Axes, title: str) -> None:
    """Give `ax` a user's text as its title, on as many lines as it needs."""
    ax.set_title(wrapped(literal(title), _width(ax), rcParams["axes.titlesize"]))


def wrapped(text: str, inches: float, size: str | float) -> str:
    """`text`, broken into lines of about `inches` in a font of this `size`. Formulas stay whole."""
    if re.search(r"(?<!\\)\$", text):
        return text
    length = max(12, int(72 * inches / (_CHARACTER * _points(size))))
    return "\n".join(textwrap.fill(line, length) for line in text.split("\n"))


def legend_below(ax: Axes, handles: Sequence[Artist]) -> None:
    """Put a legend under `ax`, where it can cover no curve, and make room for it."""
    figure, old = ax.get_figure(root=True), ax.get_legend()
    assert figure is not None
    old_height = _height(old) if old and old.get_gid() == _BELOW else 0
    # The legend hangs under the ticks and the label of the x axis, whose sizes are in points.
    drop = (_points(rcParams["xtick.labelsize"]) + _points(rcParams["axes.labelsize"]) + 14) / 72
    anchor = ax.transAxes + ScaledTranslation(0, -drop, figure.dpi_scale_trans)
    place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": anchor}
    legend = _fitted(ax, handles, _width(ax), place)
    legend.set_gid(_BELOW)
    if isinstance(figure, Figure):
        rows = grid.nrows if (grid := ax.get_gridspec()) else 1
        figure.make_room(max(figure.legend_inches, rows * _height(legend)))
    elif not isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine | TightLayoutEngine):
        _shorten(ax, _height(legend) - old_height)


def share_legend(figure: Figure, axes: Sequence[Axes]) -> None:
    """Replace the panels' legends by one under the figure, if they all have the same entries."""
    entries = {
        tuple((line.get_label(), line.get_color(), line.get_linestyle()) for line in ax.lines)
        for ax in axes
    }
    if len(axes) > 1 and len(entries) == 1:
        for legend in filter(None, (ax.get_legend() for ax in axes)):
            legend.remove()
        width, place = 0.95 * figure.get_figwidth(), {"loc": "outside lower center"}
        figure.make_room(_height(_fitted(figure, list(axes[0].lines), width, place)))


def _fitted(
    parent: Axes | Figure, handles: Sequence[Artist], inches: float, place: dict[str, Any]
) -> Legend:
    """A legend with as few rows as fit in a width of `inches`."""
    labels, title = [str(handle.get_label()) for handle in handles], None
    texts, ncols = _in_columns(labels, inches)
    start = re.match(r"([^$]+), (?=\w+=)", os.path.commonprefix(labels))  # noqa: RUF071
    if start and len(labels) > _MAX_ROWS * ncols:
        title = wrapped(start[1], inches, _FONT)
        texts, ncols = _in_columns([label[start.end() :] for label in labels], inches)
    return parent.legend(handles, texts, title=title, ncols=ncols, **place, **_LEGEND)


def _in_columns(labels: Sequence[str], inches: float) -> tuple[list[str], int]:
    """`labels` wrapped for a legend of this width, and the number of columns to set them in."""
    font, texts = FontProperties(size=_FONT), [wrapped(x, inches - 0.5, _FONT) for x in labels]
    measure = partial(text_to_path.get_text_width_height_descent, prop=font, ismath=False)
    beside = _BESIDE_LABEL * _points(_FONT)
    points = np.array([max(measure(x)[0] for x in text.split("\n")) + beside for text in texts])
    for rows in range(1, len(texts)):
        columns = np.array_split(points, math.ceil(len(texts) / rows))
        if sum(map(max, columns)) <= 72 * inches:
            return texts, len(columns)
    return texts, 1


def _shorten(ax: Axes, inches: float) -> None:
    """Raise the bottom of axes that no layout engine will move."""
    (left, bottom, width, height), in_layout = ax.get_position(True).bounds, ax.get_in_layout()
    cut = min(inches * ax.figure.dpi / ax.figure.bbox.height, (1 - _LEAST_HEIGHT) * height)
    ax.set_position((left, bottom + cut, width, height - cut))
    ax.set_in_layout(in_layout)


def _width(ax: Axes) -> float:
    return ax.bbox.width / ax.figure.dpi


def _height(legend: Legend) -> float:
    return legend.get_window_extent().height / legend.figure.dpi


def _points(size: str | float) -> float:
    return FontProperties(size=size).get_size_in_points()
