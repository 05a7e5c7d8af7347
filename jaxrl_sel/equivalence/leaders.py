"""Clustering around leaders, which is the default. A round treats all the pairs at once."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.equivalence.balls import Balls
from jaxrl_sel.ops.indexing import gather
from jaxrl_sel.ops.sorting import first_largest
from jaxrl_sel.ops.vectorised import is_vectorised, max_over_batch

# The visits at which a pair moves up to the next band. Fixed limits keep most clusters the same
# from one plan to the next, so that value iteration resumes near its solution.
BANDS = 2, 20, 100, 500, 2500
_PER_CHECK = 4  # rounds between checks for the end, for each of which a GPU waits on the host


def clusters_around_leaders(pairs: Balls, visits: Array, max_rounds: int) -> jax.Array:
    """[J] the leader of each pair. Pairs that have none after `max_rounds` stay single.

    In a round, each band's most visited pair that has no cluster yet becomes a leader. It is joined
    by all such pairs of its band whose balls hold its estimate.
    """
    index = jnp.arange(len(visits), dtype=np.int32)
    bands = jnp.asarray(sum((visits >= limit).astype(np.int32) for limit in BANDS))
    in_band = bands == jnp.arange(len(BANDS) + 1, dtype=np.int32)[:, None]

    def next_round(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, done = carry  # a pair that waits for a cluster has the label -1
        waiting = jnp.where(in_band & (labels < 0), visits, 0)
        leaders = gather(jax.vmap(first_largest)(waiting), bands)
        joins = (labels < 0) & (pairs.hold_centres_of(leaders) | (leaders == index))
        return jnp.where(joins & (done < max_rounds), leaders, labels), done + 1

    def several(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return lax.fori_loop(0, _PER_CHECK, lambda _, last: next_round(last), carry)

    def unfinished(carry: tuple[Array, Array]) -> Array:
        return max_over_batch(carry[0].min() < 0) & (carry[1] < max_rounds)

    first: tuple[Array, Array] = jnp.where(visits > 0, -1, index), jnp.int32(0)
    labels, _ = lax.while_loop(unfinished, several if is_vectorised() else next_round, first)
    return jnp.where(labels < 0, index, labels)
