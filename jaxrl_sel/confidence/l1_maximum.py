"""The inner maximisation over an L1 ball, without a sort."""

import chex
import jax
import jax.numpy as jnp
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.confidence.intervals import box
from jaxrl_sel.confidence.rows import ROUNDING, Favourite, MaskedRowSet, Rows, favourite_of
from jaxrl_sel.ops.indexing import UNROLLED, at, gather, reduce_max, reduce_sum
from jaxrl_sel.ops.sorting import first_largest, order_of, ranks
from jaxrl_sel.ops.vectorised import unrolling


class L1Ball(MaskedRowSet):
    """Made by `l1_ball`."""

    def __init__(self, centres: Rows, radius: Array) -> None:
        self.centres = centres
        # Transposed once, here, so that every sweep runs along the states and vectorises.
        self.shares, self.movable = jnp.asarray(centres.values).T, jnp.minimum(radius, 2).T / 2
        self.targets = None if centres.successors is None else jnp.maximum(centres.successors, 0).T

    def __call__(self, bias: jax.Array) -> jax.Array:
        best = reduce_max(bias)
        if self.targets is None:
            return (best - _dense_loss(self.shares, self.movable, best - bias)).T
        return (best - _sparse_loss(self.shares, self.movable, best - bias, self.targets)).T

    def favourite(self, bias: jax.Array) -> Favourite:
        # What stays in place is the centre, less the mass that moves from its worst states.
        values, successors = self.centres
        places, centre = ranks(bias), box(0 * values, values, successors, 0.0, 0.0)
        kept, states, *_ = centre.fill(
            places, jnp.maximum(reduce_sum(self.shares) - self.movable, 0)
        )
        best = first_largest(-places)
        kept = jnp.where(jnp.asarray(states) == best, 0, jnp.asarray(kept))
        return favourite_of(kept, states, Favourite(best, 1 - reduce_sum(kept)))

    def contains(self, rows: Rows) -> jax.Array:
        moved = reduce_sum(jnp.maximum(self.centres.values - rows.on(self.centres), 0), -1)
        return moved <= self.movable.T + ROUNDING


def l1_ball(probabilities: Array, radius: Array, successors: Array | None = None) -> L1Ball:
    """All distributions over the S states within `radius` of each centre, in L1 distance.

    The best of them moves mass radius/2 from the worst next states to the best state of all. Mass
    that a centre lacks goes there too, so a centre of zeros gives the whole simplex.

    Args:
      probabilities: [..., K] the centres.
      radius: [...] their radii.
      successors: [..., K] the state of each slot, with -1 in unused slots. By default K = S, and
        slot y is state y.

    Returns:
      A function from values u [S] to max p·u [...].
    """
    chex.assert_shape(radius, probabilities.shape[:-1])
    return L1Ball(Rows(probabilities, successors), radius)


def _sparse_loss(shares: Array, movable: Array, gaps: Array, targets: Array) -> jax.Array:
    """max(0, max over c among the gaps of Σ_y p(y) min(gap(y), c) - c·movable), by duality."""
    if len(shares) > UNROLLED:
        cuts = gather(gaps, targets)

        def try_cut(slot: Array, loss: Array) -> Array:
            cut = at(cuts, slot)
            return jnp.maximum(loss, reduce_sum(shares * jnp.minimum(cuts, cut)) - movable * cut)

        none = jnp.zeros_like(movable * shares[0] * cuts[0])
        return lax.fori_loop(0, len(shares), try_cut, none, unroll=unrolling())
    slots = [gather(gaps, target) for target in targets]
    loss = jnp.zeros_like(slots[0])
    for cut in slots:
        bound = -movable * cut
        for share, gap in zip(shares, slots, strict=True):
            bound += share * jnp.where(gap < cut, gap, cut)
        loss = jnp.where(bound > loss, bound, loss)
    return loss


def _dense_loss(shares: Array, movable: Array, gaps: Array) -> jax.Array:
    """Σ_y p(y) gap(y), after `movable` mass has been taken from the largest gaps."""
    order = order_of(ranks(gaps))  # shared by all pairs

    def take(rank: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        loss, left = carry
        state = at(order, rank)
        share = at(shares, state)
        return loss + jnp.maximum(share - left, 0) * at(gaps, state), jnp.maximum(left - share, 0)

    dtype = jnp.result_type(shares, movable, gaps)
    first = jnp.zeros(movable.shape, dtype), movable.astype(dtype)
    return lax.fori_loop(0, len(gaps), take, first, unroll=unrolling())[0]
