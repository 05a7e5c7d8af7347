"""The stages and the bounds of BLB (Maillard, Munos and Ryabko 2011)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import confidence_level, whole
from jaxrl_sel._util.pytrees import Array, numpy_for

N_STAGES = 30  # they last 2**31 - 2 steps, which is past the longest horizon
N_WIDE_STAGES = 61  # the same with 64-bit clocks
_MAX_STAGE = 300


def log2_plus_one(t: float) -> float:
    """The default guess at the diameter after `t` steps."""
    return math.log2(t) + 1


class Stage(NamedTuple):
    """The constants of stage i, which lasts 2**i steps. Each is a number, or an array by stage.

    Attributes:
      end: The time at which it ends.
      trial: n = max(1, floor(2**(2i/3) / J)), the steps of exploration for each model.
      delta_ratio: δ_i / δ, from equation (1).
      diameter: f(2**i - 1 + 2**(2i/3)), the guess at the diameter in equation (3).
    """

    end: Any
    trial: Any
    delta_ratio: Any
    diameter: Any

    def bound(self, n_states: Array, n_actions: Array | int, delta: float) -> Array:
        """B, from equation (3)."""
        xp = numpy_for(self.trial)
        log_delta = xp.log(xp.asarray(delta, xp.result_type(self.delta_ratio)))
        level = xp.log(self.trial / self.delta_ratio) - log_delta
        return 34 * self.diameter * n_states * xp.sqrt(n_actions * level / self.trial)


def _stage(i: int, n_models: int, f: Callable[[float], float]) -> Stage:
    if not callable(f):
        raise ValueError(f"f is {f!r}; it must be a function of time")
    exploration = 2 ** (2 * i / 3)  # exact when 3 divides i, so the floor is safe
    delta_ratio = 2 ** (1 - i) / (2**i - (1 / n_models + 1) * exploration + 4)
    if not 0 <= (diameter := f(2**i - 1 + exploration)) < math.inf:
        raise ValueError(f"f is {diameter} in stage {i}; it must be finite, and at least 0")
    return Stage(2 ** (i + 1) - 2, max(1, int(exploration) // n_models), delta_ratio, diameter)


def stages(n_models: int, f: Callable[[float], float]) -> Stage:
    """All stages, with stage i at index i - 1."""
    rows = [_stage(i, n_models, f) for i in range(1, N_STAGES + 1)]
    dtypes = (np.int32, np.int32, np.float32, np.float32)
    return Stage(*map(np.array, zip(*rows, strict=True), dtypes))


def wide_diameters(f: Callable[[float], float]) -> tuple[float, ...]:
    """The `diameter` of each of the `N_WIDE_STAGES`."""
    return tuple(float(_stage(i, 1, f).diameter) for i in range(1, N_WIDE_STAGES + 1))


def wide_stages(n_models: int, diameters: tuple[float, ...]) -> Stage:
    """`stages` in 64 bits, up to 2**62 steps, with the `wide_diameters`."""
    rows = [_stage(i, n_models, log2_plus_one) for i in range(1, N_WIDE_STAGES + 1)]
    return Stage(*map(np.array, zip(*rows, strict=True)))._replace(diameter=np.array(diameters))


def blb_bound(
    stage: int,
    n_states: ArrayLike,
    n_actions: int,
    n_models: int,
    delta: float = 0.05,
    f: Callable[[float], float] = log2_plus_one,
) -> Float[Array, "..."]:
    """Computes BLB's confidence bound B (Maillard, Munos and Ryabko 2011, equation 3).

    B = 34 f(t_i) S sqrt(A ln(n/δ_i) / n), where n = max(1, floor(2^(2i/3) / J)) is the steps of
    exploration for each model, t_i = 2^i - 1 + 2^(2i/3), and δ_i is from equation (1). Rewards are
    in [0, 1], so the lower bound μ - 2B says nothing while 2B > 1.

    Args:
      stage: i, from 1.
      n_states: S, of one model or several.
      n_actions: A.
      n_models: J.
      delta: δ.
      f: The guess at the diameter, as a function of time.

    Returns:
      B for each of `n_states`, in float64.

    Example:
      >>> [bool(2 * js.agents.blb_bound(i, 8, 2, 8) < 1) for i in (20, 90)]
      [False, True]
    """
    row = _stage(whole("stage", stage, 1, _MAX_STAGE), whole("n_models", n_models, 1, 2**31), f)
    row = row._replace(trial=float(row.trial), delta_ratio=np.float64(row.delta_ratio))
    return row.bound(np.asarray(n_states), n_actions, confidence_level(delta))


def blb_regret_bound(
    t: ArrayLike,
    diameter: float,
    n_states: int,
    n_actions: int,
    n_models: int,
    delta: float = 0.05,
    f: Callable[[float], float] = log2_plus_one,
    gain: float = 1.0,
) -> Float[np.ndarray, "..."]:
    """Computes the bound on the realised regret of BLB as published.

    Theorem 1 of Maillard, Munos and Ryabko 2011 leaves its constants open, so this is the explicit
    sum of section 5.3, over the stages that have begun. One with f(t_i) < D adds 2^i g*, and
    any other adds (34 f(t_i) S sqrt(JA ln(2^(8i/3) / Jδ)) + 2) 2^(2i/3)
    + 34 DS sqrt(A ln(2^(3i) / δ) 2^i). The δ_i add up to a chance of failure of 2δ.

    Args:
      t: Times, such as `results.times`.
      diameter: D, of the Markov model.
      n_states: S, of the same.
      n_actions: A.
      n_models: J.
      delta: δ.
      f: As in `blb_bound`.
      gain: g*, or a bound on it.

    Returns:
      The bound at each time.

    Example:
      >>> bound = js.agents.blb_regret_bound(10**6, diameter=5, n_states=8, n_actions=2, n_models=8)
      >>> bool(bound > 10**6)  # so at this horizon it says nothing
      True
    """
    # A logarithm would round the end of a late stage into the next.
    begun = np.vectorize(lambda x: (int(x) + 1).bit_length() - 1, [int])(t)
    delta = confidence_level(delta)
    i = np.arange(1.0, whole("the last stage", begun.max(), 0, _MAX_STAGE) + 1)
    guess = np.array([_stage(int(each), n_models, f).diameter for each in i])
    level = np.maximum(np.log(2 ** (8 * i / 3) / (n_models * delta)), 0)
    choosing = 34 * guess * n_states * np.sqrt(n_models * n_actions * level) + 2
    choosing = choosing * 2 ** (2 * i / 3)
    learning = 34 * diameter * n_states * np.sqrt(n_actions * np.log(8**i / delta) * 2**i)
    return np.cumsum([0, *np.where(guess < diameter, 2**i * gain, choosing + learning)])[begun]
