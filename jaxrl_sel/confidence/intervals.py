"""The inner maximisation over a box of intervals."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, tree_index
from jaxrl_sel.confidence.rows import Favourite, MaskedRowSet, Rows, favourite_of, rounding
from jaxrl_sel.ops.indexing import Slots, gather, map_slots, reduce_max, reduce_sum, sum_slots
from jaxrl_sel.ops.sorting import in_order, order_of, ranks, running_total
from jaxrl_sel.ops.vectorised import unrolling


class Intervals(NamedTuple):
    """Bounds on a distribution over the S states.

    Up to K states are listed, each in a slot with an interval. The other states have common bounds.

    Attributes:
      lower: the smallest probability of each listed state.
      upper: the largest.
      listed: which slots are in use.
      successors: the state of each slot. None if K = S and slot y is state y.
      each_other: the largest probability of any one state that is not listed.
      all_others: the largest total probability of the states that are not listed.
    """

    lower: Float[Array, "*pairs K"]
    upper: Float[Array, "*pairs K"]
    listed: Bool[Array, "*pairs K"]
    successors: Int[Array, "*pairs K"] | None
    each_other: Float[Array, " *pairs"]
    all_others: Float[Array, " *pairs"]


class Filled(NamedTuple):
    """The distribution in a box that maximises p·u.

    Attributes:
      masses: [K, ...] the probability in each slot.
      states: [K, ...] the state of each slot.
      others: [K, ...] how many unlisted states rank before each. None if every state has a slot.
      unlisted: [...] the probability of the states without a slot, the best of them first.
    """

    masses: Slots
    states: Slots
    others: Slots | None
    unlisted: Array


class Box(MaskedRowSet):
    """All distributions within some `Intervals`. Called on values u [S], it gives max p·u [...].

    The maximiser starts at the lower bounds. The free mass, which is 1 less their sum, then raises
    the states to their upper bounds, in decreasing order of value, until it runs out.
    """

    def __init__(self, intervals: Intervals) -> None:
        lower, upper, listed, successors, each_other, all_others = self.intervals = intervals
        # Transposed once, here, so that every sweep runs along the states and vectorises.
        self.listed = jnp.asarray(listed).T
        self.lower = jnp.where(listed, lower, 0).T
        self.width = jnp.where(listed, upper - lower, 0).T
        # Numbered from 1, so that 0 can mark an unused slot.
        self.successors = None if successors is None else jnp.where(listed, successors + 1, 0).T
        self.free = jnp.maximum(1 - reduce_sum(self.lower), 0)
        self.each_other = jnp.maximum(each_other, 1e-20).T
        self.all_others = jnp.asarray(all_others).T

    def _in_slots(self, by_state: Array, unused: float) -> Slots:
        assert self.successors is not None
        table = jnp.pad(by_state, (1, 0), constant_values=unused)
        return map_slots(lambda successor: gather(table, successor), self.successors)

    def fill(self, state_ranks: Array, free: Array) -> Filled:
        """Add the mass `free` [...] to the lower bounds, in the order of `state_ranks` [S]."""
        if self.successors is None:
            return self._fill_in_order(order_of(state_ranks), free)
        slot_ranks = self._in_slots(state_ranks.astype(self.width.dtype), np.inf)

        def ahead(rank: Array, weights: Slots) -> jax.Array:
            return sum_slots(
                lambda other, weight: jnp.where(other < rank, weight, 0), slot_ranks, weights
            )

        def mass_of(rank: Array, others: Array, lower: Array, width: Array) -> Array:
            taken = ahead(rank, self.width) + jnp.minimum(self.all_others, self.each_other * others)
            return lower + jnp.clip(free - taken, 0, width)

        others = map_slots(
            lambda rank: rank - ahead(rank, jnp.ones(len(slot_ranks), rank.dtype)), slot_ranks
        )
        masses = map_slots(mass_of, slot_ranks, others, self.lower, self.width)
        unlisted = jnp.clip(free - sum_slots(jnp.subtract, masses, self.lower), 0, self.all_others)
        return Filled(masses, self.successors - 1, others, unlisted)

    def _fill_in_order(self, order: Array, free: Array) -> Filled:
        def fill(left: tuple[Array, Array], state: Array) -> tuple[tuple[Array, Array], Array]:
            free, for_others = left
            listed, lower, width = tree_index((self.listed, self.lower, self.width), state)
            limit = jnp.where(listed, width, jnp.minimum(self.each_other, for_others))
            added = jnp.minimum(free, limit)
            return (free - added, for_others - jnp.where(listed, 0, added)), lower + added

        left: tuple[Array, Array] = free, self.all_others.astype(free.dtype)
        _, masses = lax.scan(fill, left, order, unroll=unrolling())
        return Filled(masses, jnp.expand_dims(order, range(1, masses.ndim)), None, 0 * free)

    def __call__(self, bias: jax.Array) -> jax.Array:
        best, state_ranks = reduce_max(bias), ranks(bias)
        masses, _, others, unlisted = self.fill(state_ranks, self.free)
        ordered = in_order(best - bias, state_ranks)
        if others is None:
            return (best - sum_slots(jnp.multiply, masses, ordered)).T
        # The unlisted states that are filled come first in the order, among some listed ones.
        gaps = self._in_slots(best - bias, 0)
        filled = jnp.minimum(unlisted / self.each_other, len(bias))
        # Filling often ends just at a listed state; the margin keeps rounding from deciding that.
        among = map_slots(
            lambda n: (self.each_other * n + rounding() < unlisted).astype(n.dtype), others
        )
        end = filled + sum_slots(jnp.positive, among)
        last = jnp.minimum(end.astype(np.int32), len(bias) - 1)
        loss = gather(running_total(ordered), last) - (last + 1 - end) * gather(ordered, last)
        loss -= sum_slots(jnp.multiply, among, gaps)
        return (best - sum_slots(jnp.multiply, masses, gaps) - self.each_other * loss).T

    def favourite(self, bias: jax.Array) -> Favourite:
        state_ranks = ranks(bias)
        masses, states, others, unlisted = self.fill(state_ranks, self.free)
        first = 0 if others is None else sum_slots(lambda n: jnp.int32(n == 0), others)
        order = order_of(state_ranks)
        best_other = gather(order, jnp.minimum(first, len(bias) - 1))
        return favourite_of(
            masses, states, Favourite(best_other, jnp.minimum(unlisted, self.each_other))
        )

    def contains(self, rows: Rows) -> jax.Array:
        lower, upper, listed, successors, each_other, all_others = self.intervals
        slots = Rows(listed.astype(np.int32), successors)
        inside, outside = rows.on(slots), jnp.where(slots.on(rows) > 0, 0, rows.values)
        within = (inside >= lower - rounding()) & (inside <= upper + rounding())
        return (
            (within | ~listed).all(-1)
            & (reduce_max(outside, -1) <= each_other + rounding())
            & (reduce_sum(outside, -1) <= all_others + rounding())
        )


def box(
    lower: Float[Array, "*pairs K"],
    upper: Float[Array, "*pairs K"],
    successors: Int[Array, "*pairs K"] | None = None,
    each_other: Float[ArrayLike, " *#pairs"] = 0.0,
    all_others: Float[ArrayLike, " *#pairs"] = 1.0,
) -> Box:
    """The distributions p over the S states with `lower` ≤ p ≤ `upper`, entry by entry.

    This is the form of UCRL2B's, UCRL3's and `Tight`'s sets for a next-state distribution. Each box
    must hold at least one distribution.

    Args:
      lower: the smallest probability of each entry's state.
      upper: the largest.
      successors: the state of each of the K entries, with -1 in unused entries. By default K = S,
        and entry y is state y.
      each_other: the largest probability of any one state that has no entry.
      all_others: the largest total probability of the states that have no entry.

    Returns:
      A `RowSet`. Called on values u [S], it gives max p·u over each box.

    Example:
      >>> rows = js.confidence.box(np.array([[0.25, 0.25]]), np.array([[1.0, 0.5]]))
      >>> jax.jit(rows)(np.array([0.0, 1.0])).tolist()  # from p = (0.5, 0.5)
      [0.5]
    """
    chex.assert_equal_shape([lower, upper])
    listed = jnp.ones(lower.shape, bool) if successors is None else successors >= 0
    each_other, all_others = (
        jnp.broadcast_to(x, lower.shape[:-1]) for x in (each_other, all_others)
    )
    return Box(Intervals(lower, upper, listed, successors, each_other, all_others))
