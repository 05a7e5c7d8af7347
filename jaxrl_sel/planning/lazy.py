"""Value iteration that works out a confidence set for only the pairs that may be the best."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, T
from jaxrl_sel.confidence.bounds import Bounds, bounds_of
from jaxrl_sel.confidence.estimate import Estimate, of_pairs
from jaxrl_sel.counts.counts import VAST
from jaxrl_sel.ops.indexing import at, places_of, put, reduce_max, repeat
from jaxrl_sel.ops.vectorised import is_vectorised
from jaxrl_sel.planning.value_iteration import Solution, are_best

_ROWS, _ENTRIES = 32, 2048  # at least so many of each are worked out at once


def is_worthwhile(estimate: Estimate) -> bool:
    """Whether `LazySet` saves more time than its overhead and its second program cost."""
    n_states, n_actions, width = estimate.transitions.shape
    large = n_actions >= 4 and n_states * n_actions >= 512 and n_actions * width >= 32
    return (large or estimate.transitions.size >= VAST) and not is_vectorised()


class LazySet(NamedTuple):
    """A `confidence` set that bounds each pair by its own row alone, and its arguments."""

    confidence: Any
    estimate: Estimate
    delta: Number
    memory: Any

    def bounds(self) -> Bounds:
        return bounds_of(*self)[0]

    def backup(self, bias: jax.Array) -> jax.Array:
        """`Bounds.backup` for the best actions, and upper bounds below theirs for the rest.

        A pair's value is at most its reward plus max u. It is just that if the pair was never
        played, or if u is flat. The others are worked out once that bound is their state's best.
        """

        def with_due(values: Array, unknown: Array) -> tuple[Array, Array, Array]:
            return values, unknown, unknown & are_best(values.T).T

        def commit(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            values, unknown, due = carry
            values = self._worked_out(values, due, lambda part: part.bounds().backup(bias))
            return with_due(values, unknown & ~due)

        best = reduce_max(bias)
        most = jnp.minimum(self.bounds().rewards, 1) + best
        first = with_due(most, (self.estimate.visits > 0) & (bias < best).any())
        return jnp.asarray(lax.while_loop(lambda carry: carry[2].any(), commit, first)[0])

    def next_memory(self, visits: Array) -> Any:
        """The set's memory after this plan, given the `visits` [S, A] at the last."""
        played = self.estimate.visits != visits
        return self._worked_out(self.memory, played, lambda part: bounds_of(*part)[1])

    def _worked_out(self, tables: T, due: Array, find: Callable[["LazySet"], T]) -> T:
        """`tables` [S, A, ...], with what `find` gives on the pairs that are `due` [S, A]."""
        size = min(len(due), max(_ROWS, _ENTRIES // self.estimate.transitions.shape[-1]))
        pairs, n_due = places_of(due.ravel())
        pairs = jnp.pad(pairs, (0, size))  # so that the last slice is whole

        def some(i: Array, tables: T) -> T:
            own = lax.dynamic_slice_in_dim(pairs, i * size, size)
            estimate, memory = self.estimate.part(own), of_pairs(self.memory, own)
            found = find(self._replace(estimate=estimate, memory=memory))

            def write(j: Array, tables: T) -> T:
                return jax.tree.map(lambda x, y: put(x, at(y, j, 0), at(own, j)), tables, found)

            return repeat(jnp.minimum(size, n_due - i * size), write, tables)

        flat = jax.tree.map(lambda table: table.reshape(due.size, *table.shape[2:]), tables)
        flat = repeat(-(-n_due // size), some, flat)
        return jax.tree.map(lambda table: table.reshape(*due.shape, *table.shape[1:]), flat)

    def solve(self, evi: Callable[..., Solution], bias: Array, max_sweeps: Number) -> Solution:
        """What `evi(backup, bias, max_sweeps=...)` finds.

        Most plans take a sweep or two. Each lazy sweep builds its rows anew, so after A of them it
        is cheaper to build the whole set once.
        """
        few = jnp.minimum(self.estimate.n_actions, max_sweeps)
        begun = evi(self.backup, bias, max_sweeps=few)

        def carry_on() -> Solution:
            rest = evi(self.bounds().backup, begun.bias, max_sweeps=max_sweeps - few)
            return rest._replace(sweeps=few + rest.sweeps)

        return lax.cond(begun.converged | (few == max_sweeps), lambda: begun, carry_on)
