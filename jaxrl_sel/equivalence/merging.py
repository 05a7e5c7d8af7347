"""Confident clustering as printed (Asadi and Maillard 2018, Algorithms 3 to 6).

With J = SA pairs, a table of all J² distances would be too large. So each cluster's distances are
computed when its turn comes, in a few passes over the pairs.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, tree_where
from jaxrl_sel.equivalence.balls import Balls, Radii
from jaxrl_sel.ops.indexing import at, put
from jaxrl_sel.ops.precision import as_real, real_type
from jaxrl_sel.ops.sorting import first_largest


class _Clusters(NamedTuple):
    """A cluster is stored at the index of one of its members. Other indices have no visits."""

    labels: Array
    centres: Balls
    visits: Array
    sizes: Array


def merged_clusters(
    pairs: Balls, visits: Array, n_pairs: Number, radii_among: Callable[[Number], Radii]
) -> jax.Array:
    """[J] labels from Algorithm 3. `radii_among` gives the radii for a number of clusters."""

    def next_round(carry: tuple[_Clusters, Array]) -> tuple[_Clusters, Array]:
        clusters, _ = carry
        merged = (clusters.sizes == 0).sum(dtype=np.int32)
        clusters = _round(clusters, pairs, radii_among(n_pairs - merged))
        return clusters, (clusters.sizes == 0).sum(dtype=np.int32) > merged

    labels = jnp.arange(len(visits), dtype=np.int32)
    singles = _Clusters(labels, pairs, visits, jnp.ones_like(labels))
    first: tuple[_Clusters, Array] = singles, jnp.bool(True)
    return jnp.asarray(lax.while_loop(lambda carry: carry[1], next_round, first)[0].labels)


def _round(clusters: _Clusters, pairs: Balls, radii: Radii) -> _Clusters:
    """Lines 7 to 18 of Algorithm 3."""
    centres = Balls(*clusters.centres[:2], *radii(clusters.visits))

    def visit(_: Array, carry: tuple[_Clusters, Array]) -> tuple[_Clusters, Array]:
        clusters, waiting = carry
        i = first_largest(waiting)
        k, centre = _nearest(clusters, pairs, i, radii)
        return _merge(clusters, i, k, centre), put(waiting, 0, i)

    first = clusters._replace(centres=centres), clusters.visits
    return lax.fori_loop(jnp.int32(0), (clusters.visits > 0).sum(dtype=np.int32), visit, first)[0]


def _nearest(clusters: _Clusters, pairs: Balls, i: Array, radii: Radii) -> tuple[Array, Balls]:
    """Algorithm 5: the cluster that `i` joins and the merged centre, or else `i` and its centre."""
    labels, centres, visits, _ = clusters
    centre, index = centres.one(i), jnp.arange(len(labels), dtype=np.int32)
    eligible = (visits > 0) & (index != i)

    def try_next(carry: tuple[Array, Array, Balls]) -> tuple[Array, Array, Balls]:
        overlaps = carry[0]
        k = first_largest(overlaps)
        other, n = centres.one(k), at(visits, i) + at(visits, k)
        weight = at(visits, k).astype(real_type()) / n
        means = (a + weight * (b - a) for a, b in zip(centre[:2], other[:2], strict=True))
        merged = Balls(next(means), next(means), *radii(n))
        valid = _valid(pairs, labels, i, k, merged)
        return put(overlaps, -1, k), jnp.where(valid, k, i), tree_where(valid, merged, centre)

    overlaps: Array = jnp.where(eligible, centres.overlap(centre), -1)
    return lax.while_loop(
        lambda carry: (carry[1] == i) & _any(carry[0] >= 0), try_next, (overlaps, i, centre)
    )[1:]


def _valid(pairs: Balls, labels: Array, i: Array, k: Array, merged: Balls) -> Array:
    """Algorithm 6: whether every member of cluster `i` overlaps every member of cluster `k`."""
    members = (labels == i) | (labels == k)
    # Two balls that both hold the merged centre overlap, so only the others need comparing.
    point = merged._replace(radius=as_real(0), reward_radius=as_real(0))
    to_compare = (members & (pairs.overlap(point) < 0)).astype(np.int32)

    def compare(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        j = first_largest(carry[0])
        disjoint = _any((labels == i + k - at(labels, j)) & (pairs.overlap(pairs.one(j)) < 0))
        return put(carry[0], 0, j), ~disjoint

    first: tuple[Array, Array] = to_compare, jnp.bool(True)
    return lax.while_loop(lambda carry: carry[1] & _any(carry[0] > 0), compare, first)[1]


def _merge(clusters: _Clusters, i: Array, k: Array, centre: Balls) -> _Clusters:
    """Algorithm 4, with centres weighted by their counts. It changes nothing if `k` is `i`."""
    labels, centres, visits, sizes = clusters
    index = jnp.arange(len(labels), dtype=np.int32)

    def moved(table: Array) -> Array:
        return jnp.where(index == i, 0, table) + jnp.where(index == k, at(table, i), 0)

    centres = Balls(
        lax.dynamic_update_index_in_dim(centres.profile, centre.profile, k, 1),
        *(put(table, value, k) for table, value in zip(centres[1:], centre[1:], strict=True)),
    )
    return _Clusters(jnp.where(labels == i, k, labels), centres, moved(visits), moved(sizes))


def _any(flags: Array) -> Array:
    return flags.astype(np.int32).max() > 0  # unlike `any`, it vectorises
