"""What a confidence set gives a planner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp

from jaxrl_sel._util.pytrees import Array, Number, tree_where
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import Favourite, MaskedRowSet, Maximiser, Rows, RowSet
from jaxrl_sel.core.agent_traits import has_method
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.reachable import MaskedBackup


class Bounds(NamedTuple):
    """The optimistic side of a set of MDPs.

    Attributes:
      rewards: [S, A] upper bounds on the mean rewards. `backup` caps them at 1.
      transitions: maps a bias u [S] to the largest plausible p·u, [S, A].
    """

    rewards: Array
    transitions: Maximiser

    @property
    def backup(self) -> Callable[[jax.Array], jax.Array]:
        """Maps a bias [S] to the optimistic action values [S, A], for `evi`."""
        if isinstance(rows := self.transitions, MaskedRowSet) and rows.reachable is not None:
            return MaskedBackup(self._values, rows.reachable)
        return self._values

    def _values(self, bias: jax.Array) -> jax.Array:
        return (jnp.minimum(self.rewards.T, 1) + self.transitions(bias).T).T

    def tightened(self, other: "Bounds", when: Number = True) -> "Bounds":
        """The smaller of these bounds and `other`, pair by pair, or only these if not `when`."""
        rewards = jnp.where(when, jnp.minimum(self.rewards, other.rewards), self.rewards)
        return Bounds(rewards, _Lesser(self.transitions, other.transitions, when))


@dataclass(frozen=True)
class _Lesser:
    first: Any
    second: Any
    both: Number

    def __call__(self, bias: jax.Array) -> jax.Array:
        first, second = self.first(bias).T, self.second(bias).T
        return jnp.where(self.both & (second < first), second, first).T

    def favourite(self, bias: jax.Array) -> Favourite:
        lower = self.both & (self.second(bias) < self.first(bias))
        return tree_where(lower, favourite(self.second, bias), favourite(self.first, bias))

    def contains(self, rows: Rows) -> jax.Array:
        return self.first.contains(rows) & (self.second.contains(rows) | jnp.logical_not(self.both))


def favourite(transitions: Maximiser, bias: Array) -> Favourite:
    """Where each optimistic row puts most of its mass."""
    if not isinstance(transitions, RowSet):
        raise TypeError(
            "the replan test needs the optimistic transitions, which a plain function does not "
            "give; build the set on l1_ball or box, or give it the methods of a RowSet"
        )
    return transitions.favourite(jnp.asarray(bias))


ConfidenceSet = Callable[[Estimate, Number], Bounds]
"""Maps an estimate and δ to bounds. A plain function will do."""


class RememberingSet(Protocol):
    """A confidence set that also carries a memory from each plan to the next."""

    def init(self, spec: Spec) -> Any:
        """Its first memory."""

    def __call__(self, estimate: Estimate, delta: Number, memory: Any) -> tuple[Bounds, Any]:
        """The bounds, and its next memory."""


def first_memory(confidence: Any, spec: Spec) -> Any:
    """The first memory of either kind of set."""
    return confidence.init(spec) if has_method(confidence, "init") else None


def bounds_of(
    confidence: Any, estimate: Estimate, delta: Number, memory: Any
) -> tuple[Bounds, Any]:
    """The bounds and the next memory of either kind of set. Known rewards replace its own."""
    if has_method(confidence, "init"):
        bounds, memory = confidence(estimate, delta, memory)
    else:
        bounds = confidence(estimate, delta)
    return bounds._replace(rewards=estimate.rewards) if estimate.known_rewards else bounds, memory
