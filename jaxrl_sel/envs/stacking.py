"""Several finite worlds as one pytree."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_sel.counts.counts import row_width
from jaxrl_sel.envs.alias import tiled
from jaxrl_sel.envs.finite import FiniteWorld


def stack(worlds: Sequence[FiniteWorld]) -> FiniteWorld:
    """Joins finite worlds along a new first axis, for `jax.vmap`. Each runs as it does alone.

    The worlds must agree in their numbers of states and actions, their kind of observation and
    their noise. They must also agree in their number of crowded states (the few with many next
    states) and in the branching of the rest, because these decide how agents store and pool
    counts. If they differ in their branching, an agent that estimates profiles refuses the stack.

    Args:
      worlds: finite worlds, such as those of `tabular`.

    Returns:
      One world, each of whose tables has a first axis over `worlds`.

    Example:
      >>> rivers = js.envs.stack([js.envs.river_swim(6, forward=p) for p in (0.3, 0.6)])
      >>> rivers.gain.shape, rivers.rewards.shape
      ((2,), (2, 6, 2))
    """
    if not len(worlds) or not all(isinstance(world, FiniteWorld) for world in worlds):
        raise TypeError("stack takes a list of finite worlds, such as those of js.envs.tabular")
    kinds = [_kind(world) for world in worlds]
    for i, kind in enumerate(kinds):
        for what in (what for what, value in kind.items() if value != kinds[0][what]):
            raise ValueError(
                f"stack needs worlds that share their {what}, but world 0 has {kinds[0][what]} and "
                f"world {i} has {kind[what]}; stack each kind apart"
            )
    n_next = max(w.successors.shape[2] for w in worlds)
    n_digits = max(len(w.accounts.scales["reward"]) for w in worlds)
    n_pairs, branching = worlds[0].rewards.size, max(w.branching for w in worlds)
    n_slots = max(len(w.moves) for w in worlds) // n_pairs
    widened = len({row_width(w.n_states, w.branching) for w in worlds}) > 1
    any_unreachable = any(w.reachable is not None for w in worlds)
    any_unavailable = any(w.available is not None for w in worlds)

    def padded(table: Any, value: int = 0) -> Any:
        if table is None:
            return None
        return np.pad(table, ((0, 0), (0, 0), (0, n_next - table.shape[2])), constant_values=value)

    def by_slot(table: Any, rows_per_slot: int) -> np.ndarray:
        """A `table` with rows for each slot of the alias tables, tiled to `n_slots` slots."""
        rows = np.reshape(table, (n_pairs, -1, rows_per_slot, table.shape[1]))
        return tiled(rows, n_slots).reshape(-1, table.shape[1])

    def widen(world: FiniteWorld) -> FiniteWorld:
        accounts, reachable = world.accounts.padded(n_digits), world.reachable
        if world.payouts is not None and world.noise != "bernoulli":
            digits = {**accounts.digits, "reward": by_slot(accounts.digits["reward"], 2)}
            accounts = dataclasses.replace(accounts, digits=digits)
        if any_unreachable and reachable is None:
            reachable = np.ones(world.n_observations, bool)
        if any_unavailable and world.available is None:
            every, seen = np.ones(world.rewards.shape, bool), None
            if world.observations is not None:
                seen = np.ones((world.n_observations, world.n_actions), bool)
            world = dataclasses.replace(world, available=every, available_by_observation=seen)
        return dataclasses.replace(
            world,
            successors=padded(world.successors, -1),
            probabilities=padded(world.probabilities),
            payouts=padded(world.payouts),
            unit_payouts=padded(world.unit_payouts),
            moves=by_slot(world.moves, 1),
            accounts=accounts,
            reachable=reachable,
            branching=branching,
            widened=widened,
            origins=None,
            parameters={},
            name="stack",
            cells=None,
            penalty=None,
        )

    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(widen, worlds))


def _kind(world: FiniteWorld) -> dict[str, Any]:
    """The properties that a stack's worlds must agree in, under their names in the error."""
    seen, crowding = world.observations, world.crowding
    return {
        "states and actions": world.rewards.shape,
        "number of observations": world.n_observations,
        "kind of observation": "its state" if seen is None else f"{seen.dtype}{list(seen.shape)}",
        "noise": world.noise,
        "rewards' dependence on the next state": "none" if world.payouts is None else "some",
        "crowded states, those few with many next states": "none"
        if crowding is None
        else f"{len(crowding.states)} beside states with {crowding.others} next states",
    }
