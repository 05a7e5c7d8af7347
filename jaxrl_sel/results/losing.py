"""Tells a seed that is stuck from one that is still learning, by its gap regret alone.

Only ratios of the seed's own late losses are used. So the verdict does not depend on the rewards'
units, on a penalty that is never paid, or on one that was paid early.
"""

from typing import NamedTuple

import numpy as np

from jaxrl_sel.engine.checkpoints import checkpoint_times

_STEADY = 7  # standard errors by which a steady loss is above zero
_CLEAR = 1.5  # standard errors by which a clear change is above the noise
_SURE = 4  # standard errors that are added to a fall before it is taken to be small
_FALL = 0.1  # the least fall in two doublings of the time that is learning; √T regret has 0.5
_LEVEL = 0.04  # the most that a level loss falls within the last half; √T regret has 0.16
_ENDED = 0.1  # a loss has ended if the last block has under this share of it
_KEPT = 0.8  # the quantile at which blocks' losses are capped, so that a few bursts do not count
_BLOCKS = 2  # the fewest that have a standard error


class _Loss(NamedTuple):
    """[seeds] the loss per step over some blocks of steps, and its standard error."""

    mean: np.ndarray
    error: np.ndarray


def late_times(horizon: int) -> np.ndarray:
    """The times at which `still_losing` reads a curve: the default checkpoints from T/8 on.

    Those of a longer horizon add none before this one, so a run can be carried on.
    """
    times = checkpoint_times(horizon)
    return times[8 * times >= horizon]


def still_losing(times: np.ndarray, gap_regret: np.ndarray) -> np.ndarray | None:
    """Whether each seed's loss per step, over the last half of its run, is steady and not falling.

    It is steady if it is well above its own noise, and lasts to the horizon. It is falling if it is
    clearly, and by a tenth, below the loss from T/8 to T/4, unless it is level all through the last
    half.

    Args:
      times: [N] increasing, up to the horizon T. The first from each of `late_times` on is used.
      gap_regret: [seeds, N] at those times.

    Returns:
      [seeds] booleans, or None if the times are too few to tell.
    """
    horizon = int(times[-1])
    wanted = late_times(horizon)
    # The last block would be too short to trust if a time lay just before the horizon.
    used = np.unique(times.searchsorted([*wanted[wanted < 0.97 * horizon], horizon]))
    edges = times[used].astype(float)
    rates = np.diff(gap_regret[:, used]) / np.diff(edges)
    early, late = rates[:, edges[1:] <= horizon / 4], rates[:, edges[:-1] >= horizon / 2]
    if early.shape[1] < _BLOCKS or late.shape[1] < 2 * _BLOCKS:
        return None
    before, now, first, second = map(_loss, (early, late, *np.array_split(late, 2, 1)))
    noise = np.hypot(before.error, now.error)
    falling = before.mean - now.mean > np.maximum(_FALL * before.mean, _CLEAR * noise)
    largest_fall = first.mean - second.mean + _SURE * np.hypot(first.error, second.error)
    level = largest_fall < _LEVEL * first.mean
    steady = (now.mean > _STEADY * now.error) & (late[:, -1] > _ENDED * now.mean)
    return steady & (level | ~falling)


def _loss(rates: np.ndarray) -> _Loss:
    """From the losses per step [seeds, B] in B blocks."""
    capped = np.minimum(rates, np.quantile(rates, _KEPT, 1, keepdims=True, method="lower"))
    return _Loss(capped.mean(1), capped.std(1, ddof=1) / rates.shape[1] ** 0.5)
