"""The inner maximisation over a box of intervals."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, tree_index
from jaxrl_sel.confidence.rows import ROUNDING, Favourite, MaskedRowSet, Rows, favourite_of
from jaxrl_sel.ops.indexing import Slots, gather, map_slots, reduce_max, reduce_sum, sum_slots
from jaxrl_sel.ops.sorting import in_order, order_of, ranks, running_total
from jaxrl_sel.ops.vectorised import unrolling


class Intervals(NamedTuple):
    """Bounds on a distribution over the S states. Some states are listed, each in a slot.

    Attributes:
      lower: [..., K] the least probability of each listed state.
      upper: [..., K] the most.
      listed: [..., K] which slots are in use.
      successors: [..., K] the state of each slot. None if K = S and slot y is state y.
      each_other: [...] the most probability of any one state that is not listed.
      all_others: [...] the most of them all together.
    """

    lower: Array
    upper: Array
    listed: Array
    successors: Array | None
    each_other: Array
    all_others: Array


class Filled(NamedTuple):
    """The best row of a box.

    Attributes:
      shares: [K, ...] the mass in each slot.
      states: [K, ...] the state of each.
      others: [K, ...] how many unlisted states rank before each. None if every state has a slot.
      spilt: [...] the mass on states without a slot, which fills the best of them first.
    """

    shares: Slots
    states: Slots
    others: Slots | None
    spilt: Array


class Box(MaskedRowSet):
    """All distributions within some `Intervals`. Call it on values u [S] for max p·u [...].

    The best of them starts at the lower bounds, and fills states to their caps in decreasing value.
    """

    def __init__(self, intervals: Intervals) -> None:
        lower, upper, listed, successors, each_other, all_others = self.intervals = intervals
        # Transposed once, here, so that every sweep runs along the states and vectorises.
        self.listed = jnp.asarray(listed).T
        self.lower = jnp.where(listed, lower, 0).T
        self.room = jnp.where(listed, upper - lower, 0).T
        self.targets = None if successors is None else jnp.where(listed, successors + 1, 0).T
        self.free = jnp.maximum(1 - reduce_sum(self.lower), 0)
        self.each, self.all = jnp.maximum(each_other, 1e-20).T, jnp.asarray(all_others).T

    def _in_slots(self, by_state: Array, unused: float) -> Slots:
        assert self.targets is not None
        table = jnp.pad(by_state, (1, 0), constant_values=unused)
        return map_slots(lambda target: gather(table, target), self.targets)

    def fill(self, places: Array, free: Array) -> Filled:
        """Add the mass `free` [...] to the lower bounds, with the states ranked by `places` [S]."""
        if self.targets is None:
            return self._fill_in_order(order_of(places), free)
        own = self._in_slots(places.astype(self.room.dtype), np.inf)

        def ahead(place: Array, weights: Slots) -> jax.Array:
            return sum_slots(
                lambda rival, weight: jnp.where(rival < place, weight, 0), own, weights
            )

        def share(place: Array, others: Array, lower: Array, room: Array) -> Array:
            taken = ahead(place, self.room) + jnp.minimum(self.all, self.each * others)
            return lower + jnp.clip(free - taken, 0, room)

        others = map_slots(lambda place: place - ahead(place, jnp.ones(len(own), place.dtype)), own)
        shares = map_slots(share, own, others, self.lower, self.room)
        spilt = jnp.clip(free - sum_slots(jnp.subtract, shares, self.lower), 0, self.all)
        return Filled(shares, self.targets - 1, others, spilt)

    def _fill_in_order(self, order: Array, free: Array) -> Filled:
        def fill(left: tuple[Array, Array], state: Array) -> tuple[tuple[Array, Array], Array]:
            free, for_others = left
            listed, lower, room = tree_index((self.listed, self.lower, self.room), state)
            added = jnp.minimum(free, jnp.where(listed, room, jnp.minimum(self.each, for_others)))
            return (free - added, for_others - jnp.where(listed, 0, added)), lower + added

        left: tuple[Array, Array] = free, self.all.astype(free.dtype)
        _, shares = lax.scan(fill, left, order, unroll=unrolling())
        return Filled(shares, jnp.expand_dims(order, range(1, shares.ndim)), None, 0 * free)

    def __call__(self, bias: jax.Array) -> jax.Array:
        best, places = reduce_max(bias), ranks(bias)
        shares, _, others, spilt = self.fill(places, self.free)
        ordered = in_order(best - bias, places)
        if others is None:
            return (best - sum_slots(jnp.multiply, shares, ordered)).T
        # The unlisted states that are filled come first in the order, among some listed ones.
        gaps, filled = self._in_slots(best - bias, 0), jnp.minimum(spilt / self.each, len(bias))
        # Filling often ends just at a listed state; the margin keeps rounding from deciding that.
        among = map_slots(lambda n: (self.each * n + ROUNDING < spilt).astype(n.dtype), others)
        end = filled + sum_slots(jnp.positive, among)
        last = jnp.minimum(end.astype(np.int32), len(bias) - 1)
        loss = gather(running_total(ordered), last) - (last + 1 - end) * gather(ordered, last)
        loss -= sum_slots(jnp.multiply, among, gaps)
        return (best - sum_slots(jnp.multiply, shares, gaps) - self.each * loss).T

    def favourite(self, bias: jax.Array) -> Favourite:
        places = ranks(bias)
        shares, states, others, spilt = self.fill(places, self.free)
        first = 0 if others is None else sum_slots(lambda n: jnp.int32(n == 0), others)
        order = order_of(places)
        best_other = gather(order, jnp.minimum(first, len(bias) - 1))
        return favourite_of(shares, states, Favourite(best_other, jnp.minimum(spilt, self.each)))

    def contains(self, rows: Rows) -> jax.Array:
        lower, upper, listed, successors, each_other, all_others = self.intervals
        slots = Rows(listed.astype(np.int32), successors)
        inside, outside = rows.on(slots), jnp.where(slots.on(rows) > 0, 0, rows.values)
        within = (inside >= lower - ROUNDING) & (inside <= upper + ROUNDING)
        return (
            (within | ~listed).all(-1)
            & (reduce_max(outside, -1) <= each_other + ROUNDING)
            & (reduce_sum(outside, -1) <= all_others + ROUNDING)
        )


def box(
    lower: Array,
    upper: Array,
    successors: Array | None = None,
    each_other: Number = 0.0,
    all_others: Number = 1.0,
) -> Box:
    """All distributions whose probabilities lie in intervals. It must hold at least one.

    Args:
      lower: [..., K] the least probability of each slot's state.
      upper: [..., K] the most.
      successors: [..., K] the state of each slot, with -1 in unused slots. By default K = S, and
        slot y is state y.
      each_other: [...] the most probability of any one state without a slot.
      all_others: [...] the most of them all together.

    Returns:
      A function from values u [S] to max p·u [...].
    """
    chex.assert_equal_shape([lower, upper])
    listed = jnp.ones(lower.shape, bool) if successors is None else successors >= 0
    each_other, all_others = (
        jnp.broadcast_to(x, lower.shape[:-1]) for x in (each_other, all_others)
    )
    return Box(Intervals(lower, upper, listed, successors, each_other, all_others))
