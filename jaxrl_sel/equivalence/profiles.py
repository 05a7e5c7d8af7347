"""Profiles, and the similarity of pairs (Asadi and Maillard 2018, Definition 1 and Appendix B)."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int, Real

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.indexing import reduce_sum
from jaxrl_sel.ops.sorting import in_order, ranks


def profile(rows: Real[Array, "... K"]) -> Int[jax.Array, "... K"]:
    """The profile map σ of each row p: the ordering with p(σ(1)) ≥ p(σ(2)) ≥ … ≥ p(σ(K)).

    See Definition 1 of Asadi and Maillard (2018).

    Args:
      rows: next-state distributions, or counts.

    Returns:
      The indices of each row, from its largest entry to its smallest. Ties keep their order.

    Example:
      >>> js.equivalence.profile(np.array([0.25, 0.0, 0.75])).tolist()
      [2, 0, 1]
    """
    rows = jnp.asarray(rows).T
    return in_order(lax.broadcasted_iota(np.int32, rows.shape, 0), ranks(rows)).T


def sorted_rows(rows: Real[Array, "... K"]) -> Real[jax.Array, "... K"]:
    """The profile p∘σ of each row p, where σ is its `profile` map.

    Args:
      rows: next-state distributions, or counts.

    Returns:
      Each row in decreasing order.

    Example:
      >>> js.equivalence.sorted_rows(np.array([0.25, 0.0, 0.75])).tolist()
      [0.75, 0.25, 0.0]
    """
    rows = jnp.asarray(rows).T
    return in_order(rows, ranks(rows)).T


def transport_distance(
    p: Float[Array, "... K"], q: Float[Array, "... L"]
) -> Float[jax.Array, "..."]:
    """The least mass that must move to turn the profile of p into that of q.

        ‖p∘σ - q∘τ‖₁ / 2

    Here σ and τ are the `profile` maps of p and q (Asadi and Maillard 2018, Appendix B).

    Args:
      p: next-state distributions.
      q: others, which broadcast against `p`. The shorter rows are padded with zeros.

    Returns:
      The distances, from 0 to 1.
    """
    p, q = sorted_rows(p), sorted_rows(q)
    width = max(p.shape[-1], q.shape[-1])
    p, q = (jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, width - x.shape[-1])]) for x in (p, q))
    return reduce_sum(jnp.abs(p - q), -1) / 2


def similar(
    p: Float[Array, "... K"],
    q: Float[Array, "... L"],
    p_reward: Float[Array, "..."] | float = 0.0,
    q_reward: Float[Array, "..."] | float = 0.0,
    *,
    epsilon_p: float = 0.0,
    epsilon_reward: float = 0.0,
) -> Bool[jax.Array, "..."]:
    """Whether two state-action pairs are ε-similar (Asadi and Maillard 2018, Definition 1).

        ‖p∘σ - q∘τ‖₁ ≤ ε_p  and  |μ - μ'| ≤ ε_μ

    Here σ and τ are the `profile` maps of p and q. The relation is an equivalence only if ε is 0.

    Args:
      p: the first pair's next-state distribution.
      q: the second pair's.
      p_reward: μ, the first pair's mean reward.
      q_reward: μ', the second pair's.
      epsilon_p: ε_p, the largest L1 distance between the profiles.
      epsilon_reward: ε_μ, the largest distance between the rewards.

    Returns:
      Whether both conditions hold.
    """
    return (2 * transport_distance(p, q) <= epsilon_p) & (
        jnp.abs(p_reward - q_reward) <= epsilon_reward
    )
