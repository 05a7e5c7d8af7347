"""What a confidence set gives a planner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array, tree_where
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import Favourite, MaskedRowSet, Maximiser, Rows, RowSet
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.available import if_available
from jaxrl_sel.counts.reachable import MaskedBackup


class Bounds(NamedTuple):
    """All that an optimistic planner needs to know of a set of plausible MDPs.

    Attributes:
      rewards: Upper bounds on the mean rewards. `backup` caps them at 1. A pair that is not
        available has -inf, so that no plan plays it.
      transitions: The inner maximisation of extended value iteration. It maps a bias u [S] to the
        largest p·u over each pair's plausible next-state distributions p, [S, A].
    """

    rewards: Float[Array, "S A"]
    transitions: Maximiser

    @property
    def backup(self) -> Callable[[jax.Array], jax.Array]:
        """Maps a bias u [S] to the action values min(r, 1) + max p·u [S, A], for `evi`."""
        if isinstance(rows := self.transitions, MaskedRowSet) and rows.reachable is not None:
            return MaskedBackup(self._values, rows.reachable)
        return self._values

    def _values(self, bias: jax.Array) -> jax.Array:
        return (jnp.minimum(self.rewards.T, 1) + self.transitions(bias).T).T

    def tightened(self, other: "Bounds", when: bool | Array = True) -> "Bounds":
        """Bounds that hold for any MDP that lies in both of two sets.

        Args:
          other: The bounds of the second set.
          when: A flag, which may be traced. If it is false, `other` is ignored.

        Returns:
          For each pair, the smaller bound on its reward and the smaller bound on p·u.
        """
        rewards = jnp.where(when, jnp.minimum(self.rewards, other.rewards), self.rewards)
        parts = self.transitions, other.transitions
        return Bounds(rewards, as_capable_as(parts, _Lesser(*parts, when)))


def bounds_on(estimate: Estimate, rewards: Array, rows: Any) -> Bounds:
    """The bounds of a built-in set, which leave out the pairs and states that `estimate` does."""
    return Bounds(if_available(estimate.available, rewards), rows.masked(estimate.reachable))


@dataclass(frozen=True)
class _Lesser:
    """The smaller of two maxima if `both`, and otherwise the first."""

    first: Any
    second: Any
    both: bool | Array

    def __call__(self, bias: jax.Array) -> jax.Array:
        first, second = self.first(bias).T, self.second(bias).T
        return jnp.where(self.both & (second < first), second, first).T

    def favourite(self, bias: jax.Array) -> Favourite:
        lower = self.both & (self.second(bias) < self.first(bias))
        return tree_where(lower, self.second.favourite(bias), self.first.favourite(bias))

    def contains(self, rows: Rows) -> jax.Array:
        return self.first.contains(rows) & (self.second.contains(rows) | jnp.logical_not(self.both))


def as_capable_as(parts: Sequence[Maximiser], combined: RowSet) -> Maximiser:
    """`combined`, or only its maximum if one of the `parts` that it is made of is no `RowSet`."""
    return combined if all(isinstance(part, RowSet) for part in parts) else combined.__call__


ConfidenceSet = Callable[[Estimate, Any], Bounds]
"""Maps an estimate and δ, a float or a traced scalar, to bounds. A plain function will do."""


class RememberingSet(Protocol):
    """A confidence set that carries a memory from each plan to the next, as `Tight` does.

    It maps an estimate, δ and its last memory to the bounds and its next memory.
    """

    def init(self, spec: Spec) -> Any:
        """Makes the memory for the first plan.

        Args:
          spec: The sizes of the tables.

        Returns:
          A pytree of arrays, whose shapes and types must then stay the same.
        """

    def __call__(
        self, estimate: Estimate, delta: float | Array, memory: Any, /
    ) -> tuple[Bounds, Any]: ...
