"""Adds up a run's rewards and regret exactly, in the user's units.

Agents see rewards rescaled to [0, 1] in float32. Beside a penalty of -1e9, that leaves no
difference between rewards of 0.3 and 0.8. So totals are not computed from what agents see. Each
term is written in fixed point, as D digits of 30 bits, and each digit is added up in an integer
`Sum`. Most worlds need one digit.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree, static
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.ops.fixed_point import BITS, UNIT, Sum
from jaxrl_sel.ops.indexing import gather

_ONE_DIGIT = 2**6  # up to this ratio of largest term to finest difference, one digit is enough
_SPARE_BITS = 32  # with several digits, the bits kept below the finest difference
_MAX_DIGITS = 8
MIN_RESOLUTION = 2.0**-60  # of float32 terms, below which the last digit's scale is too small
MAX_DEVIATIONS = 10  # a reward is refused this many σ from its mean, which has a chance of e**-50


@pytree
class Accounts:
    """The tables with which a run in one world adds up its totals.

    There are up to four totals:

    - "reward" adds up the rewards received.
    - "mean" adds up their means. It is left out if rewards equal their means.
    - "gap" adds up the Bellman gaps. It is left out if their sum is the regret.
    - "noise" adds up a finite world's Gaussian noise, which "reward" then leaves out.

    Each step gives an entry for each total. If the total has a table of `digits`, the entry is the
    number of a row in it. Otherwise the entry is the term itself, as a float32.

    Attributes:
      scales: for each total, what 2**30 in each digit is worth. These are powers of two.
      digits: for some totals, the digits of each of the E terms that can occur.
      gain: the digits of g*, on the scales of "reward", or None if g* is unknown.
      units: the user's units if the terms are in [0, 1], or None if they are in those already.
      by_pair: the totals whose entry is the pair played, s·A + a.
    """

    scales: Mapping[str, Float[Array, " D"]]
    digits: Mapping[str, Int[Array, "E D"]]
    gain: Int[Array, " D"] | None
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
        """The digits of the total reward after `t` steps and, if asked for, of the `regrets`."""
        received = totals["reward"] + totals["noise"] if "noise" in totals else totals["reward"]
        curves = {"reward": received}
        if regrets and self.gain is not None:
            best = Sum.repeated_units(self.gain, t[None])
            curves["regret"] = best - totals.get("mean", totals["reward"])
            curves["realised_regret"] = best - received
            curves["gap_regret"] = totals.get("gap", curves["regret"])
        return {name: total.carried() for name, total in curves.items()}

    def scales_of(self, curve: str) -> Array:
        """[D] the scales of one of the `curves`."""
        return self.scales["gap" if curve == "gap_regret" and "gap" in self.scales else "reward"]

    def digits_of_gain(self, gain: Number) -> Array:
        """[D] from a gain in the user's units."""
        return digits_of(self.units.scaled(gain) if self.units else gain, self.scales["reward"])

    def without_gaps(self, gain: Array | None) -> "Accounts":
        """For regret against another `gain` [D], to which the world's gaps do not add up."""
        scales = {name: values for name, values in self.scales.items() if name != "gap"}
        by_pair = tuple(name for name in self.by_pair if name != "gap")
        return replace(self, scales=scales, gain=gain, by_pair=by_pair)

    def padded(self, n_digits: int) -> "Accounts":
        """The same numbers in `n_digits`, on the host."""

        def longer(digits: Array) -> np.ndarray:
            return np.pad(digits, [(0, 0)] * (digits.ndim - 1) + [(0, n_digits - digits.shape[-1])])

        return replace(
            self,
            scales={name: scales_for(values[0], n_digits) for name, values in self.scales.items()},
            digits={name: longer(values) for name, values in self.digits.items()},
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
    return min(math.ceil(bits / BITS), _MAX_DIGITS)


def scales_for(largest: Number, n_digits: int) -> Float[np.ndarray, " D"]:
    """The scales for terms up to `largest` in size."""
    return 2.0 ** (math.ceil(math.log2(largest or 1)) - BITS * np.arange(n_digits))


def digits_of(terms: Number, scales: Float[Array, " D"]) -> Int[Array, "... D"]:
    """Writes each of `terms` as D digits. Only the last digit is inexact."""
    xp, digits = numpy_for(terms), []
    # Float32 terms come at every step of a run, where rounding is far slower than truncating.
    truncated = xp.result_type(terms) == np.float32
    for scale in scales:
        digit = terms / (scale * UNIT)
        digits.append(digit.astype(np.int32).astype(np.float32) if truncated else xp.round(digit))
        terms = terms - digits[-1] * (scale * UNIT)
    return xp.stack(digits, -1).astype(np.int32)
