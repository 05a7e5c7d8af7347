"""Gaussian noise on rewards: the checks on its scale, and what agents are told of it."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, numbers
from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.accounting.units import Units

_SCALES = 1e-12, 1e30  # for the largest scale, so that float32 holds every digit of a draw
_MAX_RELATIVE = 1e4  # times the range of the means, past which no horizon tells them apart


class GaussianNoise(NamedTuple):
    """The noise of a finite world.

    Attributes:
      scale: each pair's standard deviation, in the user's units.
      unit_scale: the same, for rewards whose means are rescaled to [0, 1].
      declared: the `noise_scale` of the world's `Spec`.
    """

    scale: Float[Array, "S A"]
    unit_scale: Float[Array, "S A"]
    declared: Float[Array, "..."]


def noise_scales(
    noise: str | None,
    noise_scale: ArrayLike | None,
    shape: tuple[int, ...],
    used: np.ndarray | None = None,
) -> np.ndarray | None:
    """A user's `noise_scale` as a table of `shape`, or None if the `noise` is not Gaussian.

    Entries that are not `used` are ignored, and are 0 in the result.
    """
    if noise != "gaussian":
        if noise_scale is not None:
            raise ValueError('noise_scale would go unused; pass noise="gaussian" with it')
        return None
    if noise_scale is None:
        raise ValueError(
            'noise="gaussian" needs a noise_scale, its standard deviation. If this factory takes '
            "none, give the world's tables to js.envs.tabular"
        )
    if used is not None and isinstance(noise_scale, np.ma.MaskedArray):
        noise_scale = np.where(noise_scale.mask, np.nan, noise_scale.data)
    scales = numbers("noise_scale", noise_scale)
    if scales.shape not in ((), shape):
        allowed = f", or [S, A], {shape}" * bool(shape)
        raise ValueError(f"noise_scale has shape {scales.shape}; it must be one number{allowed}")
    if used is not None and scales.ndim:
        scales = np.where(used, scales, 0)
    check_entries("noise_scale", scales, (scales >= 0) & (scales < np.inf), "finite, from 0")
    if not _SCALES[0] <= scales.max() <= _SCALES[1]:
        raise ValueError(
            "the largest noise_scale is {:g}; it must be from {:g} to {:g}. ".format(
                scales.max(), *_SCALES
            )
            + "For no noise, leave out noise and noise_scale"
        )
    return np.array(np.broadcast_to(scales, shape))


def unit_scales(scales: np.ndarray, units: Units) -> np.ndarray:
    """The `scales` as agents see them."""
    if scales.max() > _MAX_RELATIVE * units.width:
        raise ValueError(
            f"noise_scale is {scales.max():g}, over {_MAX_RELATIVE:,.0f} times the range of the "
            f"mean rewards, {units.ends}; lower it, or widen reward_range"
        )
    return np.asarray(scales / units.width, np.float32)
