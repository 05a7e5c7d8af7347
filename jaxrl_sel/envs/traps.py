"""Small worlds that punish a learner for pooling the wrong pairs."""

import numpy as np

from jaxrl_sel._util.checks import fixed_fraction, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld
from jaxrl_sel.exact.table import Table, sparse_rows


def ladder(
    rungs: int = 12, *, best: float = 0.8, second: float = 0.7, noise: str = "none"
) -> FiniteWorld:
    """A periodic ring of rungs, on which the best and the worst action have the same profile.

    Rung i has state 2i, which pays 0, and state 2i + 1, which pays 1. Every step climbs one rung.
    The four actions land on its paying state with probability `best`, `second`, 1 - `best` and
    1 - `second`.

    Args:
      rungs: S / 2.
      best: g*, if it is the largest of the four.
      second: the rival's probability.
      noise: as in `tabular`.
    """
    rungs = whole("rungs", rungs, 1, MAX_STATES // 2)
    given = {"best": fixed_fraction("best", best), "second": fixed_fraction("second", second)}
    states = np.arange(2 * rungs)
    above = (states // 2 + 1) % rungs * 2
    chances = np.array([best, second, 1 - best, 1 - second])
    rows = sparse_rows(above[:, None, None] + [[0, 1]] * 4, np.stack([1 - chances, chances], -1))
    rewards = (states % 2.0)[:, None].repeat(4, 1)
    return finite_world(Table(rows, rewards, (states == 0) * 1.0), "ladder", noise, given)


def needle(
    ring: int = 20, *, chance: float = 0.05, decoy: float = 0.5, noise: str = "none"
) -> FiniteWorld:
    """A ring of like states, one of whose pairs now and then leads to a treasure.

    The actions wait, step forward and step back. Waiting in state 0, the start, pays `decoy`.
    Waiting on the far side of the ring may lead to the last state, where waiting pays 1 and moving
    leads back to the start.

    Args:
      ring: S - 1.
      chance: the probability that the one pair finds the treasure.
      decoy: the reward that is easy to find.
      noise: as in `tabular`.
    """
    ring = whole("ring", ring, 2, MAX_STATES - 1)
    given = {"chance": fixed_fraction("chance", chance), "decoy": fixed_fraction("decoy", decoy)}
    states = np.arange(ring + 1)
    successors = ((states[:, None] + [0, 1, -1]) % ring)[..., None].repeat(2, 2)
    successors[ring] = [[ring], [0], [0]]
    successors[ring // 2, 0, 1] = ring
    rewards = np.zeros((ring + 1, 3))
    rewards[0, 0], rewards[ring, 0] = decoy, 1
    probabilities = np.broadcast_to([1.0, 0.0], successors.shape).copy()
    probabilities[ring // 2, 0] = 1 - chance, chance
    table = Table(sparse_rows(successors, probabilities), rewards, (states == 0) * 1.0)
    return finite_world(table, "needle", noise, given)
