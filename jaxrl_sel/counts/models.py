"""The counts of a run under each of its J models, in the form that is cheapest to add a step to.

Each table that a step touches costs about as much as drawing the step, and so does each extra axis.
So the pairs of all models share one flat axis, of length P = J·S·A.
"""

import dataclasses
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, Number, T, pytree, static
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.joint import Joint, JointSize
from jaxrl_sel.counts.rewards import (
    FixedRewardSums,
    Moments,
    RewardSums,
    empty_reward_sums,
    empty_unbounded_sums,
)
from jaxrl_sel.counts.rows import Rows
from jaxrl_sel.counts.step import Transition
from jaxrl_sel.counts.transitions import TransitionCounts, empty_transition_counts
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import NOWHERE, at, once, repeat
from jaxrl_sel.ops.precision import as_count, real_type, widened
from jaxrl_sel.ops.size_buckets import in_size_bucket, size_buckets_for


@pytree
class ModelCounts:
    """Every step so far, under each of J models.

    Attributes:
      table: The transitions of the P pairs.
      reward_sums: Their rewards.
      overflowed: The number of steps whose next state found no free slot.
      n_states: Each model's real states, as of the last plan.
      joint: The steps by all the models' states at once, for a selector that asks for them.
      reachable: As in `Counts`, if J = 1.
      shape: (J, S, A).
      size_buckets: The numbers of rows that `on_unpadded` chooses from.
      available: Each model's available pairs as of the last plan, or None if all are.
      noise_scale: As in `Counts`. It is one number unless the agent sees the world's states.
    """

    table: TransitionCounts
    reward_sums: RewardSums
    overflowed: Int[Array, ""]
    n_states: Int[Array, " J"]
    joint: Joint | None
    reachable: Bool[Array, " S"] | None
    shape: tuple[int, int, int] = static()
    size_buckets: tuple[int, ...] = static()
    available: Bool[Array, "J S A"] | None = None
    noise_scale: Float[Array, "*pairs"] | None = None

    @property
    def transitions(self) -> Int[Array, "P K"]:
        """As in `Counts`, for all models."""
        return self.table.counts

    @property
    def successors(self) -> Int[Array, "P K"] | None:
        """As in `Counts`, for all models."""
        return self.table.successors

    def record(
        self, step: Transition, n: Number = 1, moments: Moments | None = None
    ) -> "ModelCounts":
        """Count one step `n` times, whose observations are the models' states [J].

        If the `n` rewards differ, give their `moments`, which replace the step's reward.
        """
        n_models, pairs = self.shape[0], self._pairs(step)
        if n_models == 1 and self.joint is None:
            return self._count(once(pairs[0]), step.reward, step.next_observation[0], n, moments)[0]
        joint, offsets = (
            (None, pairs) if self.joint is None else self.joint.record(step, n, moments)
        )

        def count(model: Array, counts: ModelCounts) -> ModelCounts:
            next_state = at(step.next_observation, model)
            counts, slot = counts._count(at(pairs, model), step.reward, next_state, n, moments)
            if counts.joint is None:
                return counts
            joint = counts.joint.add_next_state(at(offsets, model) + slot, n)
            return dataclasses.replace(counts, joint=joint)

        return repeat(n_models, count, dataclasses.replace(self, joint=joint))

    def record_block(self, steps: Transition, kept: Bool[Array, " N"]) -> "ModelCounts":
        """`record` for those of N `steps` that are `kept`."""
        pairs = jnp.where(kept[:, None], self._pairs(steps), NOWHERE).ravel()
        rewards = steps.reward.repeat(self.shape[0])
        counts, slots = self._count(pairs, rewards, steps.next_observation.ravel())
        if self.joint is None:
            return counts
        joint, offsets = self.joint.record_block(steps, kept)
        entries = jnp.where(pairs == NOWHERE, NOWHERE, offsets.ravel() + slots)
        return dataclasses.replace(counts, joint=joint.add_next_state(entries))

    def _pairs(self, step: Transition) -> Array:
        """[..., J] the pair that a step played under each model."""
        n_models, capacity, n_actions = self.shape
        firsts = np.arange(n_models, dtype=np.int32) * capacity
        return (firsts + step.observation) * n_actions + step.action[..., None]

    def _count(
        self,
        pair: Array,
        reward: Array,
        next_state: Array,
        n: Number = 1,
        moments: Moments | None = None,
    ) -> tuple["ModelCounts", Array]:
        """Count one step of one model `n` times, or a block [N] of them, and give its slot."""
        table, slot, overflowed = self.table.add(pair, next_state, self.overflowed, n)
        sums = self.reward_sums.record(pair, reward, n, moments)
        return dataclasses.replace(self, table=table, reward_sums=sums, overflowed=overflowed), slot

    def counts(self, model: int | Array, rows: int | None = None) -> Counts:
        """What a planner on one model reads, or the first `rows` of that."""
        rows = rows or self.shape[1]
        counts = self._counts(model, model * self.shape[1], rows, rows)
        available = None if self.available is None else at(self.available, model)[:rows]
        return dataclasses.replace(counts, available=available, noise_scale=self.noise_scale)

    def in_state(self, state: Array) -> Counts:
        """[1, A, ...] all the counts of one state of the first model."""
        counts = self._counts(0, state, 1, self.shape[1])
        if counts.crowded is None:
            return counts
        rows = Rows(counts.transitions[0], counts.successors[0])  # type: ignore[index]
        dense = counts.crowded.of_state(state, rows.dense(self.shape[1]))[None]
        return dataclasses.replace(
            counts, transitions=dense, successors=None, crowded=None, totals=counts.visits
        )

    def _counts(self, model: int | Array, first: int | Array, rows: int, columns: int) -> Counts:
        """The counts of `rows` states from the `first`. Dense rows keep only `columns` slots."""
        shape = rows, self.shape[2]
        table, reward_sums = jax.tree.map(
            lambda x: lax.dynamic_slice_in_dim(x, first * shape[1], math.prod(shape)),
            (dataclasses.replace(self.table, crowded=None), self.reward_sums),
        )
        if table.successors is None:
            table = dataclasses.replace(table, counts=table.counts[:, :columns])
        rewards, squares = reward_sums.sums(table.visits)
        flat = Counts(table.counts, table.successors, rewards, squares, totals=table.totals)
        return dataclasses.replace(
            jax.tree.map(lambda x: x.reshape(*shape, *x.shape[1:]), flat),
            n_states=at(self.n_states, model),
            crowded=self.table.crowded,
            reachable=self.reachable,
        )

    def on_unpadded(self, model: int | Array, work: Callable[[Counts], T]) -> T:
        """`work` on one model's counts without most of their padding. Its result is padded."""
        return in_size_bucket(
            self.size_buckets, at(self.n_states, model), lambda rows: work(self.counts(model, rows))
        )

    def n_pairs(self, model: Array | None = None) -> Array:
        """[J] the available pairs of each model's real states, or those of one `model`."""
        if self.available is None:
            return (self.n_states if model is None else at(self.n_states, model)) * self.shape[2]
        real = jnp.arange(self.shape[1], dtype=np.int32) < self.n_states[:, None]
        n_pairs = (self.available & real[..., None]).sum((1, 2), dtype=np.int32)
        return n_pairs if model is None else at(n_pairs, model)

    @property
    def total_reward(self) -> Sum:
        """All the reward so far."""
        return self.counts(0).rewards.total()


def under(model: int | Array, step: Transition) -> Transition:
    """One model's part of a step whose observations are all the models' states [J]."""
    return step._replace(
        observation=at(step.observation, model), next_observation=at(step.next_observation, model)
    )


def empty_model_counts(
    shape: tuple[int, int, int],
    branching: int,
    *,
    binary: bool,
    fixed: Float[Array, "S A"] | None = None,
    joint: JointSize | None = None,
    smallest: int | None = None,
    crowded: Int[Array, " W"] | None = None,
    reachable: Bool[Array, " S"] | None = None,
    available: Bool[Array, "J S A"] | None = None,
    noise_scale: Float[Array, "*pairs"] | None = None,
) -> ModelCounts:
    """The counts before the first step.

    Args:
      shape: (J, S, A).
      branching: The most next states of a pair.
      binary: Whether every reward is 0 or 1.
      fixed: The rewards, if J = 1 and each pair always gives the same reward.
      joint: The size of the joint counts, if they are to be kept.
      smallest: The fewest states that a model may have, if that is below S.
      crowded: The states that get dense rows, and so may have more than `branching` next states.
      reachable: As in `Spec`.
      available: Each model's available pairs.
      noise_scale: As in `Spec`.
    """
    table = empty_transition_counts(shape, branching, crowded)
    n_pairs, width = table.counts.shape
    reward_sums = empty_reward_sums(n_pairs, binary=binary)
    if fixed is not None:
        reward_sums = FixedRewardSums(jnp.asarray(fixed, real_type()).ravel())
    if noise_scale is not None:
        reward_sums = empty_unbounded_sums(shape, noise_scale)
    return ModelCounts(
        table=table,
        reward_sums=reward_sums,
        n_states=jnp.full(shape[0], shape[1], np.int32),
        joint=None if joint is None else Joint.empty(joint, shape[2], width, binary=binary),
        overflowed=as_count(0),
        reachable=reachable,
        shape=shape,
        size_buckets=size_buckets_for(shape[1], shape[2] * width, smallest or shape[1]),
        available=available,
        noise_scale=widened(noise_scale),
    )
