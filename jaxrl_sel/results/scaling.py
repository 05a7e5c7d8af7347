"""How regret grows with a world's size, diameter or bias span."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from jaxrl_sel._util.checks import fraction, one_of
from jaxrl_sel.results.metrics import METRICS, REGRETS
from jaxrl_sel.results.results import Results
from jaxrl_sel.results.statistics import Sample, confidence_interval, log_slope
from jaxrl_sel.results.tables import MAX_COLUMNS, ByLabel, format_number, margin, resolutions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AXES = {"n_states": "States", "diameter": "Diameter", "span": "Bias span"}


class Growth(NamedTuple):
    """One agent's regret at the horizon, in each of W worlds.

    Attributes:
      means: the mean over the seeds.
      low: the lower ends of the confidence intervals for the means.
      high: the upper ends.
      flagged: whether the regret is near the uniform agent's, and so is left out of the fit.
      slope: that of ln mean against ln x, for the worlds' quantity x. NaN with under two points.
      slope_low: the lower end of its interval, which covers the seeds' noise but not a poor fit.
      slope_high: the upper end.
    """

    means: Float[np.ndarray, " W"]
    low: Float[np.ndarray, " W"]
    high: Float[np.ndarray, " W"]
    flagged: Bool[np.ndarray, " W"]
    slope: float
    slope_low: float
    slope_high: float


@dataclass(frozen=True, eq=False, repr=False)
class Scaling(ByLabel[Growth]):
    """A `Growth` for each label, over `worlds` whose quantity named `by` has the values `x`."""

    worlds: Sequence[str]
    by: str
    x: Float[np.ndarray, " W"]
    metric: str
    horizon: int
    near: float

    def _title(self) -> str:
        return f"{self.metric} after {self.horizon:,} steps, against {self.by}"

    def _cells(self) -> list[list[str]]:
        slopes = [[format_number(r.slope), margin(r.slope, r.slope_high)] for r in self.values()]
        if len(self.x) > MAX_COLUMNS:
            return [["agent", "worlds fitted", "log-log slope", "CI"]] + [
                [label, f"{(~row.flagged).sum():,} of {len(self.x):,}", *slope]
                for (label, row), slope in zip(self.items(), slopes, strict=True)
            ]
        xs = map(format_number, self.x, resolutions(self.x, self.x))
        cells = [["agent", *xs, "log-log slope", "CI"]]
        columns = np.transpose([(row.means, row.high - row.means) for row in self.values()])
        steps = np.transpose([resolutions(*column) for column in columns])
        for (label, row), row_steps, slope in zip(self.items(), steps, slopes, strict=True):
            texts = map(format_number, row.means, row_steps)
            means = (text + "*" * int(flag) for text, flag in zip(texts, row.flagged, strict=True))
            cells.append([label, *means, *slope])
        return cells

    def _notes(self) -> Sequence[str]:
        subject = "The others have at least" if len(self.x) > MAX_COLUMNS else "* at least"
        note = f"{subject} {self.near:.0%} of the uniform agent's regret, so left out of the fit"
        return [note] * any(row.flagged.any() for row in self.values())

    def _values(self) -> Iterable[Sequence[Any]]:
        yield "agent", "world", self.by, "mean", *Growth._fields[1:]
        for label, row in self.items():
            columns = (column.tolist() for column in (self.x, *row[:4]))
            yield from (
                (label, *point, *row[4:]) for point in zip(self.worlds, *columns, strict=True)
            )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the regrets on log-log axes. Flagged points are hollow.

        Args:
          ax: the axes to draw on. By default those of a new figure.

        Returns:
          The axes.
        """
        from jaxrl_sel.results.plots import draw_growth  # matplotlib takes a while to import

        quantity = f"{METRICS[self.metric]} after {self.horizon:,} steps"
        return draw_growth(
            ax, self.x, self.rows, AXES.get(self.by, self.by), quantity, self.horizon
        )


def scaling(
    worlds: Mapping[str, Results], by: str, metric: str, near: float, level: float
) -> Scaling:
    """See `Study.scaling`."""
    one_of("metric", metric, REGRETS)
    for name, results in worlds.items():
        results.metric(metric)
        numeric = [key for key, value in results.world.items() if isinstance(value, int | float)]
        one_of("figure of a world", by, {*numeric, *AXES})
        if results.world.get("uniform_gain") is None or results.world.get(by) is None:
            raise ValueError(
                f"{name} has no {by} or no uniform gain: its state is hidden, it does not "
                "communicate, or it is large and was run without measure=True"
            )
    names = sorted(worlds, key=lambda name: worlds[name].world[by])
    parts = [worlds[name] for name in names]
    if len({(part.times[-1], part.seeds.tobytes()) for part in parts}) > 1:
        raise ValueError("regret can be set against a world's size only at one horizon and seeds")
    horizon, x = int(parts[0].times[-1]), np.array([part.world[by] for part in parts], float)
    uniform = horizon * np.array([p.world["gain"] - p.world["uniform_gain"] for p in parts])
    rows = {}
    for label in (label for label in parts[0].agents if all(label in p.agents for p in parts)):
        finals = np.stack([part.curves(metric)[label][:, -1] for part in parts], 1)
        flagged = finals.mean(0) >= fraction("near", near) * uniform
        slope = log_slope(x[~flagged], Sample(finals[:, ~flagged]), fraction("level", level))
        rows[label] = Growth(finals.mean(0), *confidence_interval(finals, level), flagged, *slope)
    if not rows:
        raise ValueError("no agent has the same label in all the worlds")
    return Scaling(rows, names, by, x, metric, horizon, near)
