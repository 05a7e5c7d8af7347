"""Worlds whose best reward is seldom found by acting at random."""

import numpy as np

from jaxrl_sel._util.checks import flag, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.envs.inputs import start_of
from jaxrl_sel.exact.table import Table, sparse_rows

_MAX_DEPTH = 200


def six_arms(*, noise: str = "none") -> FiniteWorld:
    """Makes SixArms, a hub with six rooms, of which the hardest to enter pays the most.

    In the hub, state 0, action i - 1 enters room i with probability 1, 0.15, 0.1, 0.05, 0.03 or
    0.01, and otherwise stays. In room i, that action stays and earns 50, 133, 300, 800, 1,660 or
    6,000. The other actions return to the hub, except in room 1, where only action 4 does and the
    rest stay and earn 50.

    The world is due to Strehl and Littman. The source is a third party's version of it, in
    albertometelli/wql.

    Args:
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.six_arms()
      >>> print(env, f"{env.gain:.0f}")
      <SixArms: 7 states, 6 actions> 6000
    """
    entering = np.array([1, 0.15, 0.1, 0.05, 0.03, 0.01])
    stays = np.eye(7, 6, -1, dtype=bool)
    stays[1] = np.arange(6) != 4
    successors = (stays * np.arange(7)[:, None])[..., None].repeat(2, 2)
    successors[0, :, 0] = np.arange(1, 7)
    probabilities = np.tile([1.0, 0.0], (7, 6, 1))
    probabilities[0] = np.stack([entering, 1 - entering], -1)
    rewards = stays * np.array([0.0, 50, 133, 300, 800, 1660, 6000])[:, None]
    table = Table(sparse_rows(successors, probabilities), rewards, start_of(0, 7))
    return finite_world(table, "SixArms", noise)


def deep_sea(
    size: int = 10, seed: int = 0, *, windy: bool = False, noise: str = "none"
) -> FiniteWorld:
    """Makes DeepSea, in which only one of the 2ᴺ ways down an N × N grid earns a reward.

    The diver starts at the top left. Each step descends one row, and moves one column left or
    right, within the walls. Moving right costs 0.01/N, and in the last column it also earns 1. In
    each cell, a coin has fixed which of the two actions moves right.

    The source is google-deepmind/bsuite, where an episode ends after N steps. Here the last row
    leads back to the start. Only the cells that can be reached are states: the one in row i and
    column j ≤ i is state i(i + 1)/2 + j.

    Args:
      size: the depth N, from 2 to 200.
      seed: the seed of the coins, which fall as with bsuite's `mapping_seed`.
      windy: whether moving right fails, and keeps the column, with probability 1/N. bsuite then
        also adds Gaussian noise to the rewards in the two bottom corners, which is left out here.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.deep_sea(10)
      >>> print(env, f"{env.gain:.3f}")
      <DeepSea-10: 55 states, 2 actions> 0.099
    """
    size, seed = whole("size", size, 2, _MAX_DEPTH), whole("seed", seed, 0, 2**32 - 1)
    failure = flag("windy", windy) / size
    row, column = (index[:, None] for index in np.tril_indices(size))
    right = np.random.RandomState(seed).binomial(1, 0.5, (size, size))[row, column] == [0, 1]
    left = np.maximum(column - 1, 0)
    columns = np.stack([np.where(right, column + 1, left), np.where(right, column, left)], -1)
    below = ((row + 1) * (row + 2) // 2)[..., None]
    successors = np.where(row[..., None] < size - 1, below + columns, 0)
    rows = sparse_rows(successors, np.array([1 - failure, failure]))
    rows.eliminate_zeros()
    rewards = np.where(right, (column == size - 1) - 0.01 / size, 0)
    table = Table(rows, rewards, start_of(0, len(row)))
    name = "windy " * bool(windy) + f"DeepSea-{size}"
    return finite_world(table, name, noise, {"seed": seed, "windy": windy})
