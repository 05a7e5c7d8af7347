"""An MDP in its user's units, whose rewards may depend on the next state, and its world."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxrl_sel.accounting.units import Units
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import FiniteWorld, check_world_size
from jaxrl_sel.envs.inputs import Namer
from jaxrl_sel.exact.table import Table, rows_of


class Process(NamedTuple):
    """A checked MDP.

    Attributes:
      transitions: [S·A, S], as in `Table`.
      rewards: what each of its stored entries pays.
      start: [S] the distribution of the first state.
    """

    transitions: sparse.csr_array
    rewards: np.ndarray
    start: np.ndarray

    def units(self, reward_range: Any, name: Namer) -> Units | None:
        """Those of a user's `reward_range`, or None, if it holds every reward."""
        if reward_range is None:
            return None
        units = Units.of(reward_range)
        for i in np.flatnonzero(~units.holds(self.rewards)):
            raise ValueError(
                f"{name(i)} is {self.rewards[i]:g}, outside reward_range, {units.ends}; widen that"
            )
        return units

    def world(
        self,
        name: str,
        units: Units | None,
        noise: str = "none",
        observations: np.ndarray | None = None,
        parameters: Any = None,
        **options: Any,
    ) -> FiniteWorld:
        """Its `finite_world`. One that shows only `observations` does not know its g*."""
        matrix, rows, paid = self.transitions, rows_of(self.transitions), self.rewards
        firsts = matrix.indptr[:-1]
        lows, highs = np.minimum.reduceat(paid, firsts), np.maximum.reduceat(paid, firsts)
        means = np.clip(np.bincount(rows, matrix.data * paid), lows, highs)
        table = Table(matrix, means.reshape(len(self.start), -1), self.start)
        payouts = None if np.array_equal(lows, highs) else paid
        world = finite_world(
            table, name, noise, parameters, observations, payouts, units, **options
        )
        return dataclasses.replace(world, knows_gain=observations is None)

    def observed(self, chances: sparse.csr_array) -> tuple["Process", np.ndarray, np.ndarray]:
        """The MDP on the possible pairs of a state and its observation, with those two [S'].

        `chances` [A·S, O] are those of each observation on entering a state. The first is drawn as
        if after action 0.
        """
        n_states, n_seen = len(self.start), chances.shape[1]
        n_actions = chances.shape[0] // n_states
        keys, numbers = np.unique(
            rows_of(chances) % n_states * n_seen + chances.indices, return_inverse=True
        )
        states, seen = divmod(keys, n_seen)
        entering = sparse.csr_array(
            (chances.data, numbers, chances.indptr), (chances.shape[0], len(keys))
        )

        matrix = self.transitions
        columns = rows_of(matrix) % n_actions * n_states + matrix.indices
        widths = np.add.reduceat(np.diff(chances.indptr)[columns], matrix.indptr[:-1])
        check_world_size(len(keys), n_actions, widths.max())
        spread = sparse.csr_array(
            (matrix.data, columns, matrix.indptr), (matrix.shape[0], chances.shape[0])
        )
        pairs = (states[:, None] * n_actions + np.arange(n_actions)).ravel()
        joint = (spread @ entering)[pairs].sorted_indices()
        paid = sparse.csr_array((self.rewards, matrix.indices, matrix.indptr), matrix.shape)
        rewards = paid[pairs[rows_of(joint)], states[joint.indices]]
        return Process(joint, rewards, self.start @ entering[:n_states]), states, seen


def summed(
    rows: np.ndarray,
    columns: np.ndarray,
    chances: np.ndarray,
    rewards: np.ndarray,
    start: np.ndarray,
    n_actions: int,
) -> Process:
    """From a list of moves. Repeated ones add up, and pay their mean."""
    n_states, kept = len(start), chances > 0
    keys, firsts, moves = np.unique((rows * n_states + columns)[kept], True, True)
    chances, rewards = chances[kept], rewards[kept]
    totals = np.bincount(moves, chances)
    means = (
        rewards[firsts] + np.bincount(moves, chances * (rewards - rewards[firsts][moves])) / totals
    )
    matrix = sparse.csr_array((totals, divmod(keys, n_states)), (n_states * n_actions, n_states))
    return Process(matrix, means, start)


def restarting(
    rows: np.ndarray,
    columns: np.ndarray,
    chances: np.ndarray,
    rewards: np.ndarray,
    ends: np.ndarray,
    start: np.ndarray,
    n_actions: int,
) -> Process:
    """As `summed`, but the moves that `ends` marks lead to the start distribution."""
    firsts = np.flatnonzero(start)
    check_world_size(len(start), n_actions, len(firsts) if ends.any() else 1)
    copies = np.where(ends, len(firsts), 1)
    rows, columns, chances, rewards, again = (
        x.repeat(copies) for x in (rows, columns, chances, rewards, ends)
    )
    columns[again] = np.tile(firsts, ends.sum())
    chances[again] *= start[columns[again]]
    return summed(rows, columns, chances, rewards, start, n_actions)
