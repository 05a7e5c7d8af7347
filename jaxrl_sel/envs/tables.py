"""Worlds from a table: the user's own, or a random one."""

from typing import Any

import numpy as np
from scipy import sparse

from jaxrl_sel.core.checks import check_entries, flag, numbers, whole
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld, check_world_size, finite_world
from jaxrl_sel.exact.table import Table, sparse_rows

_ROUNDING = 1e-5  # how far from 1 a distribution may sum, as one in float32 does


def tabular(P: Any, R: Any, start: Any = 0, noise: str = "none") -> FiniteWorld:
    """A finite MDP from its tables. States keep their numbers.

    Args:
      P: [S, A, S] transition probabilities, P[s, a, s'].
      R: [S, A] mean rewards in [0, 1].
      start: the first state, or its distribution [S].
      noise: "none" pays the mean reward, and "bernoulli" pays 1 with that probability.
    """
    transitions, rewards = numbers("P", P), numbers("R", R)
    shape = transitions.shape
    if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
        raise ValueError(f"P has shape {shape}; it must be [S, A, S], indexed as P[s, a, s']")
    if rewards.shape != shape[:2]:
        raise ValueError(f"R has shape {rewards.shape}; for this P it must be {shape[:2]}")
    check_entries("R", rewards, (rewards >= 0) & (rewards <= 1), "from 0 to 1")
    matrix = sparse.csr_array(_distributions("P", transitions).reshape(rewards.size, -1))
    return finite_world(Table(matrix, rewards, _start(start, len(rewards))), "tabular", noise)


def _distributions(name: str, table: np.ndarray) -> np.ndarray:
    check_entries(name, table, table >= 0, "a probability")
    sums = table.sum(-1)
    if len(wrong := np.argwhere(np.abs(sums - 1) > _ROUNDING)):
        row = f"{name}{wrong[0].tolist()}" if sums.ndim else name
        raise ValueError(f"{row} sums to {sums[tuple(wrong[0])]:g}; it must sum to 1")
    table /= sums[..., None]
    return table


def _start(start: Any, n_states: int) -> np.ndarray:
    if np.ndim(start) == 0:
        return (np.arange(n_states) == whole("start", start, 0, n_states - 1)).astype(float)
    if np.shape(start) != (n_states,):
        raise ValueError(f"start must be a state, or a distribution over all {n_states} of them")
    return _distributions("start", numbers("start", start))


def garnet(
    n_states: int = 20,
    n_actions: int = 4,
    branching: int = 3,
    seed: int = 0,
    *,
    communicating: bool = True,
    noise: str = "none",
) -> FiniteWorld:
    """A random MDP, in which each pair leads to `branching` random states.

    Rows are uniform on their simplex, mean rewards are uniform on [0, 1], and it starts in state 0.

    Args:
      n_states: S.
      n_actions: A.
      branching: K.
      seed: picks the world.
      communicating: whether to thread a random cycle through all states. Without one, some states
        may be unreachable, or traps.
      noise: as in `tabular`.
    """
    n_states = whole("n_states", n_states, 1, MAX_STATES)
    n_actions = whole("n_actions", n_actions, 1, MAX_STATES)
    branching = whole("branching", branching, 1, n_states)
    seed = whole("seed", seed, 0, 2**32 - 1)
    check_world_size(n_states, n_actions, branching)
    rng, pairs = np.random.default_rng(seed), (n_states, n_actions)
    rows = [rng.choice(n_states, branching, replace=False) for _ in range(n_states * n_actions)]
    successors = np.reshape(rows, (*pairs, branching))
    probabilities, rewards = rng.dirichlet(np.ones(branching), pairs), rng.random(pairs)
    if flag("communicating", communicating):
        cycle, actions = rng.permutation(n_states), rng.integers(n_actions, size=n_states)
        following = np.roll(cycle, -1)
        slots = (successors[cycle, actions] == following[:, None]).argmax(1)  # 0 if not there
        successors[cycle, actions, slots] = following
    table = Table(sparse_rows(successors, probabilities), rewards, _start(0, n_states))
    parameters = {"branching": branching, "seed": seed, "communicating": communicating}
    return finite_world(table, "Garnet", noise, parameters)
