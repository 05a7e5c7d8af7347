"""When a run is recorded."""

from typing import Any

import numpy as np

from jaxrl_sel._util.checks import check_entries, numbers, whole
from jaxrl_sel.ops.precision import by_precision, count_type

MAX_HORIZON = 2 * 10**9  # of the schedules that take each step, whose counts are 32-bit
MAX_LEAPING_HORIZON = 2 * 10**18
MAX_CHECKPOINTS = 10**6
WINDOW = 384  # checkpoints are padded to a multiple of this, which holds the grid up to 2e9

_GRID = np.union1d(
    np.rint(10 ** (np.arange(373) / 40)).astype(np.int64),
    # Past 2e9 there are fewer, since stopping at each takes several leaps. They have three digits.
    [round(100 * 10 ** (i % 10 / 10)) * 10 ** (i // 10 - 2) for i in range(94, 184)],
)


def checkpoint_times(horizon: Any, checkpoints: Any = None) -> np.ndarray:
    """[N] increasing step counts that end at the horizon.

    Args:
      horizon: the number of steps.
      checkpoints: a list of times, or a count of evenly spaced ones. By default they are a fixed
        geometric grid of 40 a decade, and of 10 a decade past 2e9.
    """
    horizon = whole("horizon", horizon, 1, MAX_LEAPING_HORIZON)
    if checkpoints is None:
        times = _GRID[horizon > _GRID]
    elif np.ndim(checkpoints) == 0:
        count = whole("checkpoints", checkpoints, 1, MAX_CHECKPOINTS)
        quotient, rest = divmod(horizon, count)  # so that no product overflows
        times = np.arange(1, count) * quotient - (-np.arange(1, count) * rest // count)
    else:
        whole("the number of checkpoints", len(checkpoints), 0, MAX_CHECKPOINTS)
        times = step_counts("checkpoints", checkpoints)
        rule = f"from 1 to the horizon, {horizon:,}"
        check_entries("checkpoints", times, (times >= 1) & (times <= horizon), rule)
    return np.union1d(times, [horizon])


def step_counts(name: str, times: Any) -> np.ndarray:
    """A user's `times` as int64, exactly, even where a float would round them."""
    floats = numbers(name, times)
    check_entries(name, floats, (floats == np.rint(floats)) & (abs(floats) < 2**62), "whole")
    return (np.array(times, object) if (abs(floats) >= 2**53).any() else floats).astype(np.int64)


def cuts_for(times: np.ndarray) -> np.ndarray:
    """Where a leaping run stops: at `times`, and at the default checkpoints among them.

    A run depends on where it stops, so this makes it the same under a longer horizon.
    """
    return np.union1d(times, checkpoint_times(times[-1]))


def padded(times: np.ndarray) -> np.ndarray:
    """`times` with zeros after them, so that their number does not shape the program."""
    return np.pad(times.astype(count_type()), (0, -len(times) % by_precision(WINDOW, 2 * WINDOW)))
