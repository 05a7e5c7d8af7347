"""When a run is recorded."""

from typing import Any

import numpy as np

from jaxrl_sel._util.checks import check_entries, numbers, whole

MAX_HORIZON = 2 * 10**9  # clocks and counts are 32-bit
MAX_CHECKPOINTS = 10**6
WINDOW = 384  # checkpoints are padded to a multiple of this, which holds the whole default grid

_GRID = np.unique(np.rint(10 ** (np.arange(373) / 40)).astype(np.int64))


def checkpoint_times(horizon: Any, checkpoints: Any = None) -> np.ndarray:
    """[N] increasing step counts that end at the horizon.

    Args:
      horizon: the number of steps.
      checkpoints: a list of times, or a count of evenly spaced ones. By default they are a fixed
        geometric grid of 40 a decade.
    """
    horizon = whole("horizon", horizon, 1, MAX_HORIZON)
    if checkpoints is None:
        times = _GRID[horizon > _GRID]
    elif np.ndim(checkpoints) == 0:
        count = whole("checkpoints", checkpoints, 1, MAX_CHECKPOINTS)
        times = -(-np.arange(1, count) * horizon // count)
    else:
        whole("the number of checkpoints", len(checkpoints), 0, MAX_CHECKPOINTS)
        times = numbers("checkpoints", checkpoints, int)
        rule = f"from 1 to the horizon, {horizon:,}"
        check_entries("checkpoints", times, (times >= 1) & (times <= horizon), rule)
    return np.union1d(times, [horizon])


def padded(times: np.ndarray) -> np.ndarray:
    """`times` with zeros after them, so that their number does not shape the program."""
    return np.pad(times.astype(np.int32), (0, -len(times) % WINDOW))
