"""Confident clustering (Asadi and Maillard 2018, Algorithms 3 to 6).

It keeps no table of all J² distances. Each visit to a cluster is a few passes over the J pairs.
"""

from collections.abc import Callable
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.checks import refuse_masked
from jaxrl_sel._util.pytrees import Array, Number, tree_where
from jaxrl_sel.confidence.radii import hoeffding_radius, weissman_radius
from jaxrl_sel.equivalence.profiles import sorted_rows
from jaxrl_sel.ops.indexing import at, put, sum_slots
from jaxrl_sel.ops.kernel import one_kernel
from jaxrl_sel.ops.sorting import first_largest

_BALANCE = 4  # the largest ratio of samples per pair between clusters that merge by default


class _Balls(NamedTuple):
    """Profiles [K, J] and mean rewards [J], each with a radius [J]; or one of each."""

    profile: Array
    reward: Array
    radius: Array
    reward_radius: Array

    def one(self, index: Array) -> "_Balls":
        profile = lax.dynamic_index_in_dim(self.profile, index, 1, False)
        return _Balls(profile, *(at(x, index) for x in self[1:]))

    def overlap(self, one: "_Balls") -> jax.Array:
        """[J] by how much each ball overlaps `one`: -d of the paper, or -1 if rewards differ."""
        distance = sum_slots(lambda p, q: jnp.abs(p - q), self.profile, one.profile)
        alike = jnp.abs(self.reward - one.reward) <= self.reward_radius + one.reward_radius
        return jnp.where(alike, self.radius + one.radius - distance, -1)


class _Clusters(NamedTuple):
    """Each cluster sits at the index of one of its members. The other indices have no visits."""

    labels: Array
    centres: _Balls
    visits: Array
    sizes: Array


_Radii = Callable[[Array], tuple[Array, Array]]


def cluster(
    transitions: Array,
    rewards: Array,
    support: Number,
    delta: Number,
    *,
    known_rewards: bool = False,
    as_published: bool = False,
    n_pairs: Number | None = None,
    visits: Array | None = None,
) -> jax.Array:
    """Merge the pairs whose profiles and rewards cannot be told apart.

    In each round every cluster, by decreasing count, joins the nearest one whose centre and members
    are all within the summed radii of its own. It ends with a round that merges none. Pairs without
    samples stay single. The time grows as J²K, and the memory as JK. It can be jitted and
    vmapped.

    Args:
      transitions: [S, A, K] how often each next state followed, in any order.
      rewards: [S, A] mean rewards.
      support: the K of the radii, which is S unless more is known.
      delta: δ.
      known_rewards: whether the rewards are exact, and so must be equal to merge.
      as_published: take radii at δ/2J for pairs, and at δ over twice the number of clusters for
        centres. By default all are at δ/3J, each member must also be within the summed radii of the
        merged centre, and the two clusters' samples per pair must be within a factor of 4.
      n_pairs: J, if some rows are padding.
      visits: [S, A], if `transitions` has only the K likeliest states. The rest then count as one.

    Returns:
      [S, A] each pair's cluster, named by one of its members as s·A + a.
    """
    refuse_masked("transitions", transitions)
    refuse_masked("rewards", rewards)
    chex.assert_shape(transitions, (*rewards.shape, None))
    n_pairs = rewards.size if n_pairs is None else n_pairs

    def radii_among(n_clusters: Number) -> _Radii:
        share = delta / (2 * n_clusters if as_published else 3 * n_pairs)
        return lambda n: (
            weissman_radius(n, support, share),
            hoeffding_radius(n, share) * (not known_rewards),
        )

    def run() -> jax.Array:
        counts = jnp.asarray(transitions, np.int32).reshape(rewards.size, -1)
        n, by_rank = counts.sum(-1, dtype=np.int32), sorted_rows(counts).T
        if visits is not None:
            n, by_rank = jnp.ravel(visits), jnp.vstack([by_rank, visits.ravel() - n])
        profiles = by_rank / jnp.maximum(n, 1).astype(np.float32)
        pairs = _Balls(profiles, jnp.float32(rewards).ravel(), *radii_among(n_pairs)(n))

        def once_more(carry: tuple[_Clusters, Array]) -> tuple[_Clusters, Array]:
            clusters, _ = carry
            merged = (clusters.sizes == 0).sum(dtype=np.int32)
            clusters = _round(clusters, pairs, radii_among(n_pairs - merged), as_published)
            return clusters, (clusters.sizes == 0).sum(dtype=np.int32) > merged

        labels = jnp.arange(len(n), dtype=np.int32)
        singles = _Clusters(labels, pairs, n, jnp.ones_like(labels))
        first: tuple[_Clusters, Array] = singles, jnp.bool(True)
        return jnp.asarray(lax.while_loop(lambda carry: carry[1], once_more, first)[0].labels)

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
    """Algorithm 5: the cluster that `i` joins and their joint centre, or else `i` and its own."""
    labels, centres, visits, sizes = clusters
    own, index = centres.one(i), jnp.arange(len(labels), dtype=np.int32)
    open_to = (visits > 0) & (index != i)
    if not as_published:
        mine, theirs = at(visits, i) * jnp.float32(sizes), visits * jnp.float32(at(sizes, i))
        open_to &= (mine <= _BALANCE * theirs) & (theirs <= _BALANCE * mine)

    def try_next(carry: tuple[Array, Array, _Balls]) -> tuple[Array, Array, _Balls]:
        overlaps = carry[0]
        k = first_largest(overlaps)
        other, n = centres.one(k), at(visits, i) + at(visits, k)
        weight = at(visits, k).astype(np.float32) / n
        means = (a + weight * (b - a) for a, b in zip(own[:2], other[:2], strict=True))
        joint = _Balls(next(means), next(means), *radii(n))
        valid = _valid(pairs, labels, i, k, joint, as_published)
        return put(overlaps, -1, k), jnp.where(valid, k, i), tree_where(valid, joint, own)

    overlaps: Array = jnp.where(open_to, centres.overlap(own), -1)
    return lax.while_loop(
        lambda carry: (carry[1] == i) & _any(carry[0] >= 0), try_next, (overlaps, i, own)
    )[1:]


def _valid(
    pairs: _Balls, labels: Array, i: Array, k: Array, joint: _Balls, as_published: bool
) -> Array:
    """Algorithm 6: whether every member of cluster `i` overlaps every member of cluster `k`."""
    members = (labels == i) | (labels == k)
    # Two balls that both hold the joint centre overlap, so only the others need comparing.
    point = joint._replace(radius=jnp.float32(0), reward_radius=jnp.float32(0))
    suspects = (members & (pairs.overlap(point) < 0)).astype(np.int32)

    def compare(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        j = first_largest(carry[0])
        clash = _any((labels == i + k - at(labels, j)) & (pairs.overlap(pairs.one(j)) < 0))
        if not as_published:
            one = jax.tree.map(lambda x: x[..., None], pairs.one(j))
            clash |= one.overlap(joint)[0] < 0
        return put(carry[0], 0, j), ~clash

    first: tuple[Array, Array] = suspects, jnp.bool(True)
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
