"""What a count-based learner knows."""

import dataclasses
from typing import NoReturn, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, Real

from jaxrl_sel._util.checks import check_entries, numbers
from jaxrl_sel._util.pytrees import Array, is_concrete, pytree
from jaxrl_sel.counts.crowded import CrowdedRows
from jaxrl_sel.counts.reachable import if_reachable, n_reachable
from jaxrl_sel.counts.transitions import TransitionCounts, empty_rows
from jaxrl_sel.counts.transitions import row_width as row_width
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.precision import by_precision, count_type, max_count

_ROUNDING = 1e-4  # the fraction by which a sum of rewards may exceed its count


@jax.custom_jvp
def _without_derivative(table: Array) -> Array:
    """`table`. Counts are stored as integers, through which JAX would give a derivative of 0."""
    return table


@_without_derivative.defjvp
def _refuse_derivative(primals: object, tangents: object) -> NoReturn:
    raise TypeError(
        "Counts are stored as integers, so from_dense cannot be differentiated; set the means of "
        "the estimate instead, as in dataclasses.replace(Estimate.of(counts, t), rewards=rewards)"
    )


def _as_counts(transitions: Array) -> Array:
    """`transitions` as counts, if that changes no entry. Traced floats are checked as they run."""
    if not is_concrete(transitions):
        if transitions.dtype.kind != "f":
            return transitions.astype(count_type())
        floats = _without_derivative(transitions)
        like = jax.ShapeDtypeStruct(transitions.shape, count_type())
        return jax.pure_callback(_as_counts, like, floats, vmap_method="expand_dims")
    counts = numbers("transitions", transitions, copy=None)
    whole = (counts == np.rint(counts)) & (counts >= 0) & (counts <= max_count())
    limit = by_precision("2**31 - 1", "2**62")
    check_entries("transitions", counts, whole, f"a count: a whole number from 0 to {limit}")
    return counts.astype(count_type())


def _as_sums(name: str, sums: Float[Array, "S A"], counts: Int[Array, "S A S"]) -> Sum:
    """`sums`, if rewards in [0, 1] on the steps in `counts` can add up to them."""
    if is_concrete((sums, counts)):
        table = numbers(name, sums)
        valid = (table >= 0) & (table <= np.asarray(counts).sum(-1) * (1 + _ROUNDING))
        check_entries(name, table, valid, "a sum of terms in [0, 1], one for each visit")
    else:
        sums = _without_derivative(sums)
    return Sum.of(sums)


@pytree
class Counts:
    """The sufficient statistics of a run: transitions, rewards and squared rewards, by pair.

    A planner is given these at each plan. `js.confidence.Estimate.of` turns them into means.

    Attributes:
      transitions: How often the state in each of a pair's K slots followed that pair.
      successors: The state in each slot, in order of first sight, and -1 in unused slots. None in a
        dense table, where K = S and slot y is state y.
      rewards: [S, A] sums of rewards. `rewards.value()` gives them as floats.
      squares: [S, A] sums of squared rewards. With a `noise_scale` σ they are divided by 1 + σ².
      n_states: How many of the S rows are real states, if the rest are padding. It grows during a
        run in which states are numbered as they are seen.
      crowded: A second table that some built-in planners ask for, and read through `table`. It is
        None in the counts that a user's planner is given.
      totals: The `visits`, if they are stored.
      reachable: As in `Spec`. A planner passes it to `evi` and to `greedy`.
      available: As in `Spec`. A planner must give the other pairs a value of -inf.
      noise_scale: As in `Spec`.
    """

    transitions: Int[Array, "S A K"]
    successors: Int[Array, "S A K"] | None
    rewards: Sum
    squares: Sum
    n_states: int | Array | None = None
    crowded: CrowdedRows | None = None
    totals: Int[Array, "S A"] | None = None
    reachable: Bool[Array, " S"] | None = None
    available: Bool[Array, "S A"] | None = None
    noise_scale: Float[Array, "*pairs"] | None = None

    @classmethod
    def empty(cls, shape: tuple[int, ...], branching: int) -> Self:
        """The counts before the first step.

        Args:
          shape: (S, A), after any leading axes.
          branching: The most next states that a pair may have.

        Returns:
          Counts of zero, in sparse rows unless `branching` is large.
        """
        nothing = Sum.zeros(shape)
        return cls(*empty_rows(shape, branching), nothing, nothing, jnp.int32(shape[-2]))

    @classmethod
    def from_dense(
        cls,
        transitions: Real[Array, "S A S"],
        rewards: Float[Array, "S A"],
        squares: Float[Array, "S A"] | None = None,
    ) -> Self:
        """Counts from plain tables. It can be jitted.

        Args:
          transitions: How often each next state followed each pair, in whole numbers. Under `jit`,
            floats are checked on the host at each call, and integers are trusted.
          rewards: Sums of rewards in [0, 1].
          squares: Sums of squared rewards. By default `rewards`, as for rewards of 0 or 1.

        Returns:
          Counts with dense rows.

        Example:
          >>> transitions = np.array([[[9, 1]], [[2, 3]]])  # two states and one action
          >>> js.Counts.from_dense(transitions, rewards=np.array([[0.0], [4.0]])).visits.tolist()
          [[10], [5]]
        """
        chex.assert_shape(transitions, (*rewards.shape, len(rewards)))
        squares = rewards if squares is None else squares
        counts = _as_counts(transitions)
        sums = _as_sums("rewards", rewards, counts), _as_sums("squares", squares, counts)
        return cls(jnp.asarray(counts), None, *sums)

    @property
    def table(self) -> TransitionCounts:
        """The transitions as one object, whose methods work however they are stored."""
        return TransitionCounts(self.transitions, self.successors, self.totals, self.crowded)

    @property
    def visits(self) -> Int[jax.Array, "S A"]:
        """N(s, a), how often each pair was played."""
        return self.table.visits

    @property
    def real_states(self) -> int | Array:
        """S, less any padding and any states that cannot be reached."""
        return n_reachable(self.reachable, self.real_rows)

    @property
    def real_pairs(self) -> int | Array:
        """SA, less the pairs of the states that are not real, and those that are not available."""
        if self.available is None:
            return self.real_states * self.transitions.shape[1]
        real = jnp.arange(len(self.available), dtype=np.int32)[:, None] < self.real_rows
        return if_reachable(self.reachable, self.available & real, False).sum(dtype=np.int32)

    @property
    def real_rows(self) -> int | Array:
        """How many rows come before the padding."""
        return len(self.transitions) if self.n_states is None else self.n_states

    def in_one_table(self) -> "Counts":
        """The same counts, with all of them in `transitions`, for users to read.

        Returns:
          Counts without a second table. If there was one, their rows are dense. If S·A·S is over
          2**24 they stay sparse, and a pair with more than K next states lists only the most
          frequent. `visits` counts every step in either case.
        """
        if not self.table.is_split:
            return self
        totals, (transitions, successors) = self.visits, self.table.in_one_table()
        return dataclasses.replace(
            self, transitions=transitions, successors=successors, crowded=None, totals=totals
        )

    @property
    def tallies(self) -> "Counts":
        """Only the parts that add up, as a snapshot for `since`."""
        return Counts(self.transitions, None, self.rewards, self.squares)

    def since(self, earlier: "Counts") -> "Counts":
        """The counts of a learner that started afresh at some earlier time.

        Args:
          earlier: The `tallies` at that time.

        Returns:
          What was counted after it.
        """
        return Counts(
            self.transitions - earlier.transitions,
            self.successors,
            self.rewards - earlier.rewards,
            self.squares - earlier.squares,
            self.n_states,
            reachable=self.reachable,
            available=self.available,
            noise_scale=self.noise_scale,
        )
