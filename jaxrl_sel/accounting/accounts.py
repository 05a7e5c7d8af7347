"""How a run's totals are kept exact in the user's units.

On the agents' scale of [0, 1], a penalty of -1e9 leaves no difference between 0.3 and 0.8. So the
totals are kept apart from what agents see, in fixed point. A term is split into D digits of 30
bits, and each digit has its own `Sum`. Most worlds need one digit.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree, static
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.ops.fixed_point import BITS, UNIT, Sum
from jaxrl_sel.ops.indexing import gather

_ONE_DIGIT = 2**6  # up to this spread, one digit resolves the finest difference as float32 would
_SPARE_BITS = 32  # kept below the finest difference in any other world
_MOST_DIGITS = 8


@pytree
class Accounts:
    """The totals of one world, by name.

    "reward" is that of the rewards paid. "mean" is that of their means, unless those are the
    same. "gap" is that of the Bellman gaps, unless it is the regret. A step gives an entry for each
    name: a row of its table of `digits` if it has one, and otherwise the term as a float32.

    Attributes:
      scales: [D] by name, what 2**30 in each digit is worth. They are powers of two.
      digits: [E, D] by name, int32.
      gain: [D] the digits of g*, on the scales of "reward", or None.
      units: what the terms stand for if they are in [0, 1], or None if they are the user's own.
      by_pair: the names whose row is the pair played, s·A + a.
    """

    scales: Mapping[str, Array]
    digits: Mapping[str, Array]
    gain: Array | None
    units: Units | None = None
    by_pair: tuple[str, ...] = static(default=())

    def zeros(self) -> dict[str, Sum]:
        return {name: Sum.zeros(scales.shape) for name, scales in self.scales.items()}

    def sum_of(self, name: str, entries: Array, kept: Array) -> Sum:
        """[D] the total of those `entries` [N] of a block of steps that are `kept` [N]."""
        if name in self.digits:
            digits: Array = gather(self.digits[name], entries)
        else:
            digits = digits_of(entries, jnp.asarray(self.scales[name], np.float32))
        return Sum.over_units(jnp.where(kept[:, None], digits, 0).T)

    def curves(self, totals: Mapping[str, Sum], t: Array, *, regrets: bool) -> dict[str, Sum]:
        """[D] by name, the reward after `t` steps with these `totals`, and any `regrets`."""
        curves = {"reward": totals["reward"]}
        if regrets and self.gain is not None:
            best = Sum.repeated_units(self.gain, t[None])
            curves["regret"] = best - totals.get("mean", totals["reward"])
            curves["realised_regret"] = best - totals["reward"]
            curves["gap_regret"] = totals.get("gap", curves["regret"])
        return {name: total.carried() for name, total in curves.items()}

    def scales_of(self, curve: str) -> Array:
        """[D] the scales of one of the `curves`."""
        return self.scales["gap" if curve == "gap_regret" and "gap" in self.scales else "reward"]

    def digits_of_gain(self, gain: Number) -> Array:
        """[D] from a gain in the user's units."""
        return digits_of(self.units.scaled(gain) if self.units else gain, self.scales["reward"])

    def without_gaps(self, gain: Array | None) -> "Accounts":
        """For regret against another `gain` [D], which the world's gaps do not fit."""
        scales = {name: own for name, own in self.scales.items() if name != "gap"}
        by_pair = tuple(name for name in self.by_pair if name != "gap")
        return replace(self, scales=scales, gain=gain, by_pair=by_pair)

    def padded(self, n_digits: int) -> "Accounts":
        """The same numbers in `n_digits`, on the host."""

        def longer(digits: Array) -> np.ndarray:
            return np.pad(digits, [(0, 0)] * (digits.ndim - 1) + [(0, n_digits - digits.shape[-1])])

        return replace(
            self,
            scales={name: scales_for(own[0], n_digits) for name, own in self.scales.items()},
            digits={name: longer(own) for name, own in self.digits.items()},
            gain=None if self.gain is None else longer(self.gain),
        )


def finest_difference(rewards: Array) -> float:
    """The least difference, beyond rounding, between any two of `rewards` and 0; or else 1."""
    values = np.union1d(rewards, [0])
    steps = np.diff(values)
    steps = steps[steps > 4 * np.spacing(abs(values[1:]))]
    return float(steps.min()) if len(steps) else 1.0


def digits_needed(largest: float, finest: float) -> int:
    """D, for terms up to `largest` in size among which a difference of `finest` matters."""
    if largest <= _ONE_DIGIT * finest:
        return 1
    bits = math.log2(largest) - math.log2(finest) + _SPARE_BITS
    return min(math.ceil(bits / BITS), _MOST_DIGITS)


def scales_for(largest: Number, n_digits: int) -> np.ndarray:
    """[D] the scales for terms up to `largest` in size."""
    return 2.0 ** (math.ceil(math.log2(largest or 1)) - BITS * np.arange(n_digits))


def digits_of(terms: Number, scales: Array) -> Array:
    """[..., D] int32, from `terms` [...]. Only the last digit is rounded."""
    xp, digits = numpy_for(terms), []
    for scale in scales:
        digits.append(xp.round(terms / (scale * UNIT)))
        terms = terms - digits[-1] * (scale * UNIT)
    return xp.stack(digits, -1).astype(np.int32)
