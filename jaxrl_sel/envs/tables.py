"""Worlds from a table: the user's own, or a random one."""

import dataclasses
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import check_entries, flag, numbers, whole
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld, check_world_size
from jaxrl_sel.envs.inputs import Layout, distributions, start_of
from jaxrl_sel.envs.processes import Process
from jaxrl_sel.exact.table import Table, sparse_rows


def tabular(
    P: Any,
    R: Any,
    start: Any = 0,
    noise: str = "none",
    *,
    layout: str = "state_first",
    reward_range: Any = None,
    observations: Any = None,
    show_unreachable: bool = False,
) -> FiniteWorld:
    """A finite MDP from its tables, as lists, arrays or sparse matrices. States keep their numbers.

    Args:
      P: [S, A, S] transition probabilities, P[s, a, s'], whose rows may be rounded to three
        decimals. A sparse one may be a list of matrices, or one with a row for each pair.
      R: [S], [S, A], or like P. Costs are negative rewards.
      start: the first state, or its distribution [S].
      noise: "none" pays R, and "bernoulli" pays one of the range's two ends, with R as the mean.
      layout: "action_first" for P[a, s, s'] and R[a, s, s'], as in pymdptoolbox. R[s, a] stays.
      reward_range: the lowest and the highest reward that agents should reckon with. They see these
        as 0 and 1. By default it is that of the rewards that can be paid; but [0, 1] if they lie in
        it, and are Bernoulli, constant, or span a quarter of it.
      observations: [S] or [S, D], a number or a vector that the agent sees in place of each state.
        g* is then unknown, until `js.problem` finds a Markov model.
      show_unreachable: whether agents also plan for the states, or the observations, that cannot be
        reached from the start. An optimistic agent loses much by aiming at them.
    """
    process, units = _process(P, R, start, layout, reward_range)
    shown = None if observations is None else _shown(observations, len(process.start), "state")
    return process.world("tabular", units, noise, shown, show_unreachable=show_unreachable)


def pomdp(
    P: Any,
    R: Any,
    Z: Any,
    start: Any = 0,
    noise: str = "none",
    *,
    layout: str = "state_first",
    reward_range: Any = None,
    observations: Any = None,
    show_unreachable: bool = False,
) -> FiniteWorld:
    """A finite POMDP. Its g* is unknown, until `js.problem` finds a Markov model.

    The world's own states are the possible pairs of a hidden state and its observation.

    Args:
      P: as in `tabular`.
      R: as in `tabular`.
      Z: [S, O] the chance of each observation on entering a state. If the action matters too, it is
        [A, S, O], and the first observation is drawn as if after action 0.
      start: as in `tabular`.
      noise: as in `tabular`.
      layout: as in `tabular`.
      reward_range: as in `tabular`.
      observations: [O] or [O, D], a number or a vector to show in place of each observation.
      show_unreachable: as in `tabular`.
    """
    (process, units), chances = _process(P, R, start, layout, reward_range), numbers("Z", Z)
    n_states = len(process.start)
    n_actions = process.transitions.shape[0] // n_states
    if chances.shape[:-1] not in ((n_states,), (n_actions, n_states)) or not chances.size:
        expected = f"[{n_states}, O] or [{n_actions}, {n_states}, O]"
        raise ValueError(f"Z has shape {chances.shape}; for this P it must be {expected}")
    rows = distributions("Z", chances)
    pairs, states, seen = process.observed(rows[np.arange(n_actions * n_states) % rows.shape[0]])
    symbols = np.arange(chances.shape[-1]) if observations is None else observations
    shown = _shown(symbols, chances.shape[-1], "observation")[seen]
    world = pairs.world("POMDP", units, noise, shown, show_unreachable=show_unreachable)
    return dataclasses.replace(world, origins=states.astype(np.int32))


def _process(
    P: Any, R: Any, start: Any, layout: str, reward_range: Any
) -> tuple[Process, Units | None]:
    tables = Layout(layout, P)
    rewards, name = tables.rewards(R)
    process = Process(tables.transitions, rewards, start_of(start, tables.n_states))
    return process, process.units(reward_range, name)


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


def garnet(
    n_states: int = 20,
    n_actions: int = 4,
    branching: int = 3,
    seed: int = 0,
    *,
    communicating: bool = True,
    noise: str = "none",
    show_unreachable: bool = False,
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
      show_unreachable: as in `tabular`.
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
    table = Table(sparse_rows(successors, probabilities), rewards, start_of(0, n_states))
    parameters = {"branching": branching, "seed": seed, "communicating": communicating}
    return finite_world(table, "Garnet", noise, parameters, show_unreachable=show_unreachable)
