"""Counts by the states of all J models at once.

They give the counts of any two models together, at J increments a step instead of J². Few of the
combinations of states occur, so those that do are kept in a hash table.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import check_size
from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.counts.rewards import Moments, RewardSums, empty_reward_sums
from jaxrl_sel.counts.step import Transition
from jaxrl_sel.counts.transitions import MAX_COUNTS, row_width
from jaxrl_sel.ops.blocks import claim_slots
from jaxrl_sel.ops.indexing import NOWHERE, add, at, once, put, slot_of
from jaxrl_sel.ops.precision import as_count, count_type

_BUCKET = 16  # its last cell takes the combinations that find no other, and is never read
_CELLS_PER_STATE = 24
_MAX_ENTRIES = 2**23


class JointSize(NamedTuple):
    """The most states of each model, and the buckets of the hash table."""

    capacities: tuple[int, ...]
    buckets: int


def buckets_for(capacities: Sequence[int], n_actions: int, branching: int) -> int:
    """Enough for the combinations that such models usually have, within a fixed memory."""
    width = row_width(max(capacities), branching)
    slots = sum(min(width, capacity) for capacity in capacities)
    wanted = min(4 * math.prod(capacities), _CELLS_PER_STATE * sum(capacities))
    affordable = _MAX_ENTRIES // (n_actions * (slots + 2) + len(capacities))
    return min(wanted, affordable) // _BUCKET + 1


def _cell(bucket: Array, slot: Array) -> Array:
    return bucket * _BUCKET + jnp.minimum(slot, _BUCKET - 1)


@pytree
class Joint:
    """Steps by combination of states and by action.

    The hash table has X cells, in buckets of 16. Each cell holds one combination, and has a row for
    each action, which makes R = X·A rows.

    Steps from a combination that finds no cell are left out. That depends on where a step began
    and not on how it went, so the rest remain a fair sample.

    Attributes:
      tags: [X / 16, 16] a hash of the combination in each cell, or -1.
      states: [X, J] the combinations.
      visits: [R] steps taken.
      reward_sums: their rewards.
      following: [R·W] by row and then by model, how often each slot of its pair followed.
      skipped: steps that were left out.
      capacities: the most states of each model.
      widths: the slots of each model, which add up to W.
    """

    tags: Array
    states: Array
    visits: Array
    reward_sums: RewardSums
    following: Array
    skipped: Array
    capacities: tuple[int, ...] = static()
    widths: tuple[int, ...] = static()

    @classmethod
    def empty(cls, size: JointSize, n_actions: int, width: int, *, binary: bool) -> Self:
        """No steps yet, for models whose pairs have up to `width` slots."""
        capacities, buckets = size
        widths = tuple(min(width, capacity) for capacity in capacities)
        rows = buckets * _BUCKET * n_actions
        check_size("the joint counts of the models", (rows, sum(widths)), MAX_COUNTS)
        return cls(
            tags=jnp.full((buckets, _BUCKET), -1, np.int32),
            states=jnp.zeros((buckets * _BUCKET, len(widths)), np.int32),
            visits=jnp.zeros(rows, count_type()),
            reward_sums=empty_reward_sums(rows, binary=binary),
            following=jnp.zeros(rows * sum(widths), count_type()),
            skipped=as_count(0),
            capacities=capacities,
            widths=widths,
        )

    @property
    def n_actions(self) -> int:
        return len(self.visits) // len(self.states)

    @property
    def starts(self) -> np.ndarray:
        """[J] where each model's slots begin, among the W."""
        return np.cumsum((0, *self.widths[:-1]), dtype=np.int32)

    @property
    def in_use(self) -> Array:
        """[R] whether each row holds steps."""
        cells = jnp.arange(len(self.visits), dtype=np.int32) // self.n_actions
        return (self.visits > 0) & (cells % _BUCKET < _BUCKET - 1)

    def record(
        self, step: Transition, n: Number = 1, moments: Moments | None = None
    ) -> tuple["Joint", Array]:
        """Count a step from the states [J], `n` times. Give each model's offset in `following`."""
        bucket, tag = self._hashed(step.observation)
        cell = once(_cell(bucket, slot_of(at(self.tags, bucket), tag)))
        tags = put(self.tags, tag, cell // _BUCKET, cell % _BUCKET)
        return self._count(tags, cell, step, lambda index: index, n, moments)

    def record_block(self, steps: Transition, kept: Array) -> tuple["Joint", Array]:
        """`record` for those of `steps` [N] that are `kept` [N]."""

        def if_kept(index: Array) -> Array:
            return jnp.where(kept, index, NOWHERE)

        buckets, tags = self._hashed(steps.observation)
        tags, slots = claim_slots(self.tags, if_kept(buckets), tags)
        return self._count(tags, _cell(buckets, slots), steps, if_kept)

    def _hashed(self, states: Array) -> tuple[Array, Array]:
        """The bucket and the tag of `states` [..., J]."""
        # Multiply-shift hashing: the high bits of a sum of products with random odd numbers.
        factors = np.random.RandomState(0).randint(2**31, size=(2, len(self.widths))) * 2 + 1
        products = factors.astype(np.uint32) * states.astype(np.uint32)[..., None, :]
        first, second = products.sum(-1, dtype=np.uint32).T
        return ((first >> 12) % len(self.tags)).astype(np.int32), (second >> 1).astype(np.int32)

    def _count(
        self,
        tags: Array,
        cell: Array,
        step: Transition,
        if_kept: Callable[[Array], Array],
        n: Number = 1,
        moments: Moments | None = None,
    ) -> tuple["Joint", Array]:
        row = cell * self.n_actions + step.action
        skipped = (cell % _BUCKET == _BUCKET - 1) & (if_kept(cell) == cell)
        joint = dataclasses.replace(
            self,
            tags=tags,
            states=put(self.states, step.observation, if_kept(cell)),
            visits=add(self.visits, n, if_kept(row)),
            reward_sums=self.reward_sums.record(if_kept(row), step.reward, n, moments),
            skipped=self.skipped + n * skipped.sum(dtype=np.int32),
        )
        return joint, row[..., None] * sum(self.widths) + self.starts

    def add_next_state(self, entry: Array, n: Number = 1) -> "Joint":
        """Count the next state under one model, at its `entry` of `following`, or a block [N]."""
        return dataclasses.replace(self, following=add(self.following, n, entry))
