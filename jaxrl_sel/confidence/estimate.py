"""The empirical MDP, from which a confidence set is built."""

from typing import Self

import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.trees import Array, Number, pytree


@pytree
class Estimate:
    """Empirical means for each pair, from its own samples or from those of its class.

    Attributes:
      visits: [S, A] samples behind each pair's figures.
      rewards: [S, A] mean rewards; 0 without samples.
      squares: [S, A] mean squared rewards.
      probabilities: [S, A, K] frequencies of the next states; 0 in unused slots.
      successors: [S, A, K] those states, with -1 in unused slots. None if slot y is state y.
      n_states: the number of real states, padding left out.
      n_groups: the number of distinct estimates, for a union bound: SA, or C after pooling.
      t: the time, from 1.
    """

    visits: Array
    rewards: Array
    squares: Array
    probabilities: Array
    successors: Array | None
    n_states: Number
    n_groups: Number
    t: Number

    @classmethod
    def of(cls, counts: Counts, t: Number, n_states: Number | None = None) -> Self:
        """Each pair's own estimate at time `t`. `n_states` is needed only under padding."""
        visits = counts.visits
        n_states = len(visits) if n_states is None else n_states
        n = jnp.maximum(visits, 1).astype(np.float32)
        return cls(
            visits=visits,
            rewards=counts.rewards.value() / n,
            squares=counts.squares.value() / n,
            probabilities=counts.transitions / n[..., None],
            successors=counts.successors,
            n_states=n_states,
            n_groups=n_states * visits.shape[1],
            t=t,
        )

    @property
    def n_actions(self) -> int:
        return self.visits.shape[1]
