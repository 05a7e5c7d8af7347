"""Worlds from a table: the user's own, or a random one."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from jaxrl_sel.core.checks import check_entries, flag, numbers, whole
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld, check_world_size, finite_world
from jaxrl_sel.exact.table import Table, sparse_rows

_ROUNDING = 1e-5  # how far from 1 a distribution may sum, as one in float32 does


def tabular(
    P: Any, R: Any, start: Any = 0, noise: str = "none", *, observations: Any = None
) -> FiniteWorld:
    """A finite MDP from its tables. States keep their numbers.

    Args:
      P: [S, A, S] transition probabilities, P[s, a, s'].
      R: [S, A] mean rewards in [0, 1].
      start: the first state, or its distribution [S].
      noise: "none" pays the mean reward, and "bernoulli" pays 1 with that probability.
      observations: [S] or [S, D], a number or a vector that the agent sees in place of each state.
        g* is then unknown, until `js.problem` finds a Markov model.
    """
    table = _table(P, R, start)
    if observations is None:
        return finite_world(table, "tabular", noise)
    return _hiding(table, "tabular", noise, _shown(observations, len(table.start), "state"))


def pomdp(
    P: Any, R: Any, Z: Any, start: Any = 0, noise: str = "none", *, observations: Any = None
) -> FiniteWorld:
    """A finite POMDP. Its g* is unknown, until `js.problem` finds a Markov model.

    The world's own states are the possible pairs of a hidden state and its observation.

    Args:
      P: [S, A, S] as in `tabular`.
      R: [S, A] as in `tabular`.
      Z: [S, O] the chance of each observation on entering a state. If the action matters too, it is
        [A, S, O], and the first observation is drawn as if after action 0.
      start: as in `tabular`.
      noise: as in `tabular`.
      observations: [O] or [O, D], a number or a vector to show in place of each observation.
    """
    table, chances = _table(P, R, start), numbers("Z", Z)
    n_states, n_actions = table.rewards.shape
    if chances.shape[:-1] not in ((n_states,), (n_actions, n_states)) or not chances.size:
        expected = f"[{n_states}, O] or [{n_actions}, {n_states}, O]"
        raise ValueError(f"Z has shape {chances.shape}; for this P it must be {expected}")
    chances = np.broadcast_to(_distributions("Z", chances), (n_actions, *chances.shape[-2:]))
    states, seen = np.nonzero(chances.sum(0))
    spread = [
        sparse.csr_array((own[states, seen], (states, np.arange(len(seen))))) for own in chances
    ]
    widest = ((table.transitions > 0) @ np.bincount(states)).max()
    check_world_size(len(states), n_actions, widest)
    by_action = sparse.vstack(
        [table.transitions[a::n_actions] @ s for a, s in enumerate(spread)], "csr"
    )
    rows = states[:, None] + n_states * np.arange(n_actions)
    pairs = Table(by_action[rows.ravel()], table.rewards[states], table.start @ spread[0])
    symbols = np.arange(chances.shape[-1]) if observations is None else observations
    return _hiding(pairs, "POMDP", noise, _shown(symbols, chances.shape[-1], "observation")[seen])


def _hiding(table: Table, name: str, noise: str, observations: np.ndarray) -> FiniteWorld:
    """A world that shows only `observations`, and so does not know its g*."""
    return dataclasses.replace(finite_world(table, name, noise, None, observations), gain=None)


def _shown(observations: Any, length: int, each: str) -> np.ndarray:
    """The checked table, in int32 if all its entries are whole, and otherwise in float32."""
    table = numbers("observations", observations)
    if table.ndim not in (1, 2) or len(table) != length or not table.size:
        raise ValueError(
            f"observations has shape {table.shape}; it must be [{length}] or [{length}, D], "
            f"with a number or a vector for each {each}"
        )
    check_entries("observations", table, abs(table) < 2**31, "finite, and below 2**31 in size")
    return table.astype(np.float32 if (table % 1).any() else np.int32)


def _table(P: Any, R: Any, start: Any) -> Table:
    transitions, rewards = numbers("P", P), numbers("R", R)
    shape = transitions.shape
    if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
        raise ValueError(f"P has shape {shape}; it must be [S, A, S], indexed as P[s, a, s']")
    if rewards.shape != shape[:2]:
        raise ValueError(f"R has shape {rewards.shape}; for this P it must be {shape[:2]}")
    check_entries("R", rewards, (rewards >= 0) & (rewards <= 1), "from 0 to 1")
    matrix = sparse.csr_array(_distributions("P", transitions).reshape(rewards.size, -1))
    return Table(matrix, rewards, _start(start, len(rewards)))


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
