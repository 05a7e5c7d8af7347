"""The transitions that have been seen, as a list.

Tables of counts have unused slots and rows of padding. Work on a list does not grow with those.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.transitions import Block, TransitionCounts
from jaxrl_sel.ops.indexing import add, at, gather, put, reduce_sum, repeat
from jaxrl_sel.ops.precision import real_type
from jaxrl_sel.ops.vectorised import is_vectorised


class Entries(NamedTuple):
    """The first `length` of N entries each hold a pair and a state that has followed it.

    In the vectorised form each entry keeps its position in the table, and the rest have no weight.

    Attributes:
      pairs: The pairs' rows in their block, in increasing order.
      states: The next states.
      weights: How often each followed, or another weight for it.
      length: The number of entries in use.
    """

    pairs: Int[Array, " N"]
    states: Int[Array, " N"]
    weights: Float[Array, " N"]
    length: Int[Array, ""]

    def sums(self, shape: tuple[int, ...], values: Array | None) -> jax.Array:
        if is_vectorised():
            terms = self.weights * (1 if values is None else gather(values, self.states))
            return reduce_sum(terms.reshape(*shape, -1), -1)

        def one(i: Array, sums: Array) -> Array:
            value = 1 if values is None else at(values, at(self.states, i))
            return add(sums, at(self.weights, i) * value, at(self.pairs, i))

        return repeat(self.length, one, jnp.zeros(shape[0] * shape[1], real_type())).reshape(shape)


class TransitionList(NamedTuple):
    """The `entries` of each of the `blocks` of a `table`."""

    table: TransitionCounts
    blocks: tuple[Block, ...]
    entries: tuple[Entries, ...]

    @property
    def length(self) -> Array:
        """The number of transitions listed."""
        return sum((entries.length for entries in self.entries[1:]), self.entries[0].length)

    def sums(
        self, shape: tuple[int, ...], values: Float[Array, " S"] | None = None
    ) -> Float[jax.Array, "S A"]:
        """For pairs of `shape` (S, A), Σ weight × `values`[next state], or else Σ weight."""
        shapes = shape, *(block.rows.values.shape[:2] for block in self.blocks[1:])
        return self.table.join(
            [x.sums(y, values) for x, y in zip(self.entries, shapes, strict=True)]
        )

    def reweighted(self, weigh: Callable[[Entries], Array]) -> "TransitionList":
        """The same list with the weights that `weigh` gives. It sees each pair as s·A + a."""

        def of_block(block: Block, entries: Entries) -> Entries:
            weights = weigh(entries._replace(pairs=block.pair_of(entries.pairs)))
            return entries._replace(weights=weights)

        return self._replace(entries=tuple(map(of_block, self.blocks, self.entries)))


def moves_in(counts: Counts) -> TransitionList:
    """All the transitions that were counted, weighted by their counts."""
    blocks = counts.table.blocks(counts.real_rows)
    return TransitionList(counts.table, blocks, tuple(map(_entries_of, blocks)))


def _entries_of(block: Block) -> Entries:
    """The counts that are not 0. It reads neither padding nor rows that are known to be empty."""
    n_rows, n_actions, width = block.rows.values.shape
    rows = jax.tree.map(lambda table: table.reshape(-1, width), block.rows)
    if is_vectorised():
        pairs, states = jnp.indices(rows.values.shape, np.int32)[0], jnp.maximum(rows.states, 0)
        weights, length = rows.values.astype(real_type()), (rows.values > 0).sum(dtype=np.int32)
        return Entries(pairs.ravel(), states.ravel(), weights.ravel(), length)

    def of_pair(pair: Array, entries: Entries) -> Entries:
        def of_slot(slot: Array, entries: Entries) -> Entries:
            count, end = at(rows.values, pair, slot), entries.length
            # Every slot is written, and an empty one is then written over.
            columns = map(put, entries[:3], (pair, rows.state_in(pair, slot), count), [end] * 3)
            return Entries(*columns, end + (count > 0))  # type: ignore[call-arg]

        played = True if block.totals is None else at(block.totals.ravel(), pair) > 0
        return repeat(played * jnp.minimum(width, block.n_real), of_slot, entries)

    blanks = (jnp.zeros(rows.values.size, dtype) for dtype in (np.int32, np.int32, real_type()))
    empty = Entries(*blanks, jnp.int32(0))  # type: ignore[call-arg]
    return repeat(jnp.minimum(n_rows, block.n_real) * n_actions, of_pair, empty)
