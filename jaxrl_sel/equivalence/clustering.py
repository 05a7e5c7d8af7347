"""Confident clustering (Asadi and Maillard 2018, Algorithms 3 to 6).

With J = SA pairs, a table of all J² distances would be too large. So each cluster's distances are
computed when its turn comes, in a few passes over the pairs.
"""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxrl_sel._util.checks import refuse_masked
from jaxrl_sel._util.pytrees import Array, Number, tree_where
from jaxrl_sel.confidence.radii import hoeffding_radius, weissman_radius
from jaxrl_sel.equivalence.profiles import sorted_rows
from jaxrl_sel.ops.indexing import at, put, sum_slots
from jaxrl_sel.ops.kernel import one_kernel
from jaxrl_sel.ops.sorting import first_largest

_MAX_COUNT_RATIO = 4  # between the samples per pair of two clusters that merge by default


class _Balls(NamedTuple):
    """Confidence balls: profiles [K, J] and mean rewards [J], with their radii [J]. Or one ball."""

    profile: Array
    reward: Array
    radius: Array
    reward_radius: Array

    def one(self, index: Array) -> "_Balls":
        profile = lax.dynamic_index_in_dim(self.profile, index, 1, False)
        return _Balls(profile, *(at(x, index) for x in self[1:]))

    def overlap(self, other: "_Balls") -> jax.Array:
        """[J] each ball's overlap with `other`: the paper's -d, or -1 if the rewards differ."""
        distance = sum_slots(lambda p, q: jnp.abs(p - q), self.profile, other.profile)
        rewards_overlap = (
            jnp.abs(self.reward - other.reward) <= self.reward_radius + other.reward_radius
        )
        return jnp.where(rewards_overlap, self.radius + other.radius - distance, -1)


class _Clusters(NamedTuple):
    """A cluster is stored at the index of one of its members. Other indices have no visits."""

    labels: Array
    centres: _Balls
    visits: Array
    sizes: Array


_Radii = Callable[[Array], tuple[Array, Array]]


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

    This is Algorithm 3 of Asadi and Maillard (2018). Each of the J = SA pairs starts as a cluster,
    with a confidence ball around its profile and its reward. Two balls overlap if

        ‖p∘σ - q∘τ‖₁ ≤ bW(n) + bW(m)  and  |r - r'| ≤ bH(n) + bH(m)

    for counts n and m, where bW is `weissman_radius` and bH is `hoeffding_radius`. In each round,
    every cluster, by decreasing count, joins the nearest cluster such that their centres overlap
    and so do all their members. It ends after a round without a merge. Pairs without samples stay
    single. The time grows as J²K, and the memory as JK. It works under `jit` and `vmap`.

    Args:
      transitions: how often each next state followed each pair. Their order does not matter.
      rewards: the mean rewards.
      support: the bound on the number of next states in bW, which is S unless more is known.
      delta: δ, the confidence parameter.
      known_rewards: whether the rewards are exact, and so must be equal for pairs to merge.
      as_published: whether to take the radii at δ/2J for pairs, and at δ over twice the number of
        clusters for centres. By default all are at δ/3J, and a merge has two more conditions: each
        member overlaps the merged centre, and the two clusters' samples per pair are within a
        factor of 4.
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

    def radii_among(n_clusters: Number) -> _Radii:
        ball_delta = delta / (2 * n_clusters if as_published else 3 * n_pairs)
        return lambda n: (
            weissman_radius(n, support, ball_delta),
            hoeffding_radius(n, ball_delta) * (not known_rewards),
        )

    def run() -> jax.Array:
        counts = jnp.asarray(transitions, np.int32).reshape(rewards.size, -1)
        n, by_rank = counts.sum(-1, dtype=np.int32), sorted_rows(counts).T
        if visits is not None:
            n, by_rank = jnp.ravel(visits), jnp.vstack([by_rank, visits.ravel() - n])
        profiles = by_rank / jnp.maximum(n, 1).astype(np.float32)
        pairs = _Balls(profiles, jnp.float32(rewards).ravel(), *radii_among(n_pairs)(n))

        def next_round(carry: tuple[_Clusters, Array]) -> tuple[_Clusters, Array]:
            clusters, _ = carry
            merged = (clusters.sizes == 0).sum(dtype=np.int32)
            clusters = _round(clusters, pairs, radii_among(n_pairs - merged), as_published)
            return clusters, (clusters.sizes == 0).sum(dtype=np.int32) > merged

        labels = jnp.arange(len(n), dtype=np.int32)
        singles = _Clusters(labels, pairs, n, jnp.ones_like(labels))
        first: tuple[_Clusters, Array] = singles, jnp.bool(True)
        return jnp.asarray(lax.while_loop(lambda carry: carry[1], next_round, first)[0].labels)

    return one_kernel(run).reshape(rewards.shape)


def _round(clusters: _Clusters, pairs: _Balls, radii: _Radii, as_published: bool) -> _Clusters:
    """Lines 7 to 18 of Algorithm 3."""
    centres = _Balls(*clusters.centres[:2], *radii(clusters.visits))

    def visit(_: Array, carry: tuple[_Clusters, Array]) -> tuple[_Clusters, Array]:
        clusters, waiting = carry
        i = first_largest(waiting)
        k, centre = _nearest(clusters, pairs, i, radii, as_published)
        return _merge(clusters, i, k, centre), put(waiting, 0, i)

    first = clusters._replace(centres=centres), clusters.visits
    return lax.fori_loop(jnp.int32(0), (clusters.visits > 0).sum(dtype=np.int32), visit, first)[0]


def _nearest(
    clusters: _Clusters, pairs: _Balls, i: Array, radii: _Radii, as_published: bool
) -> tuple[Array, _Balls]:
    """Algorithm 5: the cluster that `i` joins and the merged centre, or else `i` and its centre."""
    labels, centres, visits, sizes = clusters
    centre, index = centres.one(i), jnp.arange(len(labels), dtype=np.int32)
    eligible = (visits > 0) & (index != i)
    if not as_published:
        count_i, count_k = at(visits, i) * jnp.float32(sizes), visits * jnp.float32(at(sizes, i))
        eligible &= (count_i <= _MAX_COUNT_RATIO * count_k) & (
            count_k <= _MAX_COUNT_RATIO * count_i
        )

    def try_next(carry: tuple[Array, Array, _Balls]) -> tuple[Array, Array, _Balls]:
        overlaps = carry[0]
        k = first_largest(overlaps)
        other, n = centres.one(k), at(visits, i) + at(visits, k)
        weight = at(visits, k).astype(np.float32) / n
        means = (a + weight * (b - a) for a, b in zip(centre[:2], other[:2], strict=True))
        merged = _Balls(next(means), next(means), *radii(n))
        valid = _valid(pairs, labels, i, k, merged, as_published)
        return put(overlaps, -1, k), jnp.where(valid, k, i), tree_where(valid, merged, centre)

    overlaps: Array = jnp.where(eligible, centres.overlap(centre), -1)
    return lax.while_loop(
        lambda carry: (carry[1] == i) & _any(carry[0] >= 0), try_next, (overlaps, i, centre)
    )[1:]


def _valid(
    pairs: _Balls, labels: Array, i: Array, k: Array, merged: _Balls, as_published: bool
) -> Array:
    """Algorithm 6: whether every member of cluster `i` overlaps every member of cluster `k`."""
    members = (labels == i) | (labels == k)
    # Two balls that both hold the merged centre overlap, so only the others need comparing.
    point = merged._replace(radius=jnp.float32(0), reward_radius=jnp.float32(0))
    to_compare = (members & (pairs.overlap(point) < 0)).astype(np.int32)

    def compare(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        j = first_largest(carry[0])
        disjoint = _any((labels == i + k - at(labels, j)) & (pairs.overlap(pairs.one(j)) < 0))
        if not as_published:
            one = jax.tree.map(lambda x: x[..., None], pairs.one(j))
            disjoint |= one.overlap(merged)[0] < 0
        return put(carry[0], 0, j), ~disjoint

    first: tuple[Array, Array] = to_compare, jnp.bool(True)
    return lax.while_loop(lambda carry: carry[1] & _any(carry[0] > 0), compare, first)[1]


def _merge(clusters: _Clusters, i: Array, k: Array, centre: _Balls) -> _Clusters:
    """Algorithm 4, with centres weighted by their counts. It changes nothing if `k` is `i`."""
    labels, centres, visits, sizes = clusters
    index = jnp.arange(len(labels), dtype=np.int32)

    def moved(table: Array) -> Array:
        return jnp.where(index == i, 0, table) + jnp.where(index == k, at(table, i), 0)

    centres = _Balls(
        lax.dynamic_update_index_in_dim(centres.profile, centre.profile, k, 1),
        *(put(table, value, k) for table, value in zip(centres[1:], centre[1:], strict=True)),
    )
    return _Clusters(jnp.where(labels == i, k, labels), centres, moved(visits), moved(sizes))


def _any(flags: Array) -> Array:
    return flags.astype(np.int32).max() > 0  # unlike `any`, it vectorises
