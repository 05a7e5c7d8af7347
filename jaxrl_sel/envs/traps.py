"""Small worlds in which a learner fails if it pools pairs that are not equivalent."""

import numpy as np

from jaxrl_sel._util.checks import fixed_fraction, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld
from jaxrl_sel.exact.table import Table, sparse_rows


def ladder(
    rungs: int = 12, *, best: float = 0.8, second: float = 0.7, noise: str = "none"
) -> FiniteWorld:
    """Makes a periodic ring of rungs, where the best and the worst action have the same profile.

    Rung i consists of state 2i, with reward 0, and state 2i + 1, with reward 1. Every step climbs
    one rung. The four actions land on its rewarding state with probability `best`, `second`,
    1 - `best` and 1 - `second`. So actions 0 and 2 have the same sorted transition probabilities
    (their profile), and differ only in which next state is the likelier.

    Args:
      rungs: the number of rungs, S / 2.
      best: the probability for action 0. It is g* if it is the largest of the four.
      second: the probability for action 1.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.ladder(12, best=0.8)
      >>> print(env, f"{env.gain:.3f}")
      <ladder: 24 states, 4 actions> 0.800
    """
    rungs = whole("rungs", rungs, 1, MAX_STATES // 2)
    parameters = {"best": fixed_fraction("best", best), "second": fixed_fraction("second", second)}
    states = np.arange(2 * rungs)
    above = (states // 2 + 1) % rungs * 2
    success = np.array([best, second, 1 - best, 1 - second])
    rows = sparse_rows(above[:, None, None] + [[0, 1]] * 4, np.stack([1 - success, success], -1))
    rewards = (states % 2.0)[:, None].repeat(4, 1)
    return finite_world(Table(rows, rewards, (states == 0) * 1.0), "ladder", noise, parameters)


def needle(
    ring: int = 20, *, chance: float = 0.05, decoy: float = 0.5, noise: str = "none"
) -> FiniteWorld:
    """Makes a ring of similar states, in which a single pair sometimes leads to a treasure.

    The three actions wait, step forward and step back. Waiting in state 0, the start, earns
    `decoy`. Waiting on the far side of the ring may lead to the last state, where waiting earns 1
    and moving leads back to the start. A learner that pools that pair with the other waiting pairs
    may never try it often enough.

    Args:
      ring: the number of states on the ring, S - 1.
      chance: the probability that the one pair leads to the treasure.
      decoy: the reward that is easy to find.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.needle(20, chance=0.05)
      >>> print(env, f"{env.gain:.3f}")
      <needle: 21 states, 3 actions> 1.000
    """
    ring = whole("ring", ring, 2, MAX_STATES - 1)
    parameters = {
        "chance": fixed_fraction("chance", chance),
        "decoy": fixed_fraction("decoy", decoy),
    }
    states = np.arange(ring + 1)
    successors = ((states[:, None] + [0, 1, -1]) % ring)[..., None].repeat(2, 2)
    successors[ring] = [[ring], [0], [0]]
    successors[ring // 2, 0, 1] = ring
    rewards = np.zeros((ring + 1, 3))
    rewards[0, 0], rewards[ring, 0] = decoy, 1
    probabilities = np.broadcast_to([1.0, 0.0], successors.shape).copy()
    probabilities[ring // 2, 0] = 1 - chance, chance
    table = Table(sparse_rows(successors, probabilities), rewards, (states == 0) * 1.0)
    return finite_world(table, "needle", noise, parameters)
