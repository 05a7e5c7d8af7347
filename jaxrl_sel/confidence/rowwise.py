"""Sets that bound each pair from its row alone, and so can be built for any part of the table."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.confidence.bounds import as_capable_as
from jaxrl_sel.confidence.combinators import pooling_in
from jaxrl_sel.confidence.region import AnySet, BuiltSet, Combinator, Region, first_memory
from jaxrl_sel.confidence.rows import Favourite, Rows
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.transitions import Block, TransitionCounts
from jaxrl_sel.ops.precision import count_type


class RowwiseMemory(NamedTuple):
    """The memory of a `Rowwise` set.

    Attributes:
      blocks: The inner set's memory for each block of the counts.
      visits: The visits at the last plan, which tell whose memory is out of date. None if the inner
        set has no memory.
    """

    blocks: tuple[Any, ...]
    visits: Int[Array, "S A"] | None


@pytree
class Rowwise(Combinator):
    """Your promise that a set treats each pair on its own. Large worlds then run much faster.

    The set must bound each pair from that pair's samples alone, and let a pair without samples lead
    anywhere. Any memory must have the leading axes [S, A], and change only for pairs that were
    played. The set may then be called on any few rows. So `LazyEvi` builds only the rows that a
    plan needs, and a few states with many next states do not widen the rows of all the others.

    Attributes:
      confidence: The set. `optimistic(confidence, rowwise=True)` wraps it in this class.

    Example:
      >>> js.agents.optimistic(js.confidence.Rowwise(js.confidence.laplace))
      <optimistic (laplace): delta=0.05, rowwise=True, ...>
    """

    confidence: AnySet
    traits = AgentTraits(reads_crowded_rows=True)

    def init(self, spec: Spec) -> RowwiseMemory:
        """Makes the memory for the first plan.

        Args:
          spec: The sizes of the tables.

        Returns:
          The first memory of `confidence`, for each block of the counts.
        """
        if pooling_in(self.confidence) is not None:
            raise ValueError("a pooled set is not rowwise, since a pair's bounds depend on others")
        blocks = _first_memories(self.confidence, self.confidence, spec)
        pairs = spec.capacity, spec.n_actions
        return RowwiseMemory(blocks, None if blocks[0] is None else jnp.zeros(pairs, count_type()))

    def build(self, region: Region) -> BuiltSet:
        """Builds the set for each block of the counts.

        Args:
          region: The arguments of this plan.

        Returns:
          The set for all pairs.
        """
        table, last = region.estimate.split_counts, region.memory
        inner = region._replace(confidence=self.confidence, memory=last.blocks[0])
        if table is None:
            bounds, memory, _ = inner.build()
            built = BuiltSet(bounds, (memory,))
        else:
            blocks = zip(table.blocks(), last.blocks, strict=True)
            built = _joined(table, [_on_block(inner, *block) for block in blocks])
        visits = None if last.visits is None else region.estimate.visits
        return built._replace(memory=RowwiseMemory(built.memory, visits))


@pytree
class WithFallback(Combinator):
    """A set that rests on classes, with a rowwise `fallback` for the pairs of crowded states.

    Those pairs have too many next states to pool. `fallback` bounds their transitions, with a union
    bound over all SA pairs. It thus spends only their fraction of δ, and `confidence` has the rest.
    """

    confidence: AnySet
    fallback: AnySet
    traits = AgentTraits(reads_crowded_rows=True)

    def init(self, spec: Spec) -> tuple[Any, ...]:
        return _first_memories(self.confidence, self.fallback, spec)

    def build(self, region: Region) -> BuiltSet:
        table, memories = region.estimate.split_counts, region.memory
        inner = region._replace(confidence=self.confidence, memory=memories[0])
        if table is None:
            built = inner.build()
            return built._replace(memory=(built.memory,))
        reachable, existing = region.estimate.reachable, region.estimate.existing
        weights = reachable if existing is None else existing.sum(1, dtype=np.int32)
        delta = region.delta * (1 - table.crowded_fraction(weights))
        first = inner._replace(delta=delta).build()
        fallback = region._replace(confidence=self.fallback)
        return _joined(table, [first, _on_block(fallback, table.blocks()[1], memories[1])])


def _first_memories(first: AnySet, second: AnySet, spec: Spec) -> tuple[Any, ...]:
    """The memory of the set for each block, given the sets for the `first` and the `second`."""
    memory = first_memory(first, dataclasses.replace(spec, crowded=None))
    if spec.crowded is None:
        return (memory,)
    return memory, first_memory(second, Spec(len(spec.crowded) * spec.n_actions, 1, spec.capacity))


def _on_block(region: Region, block: Block, memory: Any) -> BuiltSet:
    estimate = region.estimate if block.pairs is None else region.estimate.part(block.pairs)
    return region._replace(estimate=estimate.with_rows(block.rows), memory=memory).build()


def _joined(table: TransitionCounts, parts: Sequence[BuiltSet]) -> BuiltSet:
    """One set from those of the blocks. The first has the rewards of all pairs."""
    sets = [part.bounds.transitions for part in parts]
    bounds = parts[0].bounds._replace(transitions=as_capable_as(sets, _JoinedRows(table, sets)))
    return BuiltSet(bounds, tuple(part.memory for part in parts), parts[0].pooled)


@dataclasses.dataclass(frozen=True)
class _JoinedRows:
    """A `RowSet` for all pairs, from one for each block of the `table`."""

    table: TransitionCounts
    sets: Sequence[Any]

    def __call__(self, bias: jax.Array) -> jax.Array:
        return self.table.join([rows(bias) for rows in self.sets])

    def favourite(self, bias: jax.Array) -> Favourite:
        return self.table.join([rows.favourite(bias) for rows in self.sets])

    def contains(self, rows: Rows) -> jax.Array:
        blocks = zip(self.sets, self.table.blocks(), strict=True)
        return self.table.join([part.contains(block.select(rows)) for part, block in blocks])
