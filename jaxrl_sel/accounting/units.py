"""The affine map between a user's rewards and the [0, 1] that agents' bounds assume."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import numbers

LARGEST_REWARD = 1e36  # which float32 can still hold
_MIN_SPAN = 0.25  # rewards in [0, 1] that span this much are not rescaled
_ROUNDING, _ULPS = 1e-6, 2.0**-22  # tolerances, relative to the range's width and to its ends


class Units(NamedTuple):
    """A range of rewards. What an agent sees as x in [0, 1] is `low` + `width`·x to the user.

    Attributes:
      low: the lowest reward.
      width: the highest reward minus the lowest.
      high: the highest reward, if given. `low` + `width` rounds it away if `low` is far larger in
        size.
    """

    low: float = 0.0
    width: float = 1.0
    high: float | None = None

    @classmethod
    def of(cls, reward_range: ArrayLike) -> "Units":
        """The units of a user's (lowest, highest), checked."""
        ends = numbers("reward_range", reward_range)
        if ends.shape != (2,) or not -LARGEST_REWARD <= ends[0] < ends[1] <= LARGEST_REWARD:
            raise ValueError(
                f"reward_range is {reward_range!r}; it must be two numbers of size at most "
                f"{LARGEST_REWARD:g}, the lower first"
            )
        return cls(ends[0], ends[1] - ends[0], ends[1])

    @classmethod
    def default(cls, rewards: np.ndarray, *, bernoulli: bool) -> "Units":
        """The units of a world with these possible `rewards`, which are means if `bernoulli`.

        The range is [0, 1] if they lie in it, and are Bernoulli or span a quarter of it. Otherwise
        it is from their minimum to their maximum. A constant's is widened to hold 0 and 1.
        """
        low, high = rewards.min(), rewards.max()
        wide_enough = bernoulli or high - low >= _MIN_SPAN - 1e-12
        widened = _is_constant(low, high) or (wide_enough and low >= 0 and high <= 1)
        return cls.of([min(0, low), max(1, high)] if widened else [low, high])

    @classmethod
    def of_means(cls, means: np.ndarray, scale: float) -> "Units":
        """The units of Gaussian rewards: the range of their `means`, or a constant's `scale`."""
        low, high = means.min(), means.max()
        return cls.of([low, low + scale if _is_constant(low, high) else high])

    @property
    def top(self) -> float:
        """The highest reward."""
        return self.low + self.width if self.high is None else self.high

    @property
    def ends(self) -> list[float]:
        """The lowest and the highest reward, as plain floats."""
        return [float(f"{end:.15g}") for end in (self.low, self.top)]

    def scaled(self, rewards: Any) -> Any:
        """Maps a user's `rewards` to [0, 1]. None stays None."""
        return None if rewards is None else (rewards - self.low) / self.width

    def holds(self, rewards: Any) -> Any:
        """Whether each of a user's `rewards` is in the range, but for rounding in float32."""
        below, above = (_ROUNDING * self.width + _ULPS * abs(x) for x in (self.low, self.top))
        return (rewards >= self.low - below) & (rewards <= self.top + above)

    def checked(self, name: str, reward: float | None) -> np.float64 | None:
        """Refuses a `reward` outside the range, under its `name`. None stays None."""
        if reward is None:
            return None
        if not self.holds(number := numbers(name, reward).item()):
            raise ValueError(
                "{} is {!r}; it must be a number from {:g} to {:g}".format(name, reward, *self.ends)
            )
        return np.float64(number)

    def restored(self, rewards: Any) -> Any:
        """Maps `rewards` in [0, 1] to the user's units. For a stack, worlds are the first axis."""
        if rewards is None:
            return None
        new_axes = (..., *[None] * (np.ndim(rewards) - 1))
        ends: tuple[Any, Any] = self.low, self.width  # arrays, in a stack
        low, width = (x[new_axes] if np.ndim(x) else x for x in ends)
        return low + width * rewards


def _is_constant(low: float, high: float) -> bool:
    return high - low <= 4 * np.spacing(abs(high))


class InUnits:
    """A base for a world that has `units`, and a `gain` in them."""

    @property
    def unit_gain(self: Any) -> float | None:
        """g* for rewards rescaled to [0, 1], or None if it is unknown."""
        return self.units.scaled(self.gain)
