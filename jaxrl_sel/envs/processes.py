"""An MDP with a reward for each transition, as tables, files and Gymnasium give it."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse

from jaxrl_sel.accounting.units import Units
from jaxrl_sel.envs.action_sets import copied_pairs, unless_all
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import FiniteWorld, check_world_size
from jaxrl_sel.envs.inputs import Namer
from jaxrl_sel.exact.table import Table, rows_of


class Process(NamedTuple):
    """A checked Markov decision process, in the user's units.

    Attributes:
      transitions: a sparse matrix [S·A, S], as in `Table`.
      rewards: the reward r(s, a, s') of each of its stored entries.
      start: the distribution of the first state.
      available: the pairs that exist, or None if all do. The others are their `copied_pairs`.
    """

    transitions: sparse.csr_array
    rewards: Float[np.ndarray, " E"]
    start: Float[np.ndarray, " S"]
    available: Bool[np.ndarray, "S A"] | None = None

    def restricted(self, available: Bool[np.ndarray, "S A"]) -> "Process":
        """The process that has only the `available` pairs."""
        matrix, pairs = self.transitions, copied_pairs(available)
        numbered = sparse.csr_array((np.arange(matrix.nnz), *_pattern(matrix)), matrix.shape)[pairs]
        copied = sparse.csr_array((matrix.data[numbered.data], *_pattern(numbered)), matrix.shape)
        return Process(copied, self.rewards[numbered.data], self.start, unless_all(available))

    def units(self, reward_range: Sequence[float] | None, name: Namer) -> Units | None:
        """The units of `reward_range`, which must hold every reward. None if it is None."""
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
        parameters: Mapping[str, float] | None = None,
        **options: Any,
    ) -> FiniteWorld:
        """Builds its `finite_world`. If agents see only `observations`, g* is left unknown."""
        matrix, rows, rewards = self.transitions, rows_of(self.transitions), self.rewards
        firsts = matrix.indptr[:-1]
        lows, highs = np.minimum.reduceat(rewards, firsts), np.maximum.reduceat(rewards, firsts)
        means = np.clip(np.bincount(rows, matrix.data * rewards), lows, highs)
        table = Table(matrix, means.reshape(len(self.start), -1), self.start)
        payouts = None if np.array_equal(lows, highs) else rewards
        world = finite_world(
            table,
            name,
            noise,
            parameters,
            observations,
            payouts,
            units,
            available=self.available,
            **options,
        )
        return dataclasses.replace(world, knows_gain=observations is None)

    def observed(self, emissions: sparse.csr_array) -> tuple["Process", np.ndarray, np.ndarray]:
        """Turns a POMDP into an MDP on the possible pairs of a hidden state and an observation.

        Args:
          emissions: [A·S, O] the probability of each observation, given the action and the state
            entered. The first observation is drawn as if after action 0.

        Returns:
          The MDP, and the hidden state and the observation of each of its states.
        """
        n_states, n_observations = len(self.start), emissions.shape[1]
        n_actions = emissions.shape[0] // n_states
        keys, numbers = np.unique(
            rows_of(emissions) % n_states * n_observations + emissions.indices, return_inverse=True
        )
        states, observations = divmod(keys, n_observations)
        entering = sparse.csr_array(
            (emissions.data, numbers, emissions.indptr), (emissions.shape[0], len(keys))
        )

        matrix = self.transitions
        columns = rows_of(matrix) % n_actions * n_states + matrix.indices
        widths = np.add.reduceat(np.diff(emissions.indptr)[columns], matrix.indptr[:-1])
        check_world_size(len(keys), n_actions, widths.max())
        by_action = sparse.csr_array(
            (matrix.data, columns, matrix.indptr), (matrix.shape[0], emissions.shape[0])
        )
        pairs = (states[:, None] * n_actions + np.arange(n_actions)).ravel()
        joint = (by_action @ entering)[pairs].sorted_indices()
        reward_matrix = sparse.csr_array(
            (self.rewards, matrix.indices, matrix.indptr), matrix.shape
        )
        rewards = reward_matrix[pairs[rows_of(joint)], states[joint.indices]]
        start = self.start @ entering[:n_states]
        available = None if self.available is None else self.available[states]
        return Process(joint, rewards, start, available), states, observations


def _pattern(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    return matrix.indices, matrix.indptr


def restarting(
    rows: np.ndarray,
    columns: np.ndarray,
    probabilities: np.ndarray,
    rewards: np.ndarray,
    ends: np.ndarray,
    start: np.ndarray,
    n_actions: int,
) -> Process:
    """Makes an episodic MDP continuing, by leading each episode's last step back to the start.

    Args:
      rows: [E] the pair s·A + a of each transition. A transition may be listed several times.
      columns: [E] its next state.
      probabilities: [E] its probability.
      rewards: [E] its reward.
      ends: [E] whether it ends an episode.
      start: [S] the distribution of the first state.
      n_actions: A.

    Returns:
      The continuing MDP.
    """
    start_states = np.flatnonzero(start)
    check_world_size(len(start), n_actions, len(start_states) if ends.any() else 1)
    copies = np.where(ends, len(start_states), 1)
    rows, columns, probabilities, rewards, restarts = (
        x.repeat(copies) for x in (rows, columns, probabilities, rewards, ends)
    )
    columns[restarts] = np.tile(start_states, ends.sum())
    probabilities[restarts] *= start[columns[restarts]]

    # Repeated transitions add their probabilities, and take the mean of their rewards.
    n_states, kept = len(start), probabilities > 0
    keys, firsts, inverse = np.unique((rows * n_states + columns)[kept], True, True)
    probabilities, rewards = probabilities[kept], rewards[kept]
    totals = np.bincount(inverse, probabilities)
    deviations = np.bincount(inverse, probabilities * (rewards - rewards[firsts][inverse]))
    matrix = sparse.csr_array((totals, divmod(keys, n_states)), (n_states * n_actions, n_states))
    return Process(matrix, rewards[firsts] + deviations / totals, start)
