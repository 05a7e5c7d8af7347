"""The inner maximisation over an L1 ball, without a sort."""

import chex
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.confidence.intervals import box
from jaxrl_sel.confidence.rows import Favourite, MaskedRowSet, Rows, favourite_of, rounding
from jaxrl_sel.ops.indexing import UNROLLED, at, gather, reduce_max, reduce_sum
from jaxrl_sel.ops.sorting import first_largest, order_of, ranks
from jaxrl_sel.ops.vectorised import unrolling


class L1Ball(MaskedRowSet):
    """The set that `l1_ball` returns.

    The maximum of q·u is max u less a loss, Σ q(y) gap(y), where gap = max u - u. The best q moves
    the `movable` mass, half the radius, from the largest gaps to a gap of 0.
    """

    def __init__(self, centres: Rows, radius: Array) -> None:
        p, successors = self.centres = centres
        # Transposed once, here, so that every sweep runs along the states and vectorises.
        self.p, self.movable = jnp.asarray(p).T, jnp.minimum(radius, 2).T / 2
        self.successors = None if successors is None else jnp.maximum(successors, 0).T

    def __call__(self, bias: jax.Array) -> jax.Array:
        best = reduce_max(bias)
        if self.successors is None:
            return (best - _dense_loss(self.p, self.movable, best - bias)).T
        return (best - _sparse_loss(self.p, self.movable, best - bias, self.successors)).T

    def favourite(self, bias: jax.Array) -> Favourite:
        # What stays in place is the centre, less the mass that moves from its worst states.
        values, successors = self.centres
        state_ranks, centre = ranks(bias), box(0 * values, values, successors, 0.0, 0.0)
        kept, states, *_ = centre.fill(
            state_ranks, jnp.maximum(reduce_sum(self.p) - self.movable, 0)
        )
        best = first_largest(-state_ranks)
        kept = jnp.where(jnp.asarray(states) == best, 0, jnp.asarray(kept))
        return favourite_of(kept, states, Favourite(best, 1 - reduce_sum(kept)))

    def contains(self, rows: Rows) -> jax.Array:
        moved = reduce_sum(jnp.maximum(self.centres.values - rows.on(self.centres), 0), -1)
        return moved <= self.movable.T + rounding()


def l1_ball(
    probabilities: Float[Array, "*pairs K"],
    radius: Float[Array, " *pairs"],
    successors: Int[Array, "*pairs K"] | None = None,
) -> L1Ball:
    """The distributions q over the S states with ‖q - p‖₁ ≤ `radius`, around each centre p.

    This is UCRL2's set for a next-state distribution. The q that maximises q·u moves a mass of
    radius/2 from the next states of least value to the best state of all. If a centre sums to less
    than 1, the rest goes to that state too, so a centre of zeros gives the whole simplex.

    Args:
      probabilities: the centres p.
      radius: the largest L1 distance from each centre.
      successors: the state of each of the K entries, with -1 in unused entries. By default K = S,
        and entry y is state y.

    Returns:
      A `RowSet`. Called on values u [S], it gives max q·u over each ball.

    Example:
      >>> ball = js.confidence.l1_ball(np.array([[0.5, 0.5]]), radius=np.array([0.5]))
      >>> jax.jit(ball)(np.array([0.0, 1.0])).tolist()  # from q = (0.25, 0.75)
      [0.75]
    """
    chex.assert_shape(radius, probabilities.shape[:-1])
    return L1Ball(Rows(probabilities, successors), radius)


def _sparse_loss(p: Array, movable: Array, gaps: Array, successors: Array) -> jax.Array:
    """The least loss, by duality: the largest Σ p(y) min(gap(y), c) - c·movable, and at least 0.

    The best cut c is one of the row's K gaps, so trying them all replaces a sort.
    """
    if len(p) > UNROLLED:
        cuts = gather(gaps, successors)

        def try_cut(slot: Array, loss: Array) -> Array:
            cut = at(cuts, slot)
            return jnp.maximum(loss, reduce_sum(p * jnp.minimum(cuts, cut)) - movable * cut)

        no_loss = jnp.zeros_like(movable * p[0] * cuts[0])
        return lax.fori_loop(0, len(p), try_cut, no_loss, unroll=unrolling())
    slots = [gather(gaps, successor) for successor in successors]
    loss = jnp.zeros_like(slots[0])
    for cut in slots:
        bound = -movable * cut
        for mass, gap in zip(p, slots, strict=True):
            bound += mass * jnp.where(gap < cut, gap, cut)
        loss = jnp.where(bound > loss, bound, loss)
    return loss


def _dense_loss(p: Array, movable: Array, gaps: Array) -> jax.Array:
    """The least loss: Σ p(y) gap(y), after removing `movable` mass from the largest gaps."""
    order = order_of(ranks(gaps))  # shared by all pairs

    def remove_mass(rank: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        loss, left = carry
        state = at(order, rank)
        mass = at(p, state)
        return loss + jnp.maximum(mass - left, 0) * at(gaps, state), jnp.maximum(left - mass, 0)

    dtype = jnp.result_type(p, movable, gaps)
    first = jnp.zeros(movable.shape, dtype), movable.astype(dtype)
    return lax.fori_loop(0, len(gaps), remove_mass, first, unroll=unrolling())[0]
