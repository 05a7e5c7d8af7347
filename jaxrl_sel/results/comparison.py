"""Paired differences between agents, and how fast each one's regret grows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxrl_sel.results.metrics import METRICS
from jaxrl_sel.results.statistics import Sample, log_slope
from jaxrl_sel.results.tables import ByLabel, format_number, margin, resolutions

_FIT_RATIO = 10  # slopes are fitted over the times from horizon / 10 to the horizon


class Difference(NamedTuple):
    """One agent against the baseline, at the horizon. In pooled results, read world for seed.

    Attributes:
      mean: the agent's mean over the seeds.
      difference: the mean of its value less the baseline's, seed by seed.
      low: the lower end of a confidence interval for the difference.
      high: the upper end.
      better: the number of seeds in which it did better than the baseline. For a diagnostic, it is
        the number in which its value was lower.
      slope: that of ln mean against ln t over the last decade, or NaN unless the means are above 0.
      slope_low: the lower end of a confidence interval for the slope.
      slope_high: the upper end.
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
    metric: str
    notes: Sequence[str]

    def _title(self) -> str:
        return f"{self.title}, paired against {self.baseline}"

    def _cells(self) -> list[list[str]]:
        interval = f"{100 * self.level:g}% CI"
        better = "better in" if self.metric in METRICS else "lower in"
        cells = [["agent", "mean", "difference", interval, better, "log-log slope", interval]]
        margins = [row.high - row.difference for row in self.values()]
        step = min(resolutions((row.mean for row in self.values()), margins))
        for (label, row), half in zip(self.items(), margins, strict=True):
            difference = format_number(row.difference, max(step, half))
            paired = [difference, margin(row.difference, row.high), str(row.better)]
            slope = [format_number(row.slope), margin(row.slope, row.slope_high)]
            paired = ["-"] * 3 if label == self.baseline else paired
            cells.append([label, format_number(row.mean, step), *paired, *slope])
        return cells

    def _notes(self) -> Sequence[str]:
        caution = "Each interval holds on its own, and not all of them together."
        return [*[caution] * (len(self) > 2), *self.notes]


def differences(
    times: np.ndarray, samples: Mapping[str, Sample], baseline: str, level: float, sign: int
) -> dict[str, Difference]:
    """Each agent's `Difference`, from its sample [seeds, N]. `sign` is 1 if higher is better."""
    rows, late = {}, times * _FIT_RATIO >= times[-1]
    for label, sample in samples.items():
        paired = sample.at(-1).minus(samples[baseline].at(-1))
        means = sample.values[:, -1].mean(), paired.values.mean()
        mean, difference, low, high = map(float, (*means, *paired.confidence_interval(level)))
        slope = log_slope(times[late], sample.at(late), level)
        better = int((sign * paired.values > 0).sum())
        rows[label] = Difference(mean, difference, low, high, better, *slope)
    return rows
