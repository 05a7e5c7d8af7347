"""The inner maximisation over an L1 ball, without a sort."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.core.tables import at, gather, largest, total
from jaxrl_sel.core.trees import Array

Maximiser = Callable[[jax.Array], jax.Array]
"""Maps a bias u [S] to the largest p·u in each pair's set of next-state distributions, [S, A]."""

_UNROLLED = 8  # the widest row whose K² terms are written out


def l1_ball(probabilities: Array, radius: Array, successors: Array | None = None) -> Maximiser:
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
    # Transposed once, here, so that every sweep runs along the states and vectorises.
    shares, movable = jnp.asarray(probabilities).T, jnp.minimum(radius, 2).T / 2
    targets = None if successors is None else jnp.maximum(successors, 0).T

    def maximise(values: jax.Array) -> jax.Array:
        best = largest(values)
        if targets is None:
            return (best - _dense_loss(shares, movable, best - values)).T
        return (best - _sparse_loss(shares, movable, best - values, targets)).T

    return maximise


def _sparse_loss(shares: Array, movable: Array, gaps: Array, targets: Array) -> jax.Array:
    """max(0, max over c among the gaps of Σ_y p(y) min(gap(y), c) - c·movable), by duality."""
    if len(shares) > _UNROLLED:
        cuts = gather(gaps, targets)

        def try_cut(slot: Array, loss: Array) -> Array:
            cut = at(cuts, slot)
            return jnp.maximum(loss, total(shares * jnp.minimum(cuts, cut)) - movable * cut)

        return lax.fori_loop(0, len(shares), try_cut, jnp.zeros_like(movable * shares[0] * cuts[0]))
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
    states = jnp.arange(len(gaps), dtype=np.int32)
    before = (gaps[:, None] > gaps) | ((gaps[:, None] == gaps) & (states[:, None] < states))
    ranks = before.sum(0, dtype=np.int32)  # S² comparisons, shared by all pairs

    def take(rank: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        loss, left = carry
        state = jnp.where(ranks == rank, states, 0).sum(dtype=np.int32)
        share = at(shares, state)
        return loss + jnp.maximum(share - left, 0) * at(gaps, state), jnp.maximum(left - share, 0)

    dtype = jnp.result_type(shares, movable, gaps)
    first = jnp.zeros(movable.shape, dtype), movable.astype(dtype)
    return lax.fori_loop(0, len(gaps), take, first)[0]
