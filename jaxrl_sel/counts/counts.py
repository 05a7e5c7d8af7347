"""What a count-based learner knows."""

import dataclasses
from typing import Self

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import check_entries, check_size, numbers
from jaxrl_sel._util.pytrees import Array, Number, is_concrete, pytree
from jaxrl_sel.counts.crowded import Crowded
from jaxrl_sel.counts.reachable import n_reachable
from jaxrl_sel.ops.fixed_point import Sum

MAX_COUNTS = 2**27
VAST = 2**20  # entries of a table that is too large for a CPU's caches, so plans avoid reading it
_MAX_SHOWN = 2**24  # entries of a dense table that is made only to be read
_ROUNDING = 1e-4  # the share by which a sum of rewards may exceed its count


def is_dense(n_states: int, branching: int) -> bool:
    """Whether a slot for every state beats K slots, which cost K² a pair to plan on."""
    return branching >= n_states or (branching > 8 and branching**2 >= 2 * n_states)


def row_width(n_states: int, branching: int) -> int:
    """K, the slots that each pair gets."""
    # With a single slot, XLA would copy the table at every step.
    return n_states if is_dense(n_states, branching) else max(2, branching)


def slots_for(shape: tuple[int, ...], branching: int) -> tuple[jax.Array, jax.Array | None]:
    """Empty `transitions` and `successors` for pairs of `shape` [..., S, A]."""
    dense = is_dense(shape[-2], branching)
    table = (*shape, row_width(shape[-2], branching))
    check_size("the table of counts, by model, state, action and next state,", table, MAX_COUNTS)
    return jnp.zeros(table, np.int32), None if dense else jnp.full(table, -1, np.int32)


def visits_of(transitions: Array, totals: Array | None) -> jax.Array:
    return jnp.sum(transitions, -1, dtype=np.int32) if totals is None else jnp.asarray(totals)


def _as_counts(transitions: Array) -> Array:
    """`transitions` as int32, if that changes no entry. Traced floats are checked as they run."""
    if not is_concrete(transitions):
        if transitions.dtype.kind != "f":
            return transitions.astype(np.int32)
        like = jax.ShapeDtypeStruct(transitions.shape, np.int32)
        return jax.pure_callback(_as_counts, like, transitions, vmap_method="expand_dims")
    counts = numbers("transitions", transitions, copy=None)
    whole = (counts == np.rint(counts)) & (counts >= 0) & (counts < 2**31)
    check_entries("transitions", counts, whole, "a count: a whole number from 0 to 2**31 - 1")
    return counts.astype(np.int32)


def _as_sums(name: str, sums: Array, counts: Array) -> Sum:
    """`sums` [S, A], if the steps in `counts` [S, A, S] can have paid them."""
    if is_concrete((sums, counts)):
        table = numbers(name, sums)
        valid = (table >= 0) & (table <= np.asarray(counts).sum(-1) * (1 + _ROUNDING))
        check_entries(name, table, valid, "a sum of terms in [0, 1], one for each visit")
    return Sum.of(sums)


@pytree
class Counts:
    """Transitions, rewards and squared rewards, by state and action.

    Attributes:
      transitions: [S, A, K] how often each next state followed.
      successors: [S, A, K] the next state in each slot, in order of first sight, and -1 in unused
        slots. None in a dense table, where K = S and slot y is state y.
      rewards: [S, A] sums of rewards.
      squares: [S, A] sums of squared rewards.
      n_states: how many of the rows are real states, if the rest are padding. It grows during a
        run where states are numbered as they are seen.
      crowded: None, unless the planner `reads_crowded_rows`. Then it has the dense rows of a few
        states, whose own rows in `transitions` hold only their totals.
      totals: [S, A] the `visits`, where they are kept and need not be added up.
      reachable: [S] as in `Spec`, or None. A planner hands it to `evi` and to `greedy`.
    """

    transitions: Array
    successors: Array | None
    rewards: Sum
    squares: Sum
    n_states: Number | None = None
    crowded: Crowded | None = None
    totals: Array | None = None
    reachable: Array | None = None

    @classmethod
    def empty(cls, shape: tuple[int, ...], branching: int) -> Self:
        """No samples yet, for pairs of `shape` [..., S, A] with up to `branching` next states."""
        nothing = Sum.zeros(shape)
        return cls(*slots_for(shape, branching), nothing, nothing, jnp.int32(shape[-2]))

    @classmethod
    def from_dense(cls, transitions: Array, rewards: Array, squares: Array | None = None) -> Self:
        """Counts from plain tables. It can be jitted.

        Args:
          transitions: [S, A, S] how often each next state followed each pair, in whole numbers.
            Under `jit`, floats are checked on the host at each call, and integers are trusted.
          rewards: [S, A] sums of rewards in [0, 1].
          squares: [S, A] sums of squared rewards. By default `rewards`, as for 0/1 rewards.
        """
        chex.assert_shape(transitions, (*rewards.shape, len(rewards)))
        squares = rewards if squares is None else squares
        counts = _as_counts(transitions)
        sums = _as_sums("rewards", rewards, counts), _as_sums("squares", squares, counts)
        return cls(jnp.asarray(counts), None, *sums)

    @property
    def visits(self) -> jax.Array:
        """[S, A] how often each pair was played."""
        return visits_of(self.transitions, self.totals)

    @property
    def real_states(self) -> Number:
        """S, less any padding and any states that cannot be reached."""
        return n_reachable(self.reachable, self.real_rows)

    @property
    def real_rows(self) -> Number:
        """How many rows come before the padding."""
        return len(self.transitions) if self.n_states is None else self.n_states

    def in_one_table(self) -> "Counts":
        """The same counts, with those of any `crowded` states in `transitions`, for users to read.

        That table is then dense. If S·A·S is over 2**24 it stays sparse, and a crowded pair lists
        only its K likeliest next states. `visits` counts them all.
        """
        if self.crowded is None or self.successors is None:
            return self
        whole = dataclasses.replace(self, crowded=None, totals=self.visits)
        if self.visits.size * len(self.transitions) > _MAX_SHOWN:
            transitions, successors = self.crowded.with_likeliest(self.transitions, self.successors)
            return dataclasses.replace(whole, transitions=transitions, successors=successors)
        dense = self.crowded.dense(self.transitions, self.successors)
        return dataclasses.replace(whole, transitions=dense, successors=None)

    @property
    def tallies(self) -> "Counts":
        """Only the parts that add up, as a snapshot for `since`."""
        return Counts(self.transitions, None, self.rewards, self.squares)

    def since(self, earlier: "Counts") -> "Counts":
        """What was counted after the snapshot `earlier`."""
        return Counts(
            self.transitions - earlier.transitions,
            self.successors,
            self.rewards - earlier.rewards,
            self.squares - earlier.squares,
            self.n_states,
            reachable=self.reachable,
        )
