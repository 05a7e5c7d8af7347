"""Paired differences between agents, and how fast each one's regret grows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxrl_sel.results.statistics import confidence_interval, log_slope
from jaxrl_sel.results.tables import ByLabel, figure, margin, resolutions

_FITTED = 10  # slopes are fitted to the times from the horizon over this


class Difference(NamedTuple):
    """One agent beside the baseline, at the horizon.

    Attributes:
      mean: its own.
      difference: the mean of its figure less the baseline's, seed by seed.
      low: the lower end of a confidence interval for that.
      high: its upper end.
      better: in how many seeds it did better than the baseline.
      slope: of ln mean against ln t, over the last decade. NaN if a mean there is not positive.
      slope_low: the lower end of a confidence interval for that.
      slope_high: its upper end.
    """

    mean: float
    difference: float
    low: float
    high: float
    better: int
    slope: float
    slope_low: float
    slope_high: float


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(ByLabel[Difference]):
    """A `Difference` for each label. It prints as a table."""

    title: str
    baseline: str
    level: float

    def _title(self) -> str:
        return f"{self.title}, paired against {self.baseline}"

    def _cells(self) -> list[list[str]]:
        interval = f"{100 * self.level:g}% CI"
        cells = [["agent", "mean", "difference", interval, "better in", "log-log slope", interval]]
        margins = [row.high - row.difference for row in self.values()]
        step = min(resolutions((row.mean for row in self.values()), margins))
        for (label, row), half in zip(self.items(), margins, strict=True):
            difference = figure(row.difference, max(step, half))
            paired = [difference, margin(row.difference, row.high), str(row.better)]
            slope = [figure(row.slope), margin(row.slope, row.slope_high)]
            cells.append(
                [
                    label,
                    figure(row.mean, step),
                    *(["-"] * 3 if label == self.baseline else paired),
                    *slope,
                ]
            )
        return cells

    def _notes(self) -> Sequence[str]:
        return ["Each interval holds on its own, and not all of them together."] * (len(self) > 2)


def differences(
    times: np.ndarray, curves: Mapping[str, np.ndarray], baseline: str, level: float, sign: int
) -> dict[str, Difference]:
    """From `curves` [seeds, N] at `times` [N], where more is better if `sign` is 1."""
    rows, late = {}, times * _FITTED >= times[-1]
    for label, values in curves.items():
        paired = values[:, -1] - curves[baseline][:, -1]
        figures = values[:, -1].mean(), paired.mean(), *confidence_interval(paired, level)
        mean, difference, low, high = map(float, figures)
        slope = log_slope(times[late], values[:, late], level)
        rows[label] = Difference(
            mean, difference, low, high, int((sign * paired > 0).sum()), *slope
        )
    return rows
