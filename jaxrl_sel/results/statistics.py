"""Statistics over seeds."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtrit

_UNLIKELY = 1e-3  # the p-value below which the seeds are taken to have an effect in all worlds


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


def quantile_interval(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The range of the middle `level` of `values` [seeds, ...]."""
    low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], 0)
    return low, high


def log_slope(x: np.ndarray, values: np.ndarray, level: float) -> tuple[float, float, float]:
    """The least-squares slope of ln mean against ln `x` [N], for `values` [seeds, N].

    It returns the slope and the ends of its confidence interval. The same seeds give every point,
    so the points are correlated. The interval allows for that by the delta method: it is Student's
    interval for each seed's first-order effect on the slope.
    """
    means = values.mean(0)
    if len(np.unique(x)) < 2 or min(x.min(), means.min()) <= 0:
        return np.nan, np.nan, np.nan
    centred = np.log(x) - np.log(x).mean()
    weights = centred / (centred @ centred)
    slope = weights @ np.log(means)
    low, high = confidence_interval(values / means @ weights, level)
    return float(slope), float(slope - (high - low) / 2), float(slope + (high - low) / 2)


def understatement(values: np.ndarray) -> float:
    """The factor by which an interval over the worlds' means is too narrow, as they share seeds.

    In a two-way analysis of variance of `values` [W worlds, n seeds], the variance of their mean is
    (MS_worlds + MS_seeds - MS_residual) / (W n), and such an interval has only the first term. The
    factor is 1 unless an F test finds that the seeds have an effect.
    """
    n_worlds, n_seeds = values.shape
    if min(n_worlds, n_seeds) < 2 or not np.isfinite(values).all():
        return 1.0
    within = values - values.mean(1, keepdims=True)
    freedom = (n_worlds - 1) * (n_seeds - 1)
    of_worlds = n_seeds * values.mean(1).var(ddof=1)
    of_seeds = n_worlds * within.mean(0).var(ddof=1)
    residual = np.square(within - within.mean(0)).sum() / freedom
    with np.errstate(all="ignore"):  # any of the three may be 0
        if not fdtrc(n_seeds - 1, freedom, of_seeds / residual) < _UNLIKELY:
            return 1.0
        return float(np.sqrt(1 + (of_seeds - residual) / of_worlds))


def summarise(
    values: np.ndarray,
    seeds: np.ndarray,
    still_losing: np.ndarray | None,
    seconds: float,
    level: float,
    *,
    higher_is_better: bool,
) -> Row:
    """The row for final `values` [seeds]. `still_losing` [seeds] are verdicts, if there are any."""
    low, high = confidence_interval(values, level)
    worst = values.argmin() if higher_is_better else values.argmax()
    figures = (values.mean(), low, high, np.median(values), values[worst])
    mean, low, high, median, value = (figure.item() for figure in figures)
    losing = None if still_losing is None else int(still_losing.sum())
    return Row(mean, low, high, median, value, int(seeds[worst]), losing, seconds)
