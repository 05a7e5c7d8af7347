"""The true classes and profiles of a world (Asadi and Maillard 2018, Definition 1)."""

from typing import NamedTuple

import numpy as np

from jaxrl_sel.envs.finite import FiniteWorld

_DIGITS = 9  # probabilities and rewards that agree this far are equal


class Structure(NamedTuple):
    """Which pairs of a world are equivalent.

    Attributes:
      classes: [S, A] the class of each pair, from 0.
      profiles: [S, A, K] its next states, likeliest first, padded with -1.
      n_classes: C.
    """

    classes: np.ndarray
    profiles: np.ndarray
    n_classes: int


def of(env: FiniteWorld) -> Structure:
    """Group the pairs that have the same mean reward and the same sorted transition row."""
    profiles, rewards = np.array(env.successors), np.asarray(env.rewards)
    rows = np.concatenate([rewards[..., None], env.probabilities], -1).round(_DIGITS)
    signatures = np.concatenate([rows, profiles >= 0], -1).reshape(rewards.size, -1)
    distinct, classes = np.unique(signatures, axis=0, return_inverse=True)
    return Structure(classes.reshape(rewards.shape).astype(np.int32), profiles, len(distinct))
