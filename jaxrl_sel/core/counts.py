"""What a count-based learner knows."""

from typing import Self

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.checks import check_size
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.trees import Array, pytree

MAX_COUNTS = 2**27


def is_dense(n_states: int, branching: int) -> bool:
    """Whether a slot for every state beats K slots, which cost K² a pair to plan on."""
    return branching > 8 and branching**2 >= 2 * n_states


def slots_for(shape: tuple[int, ...], branching: int) -> tuple[jax.Array, jax.Array | None]:
    """Empty `transitions` and `successors` for pairs of `shape` [..., S, A]."""
    dense = is_dense(shape[-2], branching)
    table = (*shape, shape[-2] if dense else branching)
    check_size("the table of counts", table, MAX_COUNTS)
    return jnp.zeros(table, np.int32), None if dense else jnp.full(table, -1, np.int32)


@pytree
class Counts:
    """Transitions, rewards and squared rewards, by state and action.

    A selector's counts have one more axis in front, for its J models.

    Attributes:
      transitions: [S, A, K] how often each next state followed.
      successors: [S, A, K] the next state in each slot, in order of first sight, and -1 in unused
        slots. None in a dense table, where K = S and slot y is state y.
      rewards: [S, A] sums of rewards.
      squares: [S, A] sums of squared rewards.
    """

    transitions: Array
    successors: Array | None
    rewards: Sum
    squares: Sum

    @classmethod
    def empty(cls, shape: tuple[int, ...], branching: int) -> Self:
        """No samples yet, for pairs of `shape` [..., S, A] with up to `branching` next states."""
        return cls(*slots_for(shape, branching), Sum.zeros(shape), Sum.zeros(shape))

    @classmethod
    def from_dense(cls, transitions: Array, rewards: Array, squares: Array | None = None) -> Self:
        """Counts from plain tables. It can be jitted.

        Args:
          transitions: [S, A, S] how often each next state followed each pair.
          rewards: [S, A] sums of rewards in [0, 1].
          squares: [S, A] sums of squared rewards. By default `rewards`, as for 0/1 rewards.
        """
        chex.assert_shape(transitions, (*rewards.shape, len(rewards)))
        squares = rewards if squares is None else squares
        return cls(jnp.asarray(transitions, np.int32), None, Sum.of(rewards), Sum.of(squares))

    @property
    def visits(self) -> jax.Array:
        """[S, A] how often each pair was played."""
        return jnp.sum(self.transitions, -1, dtype=np.int32)

    def since(self, earlier: "Counts") -> "Counts":
        """What was counted after the snapshot `earlier`."""
        return Counts(
            self.transitions - earlier.transitions,
            self.successors,
            self.rewards - earlier.rewards,
            self.squares - earlier.squares,
        )
