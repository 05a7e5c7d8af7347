"""Checks which actions each state has, and fills a world's tables for the others.

In the tables, an unavailable action is a copy of the first available one in its state. A copy
changes no gain, bias, travel time or set of reachable states, so the exact solvers need no mask.
"""

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, numbers

_HUGE = 1000  # a penalty's distance below the other rewards, as a multiple of their range


def action_sets(available: ArrayLike, shape: tuple[int, int]) -> Bool[np.ndarray, "S A"]:
    """A user's mask of the available pairs, checked against the `shape` (S, A)."""
    mask = numbers("available", available)
    if mask.shape != shape:
        hint = "; transpose it" * (mask.shape[::-1] == shape)
        raise ValueError(f"available has shape {mask.shape}; it must be [S, A], {shape}{hint}")
    check_entries("available", mask, (mask == 0) | (mask == 1), "true or false")
    return mask == 1


def unless_all(available: Bool[np.ndarray, "S A"]) -> Bool[np.ndarray, "S A"] | None:
    """`available`, or None if every pair is. It refuses a state without actions."""
    for state in np.flatnonzero(~available.any(1)):
        raise ValueError(
            f"state {state} has no available action; every state needs one, if only to stay there"
        )
    return None if available.all() else available


def copied_pairs(available: Bool[np.ndarray, "S A"]) -> Int[np.ndarray, " S*A"]:
    """The pair s·A + a that each pair is a copy of, which is itself if it is available."""
    n_states, n_actions = available.shape
    actions = np.where(available, np.arange(n_actions), available.argmax(1)[:, None])
    return (np.arange(n_states)[:, None] * n_actions + actions).ravel()


def by_observation(
    available: Bool[np.ndarray, "S A"],
    observations: np.ndarray,
    n_observations: int,
    reached: Bool[np.ndarray, " S"],
) -> Bool[np.ndarray, "O A"]:
    """The actions that go with each observation. Those of the states `reached` must agree."""
    if not n_observations:
        raise ValueError(
            "with unavailable actions, the observations must be whole numbers from 0, which tell "
            "an agent its actions; number them, and read features with js.representations"
        )
    table, seen = np.ones((n_observations, available.shape[1]), bool), observations[reached]
    table[seen] = available[reached]
    for observation in seen[(table[seen] != available[reached]).any(1)]:
        raise ValueError(
            f"the states with observation {observation} have different available actions; "
            "an agent sees its actions, so give those states different observations"
        )
    return table


def huge_penalty(
    rewards: Float[np.ndarray, "S A"], reached: Bool[np.ndarray, " S"]
) -> np.int32 | None:
    """A pair s·A + a whose reward dwarfs the differences among the usual ones, or None.

    The usual rewards are those of most pairs, or of some action in each of the states `reached`.
    """
    part = rewards[reached]
    values = np.unique(part)
    lowest = values[1:-1]  # each candidate for the lowest usual reward
    spread, usual = values[-1] - lowest, max(part.max(1).min(), np.median(part))
    distinct = spread > 4 * np.spacing(abs(lowest))
    if not (distinct & (lowest <= usual) & (np.diff(values)[:-1] >= _HUGE * spread)).any():
        return None
    return np.int32(np.where(reached[:, None], rewards, np.inf).argmin())
