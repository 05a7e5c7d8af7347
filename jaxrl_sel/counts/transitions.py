"""How often each next state followed each pair, in sparse, dense or split rows."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int, Shaped

from jaxrl_sel._util.checks import check_size
from jaxrl_sel._util.pytrees import Array, Number, T, pytree
from jaxrl_sel.counts.crowded import CrowdedRows
from jaxrl_sel.counts.rows import Rows, of_pairs
from jaxrl_sel.ops.blocks import claim_slots
from jaxrl_sel.ops.indexing import NOWHERE, add, at, gather, put, reduce_sum, slot_of, sum_slots
from jaxrl_sel.ops.precision import as_real, count_type

MAX_COUNTS = 2**27
VAST = 2**20  # entries of a table that is too large for a CPU's caches, so plans avoid reading it
_MAX_SHOWN = 2**24  # entries of a dense table that is made only to be read


def is_dense(n_states: int, branching: int) -> bool:
    """Whether a slot for every state beats K slots, which cost K² a pair to plan on."""
    return branching >= n_states or (branching > 8 and branching**2 >= 2 * n_states)


def row_width(n_states: int, branching: int) -> int:
    """K, the slots that each pair gets."""
    # With a single slot, XLA would copy the table at every step.
    return n_states if is_dense(n_states, branching) else max(2, branching)


def empty_rows(shape: tuple[int, ...], branching: int) -> Rows:
    """Zero counts for pairs of `shape` [..., S, A], with up to `branching` next states each."""
    dense = is_dense(shape[-2], branching)
    table = (*shape, row_width(shape[-2], branching))
    check_size("the table of counts, by model, state, action and next state,", table, MAX_COUNTS)
    return Rows(jnp.zeros(table, count_type()), None if dense else jnp.full(table, -1, np.int32))


class Block(NamedTuple):
    """Some pairs whose counts are stored in the same form.

    Attributes:
      rows: Their counts: [S, A, K] in the first block, and [N, 1, K] in a later one.
      pairs: The pair s·A + a of each row of a later block. None in the first.
      totals: The sum of each row, if that is stored.
      n_real: How many of its first states, and of its first slots, may hold counts.
    """

    rows: Rows
    pairs: Int[Array, " N"] | None
    totals: Array | None
    n_real: int | Array

    def select(self, tables: T) -> T:
        """The entries of `tables` [S, A, ...] for this block's pairs, in the shape of its rows."""
        return tables if self.pairs is None else of_pairs(tables, self.pairs)

    def pair_of(self, rows: Array) -> Array:
        """The pairs s·A + a of some of this block's `rows`, which are numbered from 0."""
        return rows if self.pairs is None else gather(self.pairs, rows)


@pytree
class TransitionCounts:
    """The counts N(s, a, y), in whichever of three forms suits the world.

    Sparse and dense rows are described in `Rows`. Split rows are sparse, with a second, dense table
    for the pairs of crowded states (see `crowded.py`).

    Code that treats each pair on its own need not know the form. It works on each of the `blocks`,
    and then calls `join`. The first block has a row for every pair, but where a later block has the
    same pair, only the sum of that row is true. `join` drops the results for such rows.

    Attributes:
      counts: The count in each slot. The pairs have the axes [S, A], or one flat axis for `add`.
      successors: The state in each slot, in order of first sight, or None if the rows are dense.
      totals: The sum of each row. It is stored only where adding up the rows would be slow.
      crowded: The second table, or None if the rows are not split.
    """

    counts: Int[Array, "*pairs K"]
    successors: Int[Array, "*pairs K"] | None
    totals: Int[Array, "*pairs"] | None = None
    crowded: CrowdedRows | None = None

    @property
    def is_split(self) -> bool:
        """Whether there are several blocks."""
        return self.crowded is not None

    @property
    def visits(self) -> Int[jax.Array, "*pairs"]:
        """N(s, a), how often each pair was played."""
        if self.totals is None:
            return jnp.sum(self.counts, -1, dtype=count_type())
        return jnp.asarray(self.totals)

    def add(
        self, pair: Array, next_state: Array, overflowed: Array, n: Number = 1
    ) -> tuple["TransitionCounts", Array, Array]:
        """Count one step `n` times, or a block [N] in which the pair `NOWHERE` is skipped.

        It also gives the slot of each step, and adds to `overflowed` the steps that found no slot.
        """
        crowded = self.crowded
        if crowded is not None:
            crowded, next_state = crowded.add(pair, next_state, n)
        successors, slot = self.successors, next_state
        if successors is not None and pair.ndim:
            successors, slot = claim_slots(successors, pair, next_state)
            overflowed += ((slot == successors.shape[1]) & (pair != NOWHERE)).sum(dtype=np.int32)
        elif successors is not None:
            slot = slot_of(at(successors, pair), next_state)
            successors = put(successors, next_state, pair, slot)
            overflowed += n * (slot == successors.shape[1])
        counts = add(self.counts, n, pair, slot)
        totals = None if self.totals is None else add(self.totals, n, pair)
        return TransitionCounts(counts, successors, totals, crowded), slot, overflowed

    def blocks(self, n_real: int | Array = int(NOWHERE)) -> tuple[Block, ...]:
        """The one or two blocks. The states from `n_real` on are padding."""
        first = Block(Rows(self.counts, self.successors), None, self.totals, n_real)
        if self.crowded is None:
            return (first,)
        return first, Block(Rows(self.crowded.counts, None), self.crowded.pairs, None, int(NOWHERE))

    def join(self, results: Sequence[T]) -> T:
        """Tables [S, A, ...] for all pairs, from such tables for each of the `blocks`."""
        return results[0] if self.crowded is None else self.crowded.overlay(*results)

    def map_rows(self, function: Callable[[Rows], T]) -> T:
        """`function`, which must treat each row on its own, of every pair's counts."""
        return self.join([function(block.rows) for block in self.blocks()])

    def most_frequent(self) -> Rows:
        """[S, A, K] all the counts, but only the K most frequent next states of a crowded pair."""
        rows = Rows(self.counts, self.successors)
        if self.crowded is None:
            return rows
        return self.crowded.overlay(rows, self.crowded.most_frequent(self.counts.shape[-1]))

    def in_one_table(self) -> Rows:
        """All the counts. Split rows become dense, or `most_frequent` if S·A·S is over 2**24."""
        n_states, n_actions, _ = self.counts.shape
        if self.crowded is None or n_states * n_actions * n_states > _MAX_SHOWN:
            return self.most_frequent()
        states = jnp.arange(n_states, dtype=np.int32).reshape(1, 1, -1)
        slots = (jnp.moveaxis(x, -1, 0)[..., None] for x in self.blocks()[0].rows if x is not None)
        dense = sum_slots(lambda count, state: jnp.where(state == states, count, 0), *slots)
        return Rows(self.crowded.overlay(dense, self.crowded.counts), None)

    def crowded_fraction(self, weights: Shaped[Array, " S"] | None) -> float | Array:
        """The fraction of the states that are crowded, each counted by its weight if it has one."""
        if self.crowded is None:
            return 0.0
        if weights is None:
            return len(self.crowded.states) / len(self.counts)
        n_crowded = reduce_sum(as_real(gather(weights, self.crowded.states)))
        return n_crowded / reduce_sum(as_real(weights))


def empty_transition_counts(
    shape: tuple[int, int, int], branching: int, crowded: Int[Array, " W"] | None
) -> TransitionCounts:
    """No steps yet, for (J, S, A) pairs on one flat axis. Only J = 1 allows `crowded` states."""
    flat = jax.tree.map(lambda x: x.reshape(-1, x.shape[-1]), empty_rows(shape, branching))
    second = None if crowded is None else CrowdedRows.empty(crowded, *shape[1:])
    totals = jnp.zeros(len(flat.values), count_type()) if flat.values.size >= VAST else None
    return TransitionCounts(flat.values, flat.successors, totals, second)
