"""Learning the classes, by the printed procedure of `merging.py` or by that of `leaders.py`."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxrl_sel._util.checks import refuse_masked
from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.equivalence.balls import Balls, Radii, radii_at
from jaxrl_sel.equivalence.leaders import clusters_around_leaders
from jaxrl_sel.equivalence.merging import merged_clusters
from jaxrl_sel.equivalence.profiles import sorted_rows
from jaxrl_sel.ops.kernel import one_kernel
from jaxrl_sel.ops.precision import count_type


def cluster(
    transitions: Int[Array, "S A K"],
    rewards: Float[Array, "S A"],
    support: ArrayLike,
    delta: ArrayLike,
    *,
    known_rewards: bool = False,
    as_published: bool = False,
    n_pairs: Int[Array, ""] | int | None = None,
    visits: Int[Array, "S A"] | None = None,
) -> Int[jax.Array, "S A"]:
    """Groups the state-action pairs whose profiles and rewards are statistically indistinguishable.

    Each of the J = SA pairs has a confidence ball around its profile and its reward. Two balls
    overlap if

        ‖p∘σ - q∘τ‖₁ ≤ bW(n) + bW(m)  and  |r - r'| ≤ bH(n) + bH(m)

    for counts n and m, where bW is `weissman_radius` and bH is `hoeffding_radius`. The balls of any
    two members of a cluster overlap. Pairs without samples stay single. There are two procedures.

    - By default, pairs are put in bands by their counts, with limits at 2, 20, 100, 500 and 2,500.
      In each round, each band's most visited pair without a cluster becomes a leader. It is joined
      by all such pairs of its band whose balls hold its estimate. The radii are at δ/3J. The time
      grows as JK times the most clusters in a band.
    - As published, it is Algorithm 3 of Asadi and Maillard (2018). Each pair starts as a cluster.
      In each round, every cluster, by decreasing count, joins the nearest cluster such that their
      centres overlap and so do all their members. It ends after a round without a merge. The radii
      are at δ/2J for pairs, and at δ over twice the number of clusters for centres. The time grows
      as J²K.

    The memory grows as JK. It works under `jit` and `vmap`.

    Args:
      transitions: how often each next state followed each pair. Their order does not matter.
      rewards: the mean rewards.
      support: the bound on the number of next states in bW, which is S unless more is known.
      delta: δ, the confidence parameter.
      known_rewards: whether the rewards are exact, and so must be equal for pairs to merge.
      as_published: whether to run the printed procedure.
      n_pairs: J, if some rows of the tables are padding.
      visits: the visits to each pair, if `transitions` has only its K likeliest next states. The
        other next states then count as one.

    Returns:
      The cluster of each pair. A cluster's label is s·A + a for one of its members (s, a).
    """
    refuse_masked("transitions", transitions)
    refuse_masked("rewards", rewards)
    chex.assert_shape(transitions, (*rewards.shape, None))
    n_pairs = rewards.size if n_pairs is None else n_pairs

    def run() -> jax.Array:
        counts = jnp.asarray(transitions, count_type()).reshape(rewards.size, -1)
        return cluster_sorted(
            sorted_rows(counts),
            visits,
            rewards,
            support,
            delta,
            n_pairs,
            known_rewards=known_rewards,
            as_published=as_published,
            max_rounds=rewards.size,
        )

    return one_kernel(run)


def cluster_sorted(
    by_rank: Array,
    visits: Array | None,
    rewards: Array,
    support: ArrayLike,
    delta: ArrayLike,
    n_pairs: Number,
    *,
    known_rewards: bool,
    as_published: bool,
    max_rounds: int,
) -> jax.Array:
    """`cluster` for counts [..., K] in decreasing order. `max_rounds` limits only the default."""
    by_rank = by_rank.reshape(rewards.size, -1).T
    n = by_rank.sum(0, dtype=count_type())
    if visits is not None:
        n, by_rank = jnp.ravel(visits), jnp.vstack([by_rank, visits.ravel() - n])

    def radii_among(n_clusters: Number) -> Radii:
        return radii_at(delta / ((2 if as_published else 3) * n_clusters), support, known_rewards)

    pairs = Balls.of(by_rank, n, rewards, radii_among(n_pairs))
    if as_published:
        return merged_clusters(pairs, n, n_pairs, radii_among).reshape(rewards.shape)
    return clusters_around_leaders(pairs, n, max_rounds).reshape(rewards.shape)
