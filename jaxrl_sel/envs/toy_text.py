"""Worlds from the tables of Gymnasium's toy-text environments."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import flag, non_negative, numbers, optional
from jaxrl_sel.envs.action_sets import action_sets, unless_all
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.envs.inputs import normalised, start_of
from jaxrl_sel.envs.processes import Process, restarting
from jaxrl_sel.exact.table import reachable, rows_of

_CLIFF_GOAL = 100.0


def from_gymnasium(
    id: Any,
    *,
    goal_reward: float | None = None,
    reward_range: Sequence[float] | None = None,
    action_mask: bool = False,
    **options: Any,
) -> FiniteWorld:
    """Makes a continuing world from Gymnasium's FrozenLake, Taxi, CliffWalking or a similar table.

    A step that would end an episode leads to the start distribution instead. Time limits and
    wrappers do not apply. States that cannot be reached are dropped, and the world's `origins`
    gives Gymnasium's number for each state that is left. This needs the `gymnasium` extra.

    Args:
      id: a name such as "FrozenLake-v1", or an environment whose `unwrapped` has a table `P`.
      goal_reward: a bonus for the steps that end an episode with the highest reward. By default it
        is 0, but 100 in CliffWalking, where every safe policy would otherwise have a gain of -1.
      reward_range: the rewards that agents see as 0 and 1, as in `tabular`.
      action_mask: whether a state has only the actions of the environment's `action_mask`. Taxi's
        leaves out the moves into walls, and the pick-ups and drop-offs that would fail.
      **options: passed to `gymnasium.make`, such as `is_slippery=False`.

    Returns:
      The solved world.

    Example:
      >>> lake = js.envs.from_gymnasium("FrozenLake-v1", is_slippery=False)
      >>> print(lake, f"{lake.gain:.3f}")
      <FrozenLake-v1: 11 states, 4 actions> 0.167
    """
    env = _make(id, options).unwrapped
    name = getattr(getattr(env, "spec", None), "id", type(env).__name__)
    if not (hasattr(env, "P") and hasattr(env, "initial_state_distrib")):
        raise ValueError(f"{name} has no tables P and initial_state_distrib; see from_function")
    if getattr(env, "fickle_passenger", False):
        raise ValueError(f"{name} keeps its fickle passenger outside its table; turn that off")
    n_states, n_actions = len(env.P), len(env.P[0])
    pairs = (env.P[s][a] for s in range(n_states) for a in range(n_actions))
    table = numbers(
        "P", [(row, *move) for row, transitions in enumerate(pairs) for move in transitions]
    )
    rows, probabilities, columns, rewards, ends = table[table[:, 1] != 0].T
    rows, columns, ends = rows.astype(int), columns.astype(int), ends > 0

    cliff = type(env).__name__ == "CliffWalkingEnv"
    bonus = non_negative("goal_reward", _CLIFF_GOAL * cliff if goal_reward is None else goal_reward)
    rewards = rewards + bonus * (ends & (rewards == rewards[ends].max(initial=-np.inf)))
    start = start_of(env.initial_state_distrib, n_states)
    continuing = restarting(rows, columns, probabilities, rewards, ends, start, n_actions)
    matrix = normalised(
        continuing.transitions, lambda row: "P[{}][{}]".format(*divmod(row, n_actions))
    )

    process = continuing._replace(transitions=matrix)
    if flag("action_mask", action_mask):
        if not callable(getattr(env, "action_mask", None)):
            raise ValueError(f"{name} has no action_mask, as Taxi has; leave that option out")
        masks = [env.action_mask(state) for state in range(n_states)]
        process = process.restricted(action_sets(masks, (n_states, n_actions)))
        name += ", masked"

    matrix, kept = process.transitions, reachable(process.transitions, start)
    process = Process(
        matrix[kept.repeat(n_actions)][:, kept],
        process.rewards[kept[rows_of(matrix) // n_actions]],
        start[kept],
        None if process.available is None else unless_all(process.available[kept]),
    )
    units = process.units(reward_range, lambda _: f"a reward of {name}")
    name += f", goal reward {bonus:g}" * (bonus > 0)
    world = process.world(name, units, parameters={"goal_reward": bonus})
    return dataclasses.replace(world, origins=np.flatnonzero(kept).astype(np.int32))


def _make(id: Any, options: dict[str, Any]) -> Any:
    if not isinstance(id, str):
        if options or not hasattr(id, "unwrapped"):
            raise ValueError("give the name of an environment, or else one that is made, alone")
        return id
    gymnasium = optional("gymnasium")
    try:
        return gymnasium.make(id, **options)
    except (gymnasium.error.Error, TypeError, KeyError) as error:
        raise ValueError(f"Gymnasium cannot make {id!r}: {error}") from error
