"""Agents see rewards in [0, 1]. Users see their own units."""

from typing import Any, NamedTuple

import numpy as np

from jaxrl_sel._util.checks import numbers
from jaxrl_sel._util.pytrees import Number

LARGEST_REWARD = 1e36  # which float32 can still hold
_FAIR_SPAN = 0.25
_ROUNDING, _ULPS = 1e-6, 2.0**-22  # of the range's width, and of its ends in float32


class Units(NamedTuple):
    """A reward of x in [0, 1] stands for `low` + `width`·x.

    `high` is the range's upper end, which their sum loses if the lower end is far larger in size.
    """

    low: Number = 0.0
    width: Number = 1.0
    high: Number | None = None

    @classmethod
    def of(cls, reward_range: Any) -> "Units":
        """From a user's (lowest, highest)."""
        ends = numbers("reward_range", reward_range)
        if ends.shape != (2,) or not -LARGEST_REWARD <= ends[0] < ends[1] <= LARGEST_REWARD:
            raise ValueError(
                f"reward_range is {reward_range!r}; it must be two numbers of size at most "
                f"{LARGEST_REWARD:g}, the lower first"
            )
        return cls(ends[0], ends[1] - ends[0], ends[1])

    @classmethod
    def default(cls, rewards: np.ndarray, *, bernoulli: bool) -> "Units":
        """The units of a world that can pay `rewards`, or if `bernoulli`, has them as its means.

        The range is [0, 1] if they lie in it, and are Bernoulli or span a quarter of it. Otherwise
        it is their own. That of a constant reward is widened to hold 0 and 1.
        """
        low, high = rewards.min(), rewards.max()
        constant = high - low <= 4 * np.spacing(abs(high))
        fills = bernoulli or high - low >= _FAIR_SPAN - 1e-12
        widened = constant or (fills and low >= 0 and high <= 1)
        return cls.of([min(0, low), max(1, high)] if widened else [low, high])

    @property
    def top(self) -> Number:
        return self.low + self.width if self.high is None else self.high

    @property
    def ends(self) -> list[float]:
        return [float(f"{end:.15g}") for end in (self.low, self.top)]

    def scaled(self, rewards: Number) -> Number:
        return None if rewards is None else (rewards - self.low) / self.width

    def holds(self, rewards: Number) -> Number:
        """Whether each of a user's `rewards` is in the range, but for rounding in float32."""
        below, above = (_ROUNDING * self.width + _ULPS * abs(x) for x in (self.low, self.top))
        return (rewards >= self.low - below) & (rewards <= self.top + above)

    def checked(self, name: str, reward: Any) -> np.float64 | None:
        """A user's `reward`, or None, if it is in the range."""
        if reward is None:
            return None
        if not self.holds(number := numbers(name, reward).item()):
            raise ValueError(
                "{} is {!r}; it must be a number from {:g} to {:g}".format(name, reward, *self.ends)
            )
        return np.float64(number)

    def restored(self, rewards: Number) -> Number:
        """In the user's units. In a stack of worlds, each has its own."""
        if rewards is None:
            return None
        spread = (..., *[None] * (np.ndim(rewards) - 1))
        low, width = (x[spread] if np.ndim(x) else x for x in (self.low, self.width))
        return low + width * rewards


class InUnits:
    """For a world that has `units` and a `gain` in them, its `unit_gain` for rewards in [0, 1]."""

    @property
    def unit_gain(self: Any) -> Number | None:
        return self.units.scaled(self.gain)
