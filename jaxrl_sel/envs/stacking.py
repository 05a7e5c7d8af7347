"""Several finite worlds as one pytree."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from jaxrl_sel.envs.finite import FiniteWorld


def stack(worlds: Sequence[FiniteWorld]) -> FiniteWorld:
    """Join worlds with the same states, actions and noise along a first axis, for `jax.vmap`."""
    kinds = {
        (w.n_states, w.n_actions, w.n_observations, w.noise, w.payouts is not None) for w in worlds
    }
    if len(kinds) != 1:
        raise ValueError(
            "stack needs worlds that share (states, actions, observations, noise, payouts), "
            f"but got {sorted(kinds)}"
        )
    branching = max(w.successors.shape[2] for w in worlds)
    slots = max(len(w.moves) for w in worlds)

    def widen(world: FiniteWorld) -> FiniteWorld:
        padding = ((0, 0), (0, 0), (0, branching - world.successors.shape[2]))
        moves = world.moves.reshape(world.rewards.size, -1)
        return dataclasses.replace(
            world,
            successors=np.pad(world.successors, padding, constant_values=-1),
            probabilities=np.pad(world.probabilities, padding),
            moves=np.tile(moves, slots // len(world.moves)).reshape(-1, world.moves.shape[1]),
            payouts=None if world.payouts is None else np.pad(world.payouts, padding),
            origins=None,
            crowding=None,
            parameters={},
            name="stack",
            cells=None,
        )

    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(widen, worlds))
