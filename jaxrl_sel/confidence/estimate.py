"""The empirical MDP, from which a confidence set is built."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.trees import Array, Number, pytree, static


@pytree
class Estimate:
    """Empirical means for each pair, from its own samples or from those of its class.

    Attributes:
      visits: [S, A] samples behind each pair's figures.
      rewards: [S, A] mean rewards; 0 without samples. They are the true ones if `known_rewards`.
      squares: [S, A] mean squared rewards.
      transitions: [S, A, K] how often each next state followed; 0 in unused slots.
      successors: [S, A, K] those states, with -1 in unused slots. None if slot y is state y.
      n_states: the number of real states, padding left out.
      n_groups: the number of distinct estimates, for a union bound: SA, or C after pooling.
      t: the time, from 1.
      classes: [S, A] the class that each pair was pooled over, from 0 to SA - 1, or None.
      known_rewards: whether the learner was told the mean rewards.
      cut: whether some rows list only their K likeliest next states, and so sum to less than 1.
    """

    visits: Array
    rewards: Array
    squares: Array
    transitions: Array
    successors: Array | None
    n_states: Number
    n_groups: Number
    t: Number
    classes: Array | None = None
    known_rewards: bool = static(default=False)
    cut: bool = static(default=False)

    @classmethod
    def of(cls, counts: Counts, t: Number, mean_rewards: Array | None = None) -> Self:
        """Each pair's own estimate at time `t`, with any known `mean_rewards` [S, A]."""
        visits, n_states = counts.visits, counts.real_states
        n = jnp.maximum(visits, 1).astype(np.float32)
        known = mean_rewards is not None
        return cls(
            visits=visits,
            rewards=jnp.float32(mean_rewards) if known else counts.rewards.value() / n,
            squares=counts.squares.value() / n,
            transitions=counts.transitions,
            successors=counts.successors,
            n_states=n_states,
            n_groups=n_states * visits.shape[1],
            t=t,
            known_rewards=known,
        )

    def part(self, pick: Callable[[Array], Array]) -> Self:
        """The estimate of some pairs, which `pick` takes from each table [S, A, ...]."""
        names = "visits", "rewards", "squares", "transitions", "successors", "classes"
        tables: dict[str, Any] = {name: getattr(self, name) for name in names}
        return dataclasses.replace(self, **jax.tree.map(pick, tables))

    @property
    def probabilities(self) -> Array:
        """[S, A, K] frequencies of the next states; 0 in unused slots."""
        return self.transitions / jnp.maximum(self.visits, 1).astype(np.float32)[..., None]

    @property
    def variances(self) -> Array:
        """[S, A] of the rewards."""
        return jnp.maximum(self.squares - self.rewards**2, 0)

    @property
    def n_actions(self) -> int:
        return self.visits.shape[1]

    @property
    def n_pairs(self) -> Number:
        """SA, padding left out."""
        return self.n_states * self.n_actions
