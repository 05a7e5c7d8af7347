"""Tells a seed that is stuck from one that is still learning, by its gap regret alone.

The loss is the gap regret per step, and a block is the steps between two default checkpoints. The
test uses only ratios of one seed's late losses. So it does not depend on the units of the rewards,
on a penalty that is never incurred, or on one that was incurred early.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrl_sel.engine.checkpoints import MAX_HORIZON, checkpoint_times

_STEADY = 7  # standard errors by which a steady loss is above zero
_CLEAR = 1.5  # standard errors by which a clear change is above the noise
_SURE = 4  # standard errors that are added to a fall before it is taken to be small
_FALL = 0.1  # the least fall in two doublings of the time that is learning; √T regret has 0.5
_LEVEL = 0.04  # the largest fall of a level loss within the last half; √T regret has 0.16
_ENDED = 0.1  # a loss has ended if the last block has under this fraction of it
_CAP_QUANTILE = 0.8  # blocks' losses are capped at it, so that a few bursts do not count
_MIN_BLOCKS = 2  # the fewest blocks that give a standard error


class _Loss(NamedTuple):
    """[seeds] the loss per step over some blocks of steps, and its standard error."""

    mean: np.ndarray
    error: np.ndarray


def late_times(horizon: int) -> np.ndarray:
    """The times at which `still_losing` reads a curve: the default checkpoints from T/8 on.

    A longer horizon needs no earlier time that this one lacks, so a saved run can be extended.
    """
    times = checkpoint_times(horizon)
    return times[times >= -(-horizon // _ratio(horizon) ** 3)]


def _ratio(horizon: int) -> int:
    """2, or 4 past 2e9, where checkpoints are fewer. T/2, T/4 and T/8 become T/4, T/16 and T/64."""
    return 2 if horizon <= MAX_HORIZON else 4


def still_losing(
    times: Int[np.ndarray, " N"], gap_regret: Float[np.ndarray, "seeds N"]
) -> Bool[np.ndarray, " seeds"] | None:
    """Whether each seed's loss per step, over the last half of its run, is steady and not falling.

    It is steady if it is well above its noise, and lasts to the horizon. It is falling if it is
    clearly, and by a tenth, below the loss from T/8 to T/4, unless it is level all through the last
    half.

    Args:
      times: increasing, up to the horizon T. The first from each of `late_times` on is used.
      gap_regret: the gap regret at those times.

    Returns:
      The verdicts, or None if the times are too few to tell.
    """
    horizon = int(times[-1])
    wanted = late_times(horizon)
    # The last block would be too short to trust if a time lay just before the horizon.
    used = np.unique(times.searchsorted([*wanted[wanted < 0.97 * horizon], horizon]))
    edges = times[used].astype(float)
    rates = np.diff(gap_regret[:, used]) / np.diff(edges)
    ratio = _ratio(horizon)
    early, late = rates[:, edges[1:] <= horizon / ratio**2], rates[:, edges[:-1] >= horizon / ratio]
    if early.shape[1] < _MIN_BLOCKS or late.shape[1] < 2 * _MIN_BLOCKS:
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
    capped = np.minimum(rates, np.quantile(rates, _CAP_QUANTILE, 1, keepdims=True, method="lower"))
    return _Loss(capped.mean(1), capped.std(1, ddof=1) / rates.shape[1] ** 0.5)
