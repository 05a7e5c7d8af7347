"""Profiles, and the similarity of pairs (Asadi and Maillard 2018, Definition 1 and Appendix B)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.ops.indexing import reduce_sum
from jaxrl_sel.ops.sorting import in_order, ranks


def profile(rows: Array) -> jax.Array:
    """[..., K] the profile map σ: the entries of `rows` [..., K], largest first, ties by index."""
    rows = jnp.asarray(rows).T
    return in_order(lax.broadcasted_iota(np.int32, rows.shape, 0), ranks(rows)).T


def sorted_rows(rows: Array) -> jax.Array:
    """[..., K] p∘σ: each of `rows` [..., K] in decreasing order."""
    rows = jnp.asarray(rows).T
    return in_order(rows, ranks(rows)).T


def transport_distance(p: Array, q: Array) -> jax.Array:
    """[...] the least mass to move to turn the profile of p into that of q, ‖p∘σ - q∘τ‖₁ / 2.

    `p` [..., K] and `q` [..., K'] broadcast, and the shorter is padded with zeros.
    """
    p, q = sorted_rows(p), sorted_rows(q)
    width = max(p.shape[-1], q.shape[-1])
    p, q = (jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, width - x.shape[-1])]) for x in (p, q))
    return reduce_sum(jnp.abs(p - q), -1) / 2


def similar(
    p: Array,
    q: Array,
    p_reward: Number = 0.0,
    q_reward: Number = 0.0,
    *,
    epsilon_p: Number = 0.0,
    epsilon_reward: Number = 0.0,
) -> jax.Array:
    """[...] whether two pairs are ε-similar. Unless ε is 0, the relation is not transitive.

    Args:
      p: [..., K] the first pair's transition row.
      q: [..., K] the second's.
      p_reward: [...] the first's mean reward.
      q_reward: [...] the second's.
      epsilon_p: the most L1 distance between their profiles.
      epsilon_reward: the most distance between their rewards.
    """
    return (2 * transport_distance(p, q) <= epsilon_p) & (
        jnp.abs(p_reward - q_reward) <= epsilon_reward
    )
