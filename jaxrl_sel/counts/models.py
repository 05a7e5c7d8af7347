"""Counts in the form that is cheapest to add a step to.

Each table that a step touches costs about as much as the step's own draw, and so does each extra
axis. So pairs have one flat index, P = J·S·A.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, T, pytree, static
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.crowded import CrowdedRows
from jaxrl_sel.counts.joint import Joint, JointSize
from jaxrl_sel.counts.rewards import FixedRewardSums, RewardSums, empty_reward_sums
from jaxrl_sel.counts.step import Transition
from jaxrl_sel.counts.transitions import VAST, TransitionCounts, empty_rows
from jaxrl_sel.ops.blocks import claim_slots
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import NOWHERE, add, at, once, put, repeat, slot_of
from jaxrl_sel.ops.size_buckets import in_size_bucket, size_buckets_for


@pytree
class ModelCounts:
    """Every step so far, under each of J models.

    Attributes:
      transitions: [P, K] as in `Counts`.
      successors: [P, K] as in `Counts`, or None.
      totals: [P] as in `Counts`, or None.
      reward_sums: the rewards.
      overflowed: steps whose next state found no slot.
      n_states: [J] each model's real states, as of the last plan.
      joint: the steps by all the models' states at once, for a selector that asks for them.
      crowded: as in `Counts`, if J = 1.
      reachable: as in `Counts`, if J = 1.
      shape: (J, S, A).
      size_buckets: the numbers of rows that `on_unpadded` chooses from.
    """

    transitions: Array
    successors: Array | None
    totals: Array | None
    reward_sums: RewardSums
    overflowed: Array
    n_states: Array
    joint: Joint | None
    crowded: CrowdedRows | None
    reachable: Array | None
    shape: tuple[int, int, int] = static()
    size_buckets: tuple[int, ...] = static()

    def record(self, step: Transition) -> "ModelCounts":
        """Count one step, whose observations are the models' states [J]."""
        n_models, pairs = self.shape[0], self._pairs(step)
        if n_models == 1 and self.joint is None:
            return self._count(once(pairs[0]), step.reward, step.next_observation[0])[0]
        joint, places = (None, pairs) if self.joint is None else self.joint.record(step)

        def count(model: Array, model_counts: ModelCounts) -> ModelCounts:
            following = at(step.next_observation, model)
            model_counts, slot = model_counts._count(at(pairs, model), step.reward, following)
            if model_counts.joint is None:
                return model_counts
            return dataclasses.replace(
                model_counts, joint=model_counts.joint.follow(at(places, model) + slot)
            )

        return repeat(n_models, count, dataclasses.replace(self, joint=joint))

    def record_block(self, steps: Transition, kept: Array) -> "ModelCounts":
        """`record` for those of `steps` [N] that are `kept` [N]."""
        pairs = jnp.where(kept[:, None], self._pairs(steps), NOWHERE).ravel()
        rewards = steps.reward.repeat(self.shape[0])
        model_counts, slots = self._count(pairs, rewards, steps.next_observation.ravel())
        if self.joint is None:
            return model_counts
        joint, places = self.joint.record_block(steps, kept)
        places = jnp.where(pairs == NOWHERE, NOWHERE, places.ravel() + slots)
        return dataclasses.replace(model_counts, joint=joint.follow(places))

    def _pairs(self, step: Transition) -> Array:
        """[..., J] the pair that a step played under each model."""
        n_models, capacity, n_actions = self.shape
        firsts = np.arange(n_models, dtype=np.int32) * capacity
        return (firsts + step.observation) * n_actions + step.action[..., None]

    def _count(self, pair: Array, reward: Array, following: Array) -> tuple["ModelCounts", Array]:
        """Count one move, or a block [N] of them, and give its slot."""
        crowded = self.crowded
        if crowded is not None:
            crowded, following = crowded.add(pair, following)
        successors, slot, overflowed = self.successors, following, self.overflowed
        if successors is not None and pair.ndim:
            successors, slot = claim_slots(successors, pair, following)
            overflowed += ((slot == successors.shape[1]) & (pair != NOWHERE)).sum(dtype=np.int32)
        elif successors is not None:
            slot = slot_of(at(successors, pair), following)
            successors = put(successors, following, pair, slot)
            overflowed += slot == successors.shape[1]
        model_counts = dataclasses.replace(
            self,
            transitions=add(self.transitions, 1, pair, slot),
            successors=successors,
            totals=None if self.totals is None else add(self.totals, 1, pair),
            reward_sums=self.reward_sums.record(pair, reward),
            overflowed=overflowed,
            crowded=crowded,
        )
        return model_counts, slot

    def counts(self, model: Number, rows: int | None = None) -> Counts:
        """What a planner on one model reads, or the first `rows` of that."""
        rows = rows or self.shape[1]
        return self._counts(model, model * self.shape[1], rows, rows)

    def in_state(self, state: Array) -> Counts:
        """[1, A, ...] the counts of one state of the first model."""
        return self._counts(0, state, 1, self.shape[1])

    def _counts(self, model: Number, first: Number, rows: int, columns: int) -> Counts:
        shape = rows, self.shape[2]
        transitions, successors, totals, reward_sums = jax.tree.map(
            lambda x: lax.dynamic_slice_in_dim(x, first * shape[1], math.prod(shape)),
            (self.transitions, self.successors, self.totals, self.reward_sums),
        )
        if successors is None:
            transitions = transitions[:, :columns]
        rewards, squares = reward_sums.sums(
            TransitionCounts(transitions, successors, totals).visits
        )
        flat = Counts(transitions, successors, rewards, squares, totals=totals)
        counts = jax.tree.map(lambda table: table.reshape(*shape, *table.shape[1:]), flat)
        return dataclasses.replace(
            counts,
            n_states=at(self.n_states, model),
            crowded=self.crowded,
            reachable=self.reachable,
        )

    def on_unpadded(self, model: Number, work: Callable[[Counts], T]) -> T:
        """`work` on one model's counts less most of their padding, which its result gets back."""
        return in_size_bucket(
            self.size_buckets, at(self.n_states, model), lambda rows: work(self.counts(model, rows))
        )

    @property
    def total_reward(self) -> Sum:
        """All the reward so far."""
        return self.counts(0).rewards.total()


def under(model: Number, step: Transition) -> Transition:
    """One model's part of a step whose observations are all the models' states [J]."""
    return step._replace(
        observation=at(step.observation, model), next_observation=at(step.next_observation, model)
    )


def empty_model_counts(
    shape: tuple[int, int, int],
    branching: int,
    *,
    binary: bool,
    fixed: Array | None = None,
    joint: JointSize | None = None,
    smallest: int | None = None,
    crowded: Array | None = None,
    reachable: Array | None = None,
) -> ModelCounts:
    """A ledger of no steps.

    Args:
      shape: (J, S, A).
      branching: the most next states of a pair.
      binary: whether every reward is 0 or 1.
      fixed: [S, A] the rewards, if J = 1 and each pair always pays the same.
      joint: the size of the joint counts, if they are to be kept.
      smallest: the fewest states that a model may have, if that is below S.
      crowded: [W] states to keep apart, whose pairs may have more than `branching` next states.
      reachable: [S] as in `Spec`.
    """
    transitions, successors = jax.tree.map(
        lambda table: table.reshape(-1, table.shape[-1]), empty_rows(shape, branching)
    )
    n_pairs, width = transitions.shape
    reward_sums = empty_reward_sums(n_pairs, binary=binary)
    if fixed is not None:
        reward_sums = FixedRewardSums(jnp.asarray(fixed, np.float32).ravel())
    n_states = jnp.full(shape[0], shape[1], np.int32)
    together = None if joint is None else Joint.empty(joint, shape[2], width, binary=binary)
    size_buckets = size_buckets_for(shape[1], shape[2] * width, smallest or shape[1])
    apart = None if crowded is None else CrowdedRows.empty(crowded, *shape[1:])
    totals = jnp.zeros(n_pairs, np.int32) if transitions.size >= VAST else None
    tables = transitions, successors, totals, reward_sums, jnp.int32(0), n_states, together, apart
    return ModelCounts(*tables, reachable, shape, size_buckets)
