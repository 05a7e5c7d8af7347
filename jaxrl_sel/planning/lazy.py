"""Value iteration that works out a confidence set for only the pairs that may be the best."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_sel.confidence.bounds import Bounds, bounds_of
from jaxrl_sel.confidence.estimate import Estimate, of_pairs
from jaxrl_sel.core.counts import VAST
from jaxrl_sel.core.tables import at, largest, places_of, put, repeat
from jaxrl_sel.core.trees import Array, Number
from jaxrl_sel.core.wide import is_wide
from jaxrl_sel.planning.value_iteration import Solution, are_best

_ROWS, _ENTRIES = 32, 2048  # at least so many of each are worked out at once


def is_worthwhile(estimate: Estimate) -> bool:
    """Whether `LazySet` saves more time than its overhead and its second program cost."""
    n_states, n_actions, width = estimate.transitions.shape
    large = n_actions >= 4 and n_states * n_actions >= 512 and n_actions * width >= 32
    return (large or estimate.transitions.size >= VAST) and not is_wide()


class LazySet(NamedTuple):
    """A `confidence` set that bounds each pair by its own row alone, and its arguments."""

    confidence: Any
    estimate: Estimate
    delta: Number
    memory: Any

    def bounds(self) -> Bounds:
        return bounds_of(*self)[0]

    def part(self, pairs: Array) -> "LazySet":
        return self._replace(
            estimate=self.estimate.part(pairs), memory=of_pairs(self.memory, pairs)
        )

    def backup(self, bias: jax.Array) -> jax.Array:
        """`Bounds.backup` for the best actions, and upper bounds below theirs for the rest.

        A pair's value is at most its reward plus max u. It is just that if the pair was never
        played, or if u is flat. The others are worked out once that bound is their state's best.
        """

        def with_due(values: Array, unknown: Array) -> tuple[Array, Array, Array]:
            return values, unknown, unknown & are_best(values.T).T

        def settle(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            values, unknown, due = carry
            return with_due(self._worked_out(values, due, bias), unknown & ~due)

        best = largest(bias)
        most = jnp.minimum(self.bounds().rewards, 1) + best
        first = with_due(most, (self.estimate.visits > 0) & (bias < best).any())
        return jnp.asarray(lax.while_loop(lambda carry: carry[2].any(), settle, first)[0])

    def _worked_out(self, values: Array, due: Array, bias: jax.Array) -> Array:
        """`values` [S, A], with the true ones of the pairs that are `due` [S, A]."""
        size = min(len(bias), max(_ROWS, _ENTRIES // self.estimate.transitions.shape[-1]))
        pairs, n_due = places_of(jnp.pad(due.ravel(), (0, size)))

        def some(i: Array, values: Array) -> Array:
            own = jnp.minimum(lax.dynamic_slice_in_dim(pairs, i * size, size), due.size - 1)
            found = self.part(own).bounds().backup(bias).ravel()
            real = jnp.minimum(size, n_due - i * size)
            return repeat(real, lambda j, values: put(values, at(found, j), at(own, j)), values)

        return repeat(-(-n_due // size), some, values.ravel()).reshape(due.shape)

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
