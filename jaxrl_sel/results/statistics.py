"""Statistics over seeds, or over worlds and the seeds that they share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit


class Row(NamedTuple):
    """One agent's statistics of a metric at the horizon.

    In pooled results, the statistics are over worlds, and the counts are of worlds.

    Attributes:
      mean: the mean over the seeds.
      low: the lower end of a confidence interval for the mean, or NaN with one seed.
      high: the upper end.
      median: the median over the seeds.
      worst: the lowest reward of any seed, or the highest value of any other metric.
      worst_seed: that seed, or in pooled results that world's position.
      still_losing: the number of seeds whose gap regret per step, over the last half, is steady and
        no longer falling. None if g* is unknown, or the run is too short to tell.
      seconds: the time spent running, summed over the cores.
      covered: the number of seeds whose true MDP never left the confidence set, if it was recorded.
      winner: for a selector, the model that led at the horizon in the most seeds.
      wins: the number of those seeds.
    """

    mean: float
    low: float
    high: float
    median: float
    worst: float
    worst_seed: int
    still_losing: int | None
    seconds: float
    covered: int | None = None
    winner: str | None = None
    wins: int | None = None


def confidence_interval(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Student's t interval for the mean of `values` [seeds, ...]."""
    n, mean = len(values), values.mean(0)
    half = stdtrit(n - 1, (1 + level) / 2) * values.std(0, ddof=1) / n**0.5 if n > 1 else np.nan
    return mean - half, mean + half


class Sample(NamedTuple):
    """The values of one quantity, with a row for each seed, or for each world if they are pooled.

    Attributes:
      values: [rows, ...] each seed's value, or each world's mean over its seeds.
      deviations: [runs, ...] each run's value less its world's mean, world after world. None unless
        the rows are worlds.
      seeds: each world's seeds, in the order of its runs.
    """

    values: np.ndarray
    deviations: np.ndarray | None = None
    seeds: Sequence[Sequence[int]] = ()

    def map(self, linear: Callable[[np.ndarray], np.ndarray]) -> "Sample":
        """The sample of a `linear` function, which acts on each row of an array."""
        deviations = None if self.deviations is None else linear(self.deviations)
        return Sample(linear(self.values), deviations, self.seeds)

    def at(self, columns: int | np.ndarray) -> "Sample":
        """The sample at some of the checkpoints."""
        return self.map(lambda rows: rows[:, columns])

    def minus(self, other: "Sample") -> "Sample":
        """The paired differences from `other`, which is of the same runs."""
        if self.deviations is None or other.deviations is None:
            return Sample(self.values - other.values)
        return Sample(self.values - other.values, self.deviations - other.deviations, self.seeds)

    def confidence_interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """An interval for the mean: Student's over the rows, widened for any seeds they share.

        The two margins add in squares, each with the quantile for its own degrees of freedom.
        """
        low, high = confidence_interval(self.values, level)
        counts = [len(seeds) for seeds in self.seeds if len(seeds) > 1]
        if self.deviations is None or len(counts) < 2:
            return low, high
        variance = np.maximum(_seed_variance(self.deviations, self.seeds), 0)
        of_seeds = stdtrit(min(counts) - 1, (1 + level) / 2) * np.sqrt(variance)
        mean, half = self.values.mean(0), np.hypot((high - low) / 2, of_seeds)
        return mean - half, mean + half

    def quantile_interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The range of the middle `level` of the rows."""
        low, high = np.quantile(self.values, [(1 - level) / 2, (1 + level) / 2], 0)
        return low, high


def _seed_variance(deviations: np.ndarray, seeds: Sequence[Sequence[int]]) -> np.ndarray:
    """The part of the variance of a mean over worlds that the spread of the worlds does not show.

    It is the mean covariance between two worlds' means, from the seeds that both have. If W worlds
    have the same n seeds, it is (MS_seeds - MS_residual) / (W n) in a two-way analysis of variance.
    """
    counts = np.array([len(of_world) for of_world in seeds])
    scaled = (deviations.T / np.sqrt(np.maximum(counts * (counts - 1), 1)).repeat(counts)).T
    distinct, index = np.unique(np.concatenate(seeds), return_inverse=True)
    by_seed = np.zeros((len(distinct), *scaled.shape[1:]))
    np.add.at(by_seed, index, scaled)
    products = np.square(by_seed).sum(0) - np.square(scaled).sum(0)  # of two different worlds
    return products / (len(seeds) * (len(seeds) - 1))


def log_slope(x: np.ndarray, sample: Sample, level: float) -> tuple[float, float, float]:
    """The least-squares slope of ln mean against ln `x` [N], for a `sample` [rows, N].

    It returns the slope and the ends of its confidence interval. The same seeds give every point,
    so the points are correlated. The interval allows for that by the delta method: it is the
    interval for each row's first-order effect on the slope.
    """
    means = sample.values.mean(0)
    if len(np.unique(x)) < 2 or min(x.min(), means.min()) <= 0:
        return np.nan, np.nan, np.nan
    centred = np.log(x) - np.log(x).mean()
    weights = centred / (centred @ centred)
    slope = weights @ np.log(means)
    low, high = sample.map(lambda rows: rows / means @ weights).confidence_interval(level)
    return float(slope), float(slope - (high - low) / 2), float(slope + (high - low) / 2)


def summarise(
    finals: Sample,
    seeds: np.ndarray,
    still_losing: np.ndarray | None,
    seconds: float,
    level: float,
    *,
    higher_is_better: bool,
) -> Row:
    """The row for `finals` [seeds]. `still_losing` [seeds] are verdicts, if there are any."""
    values, (low, high) = finals.values, finals.confidence_interval(level)
    worst = values.argmin() if higher_is_better else values.argmax()
    figures = (values.mean(), low, high, np.median(values), values[worst])
    mean, low, high, median, value = (figure.item() for figure in figures)
    losing = None if still_losing is None else int(still_losing.sum())
    return Row(mean, low, high, median, value, int(seeds[worst]), losing, seconds)
