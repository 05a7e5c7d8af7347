"""The set of `tight_ucrl` with known classes and unknown profiles.

An estimated profile may be wrong, so no pooled row is mapped back to a pair. Instead the class
bounds the mass of its k likeliest states, and that tightens each pair's unpooled intervals.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.combinators import n_classes_in
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.intervals import Box, Intervals
from jaxrl_sel.confidence.kl_intervals import kl_interval
from jaxrl_sel.confidence.rows import Rows
from jaxrl_sel.confidence.tight import SupportHistory, empty_history, reward_bound, tight_intervals
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.transitions import empty_rows
from jaxrl_sel.equivalence.pooling import KnownPooling
from jaxrl_sel.ops.indexing import at, gather, reduce_max, reduce_sum, sum_by_group
from jaxrl_sel.ops.precision import count_type
from jaxrl_sel.ops.sorting import in_order, ranks, running_total


class TopMass(NamedTuple):
    """What the set remembers.

    Attributes:
      support_history: for each pair's unpooled intervals.
      rows: [S, A, K] the counts at the last plan, whose ranks later samples are tried on.
      hits: [K, C] samples that fell in their pair's top k + 1, as ranked before them.
      trials: [K, C] samples whose pair had seen that many states.
    """

    support_history: SupportHistory
    rows: Rows
    hits: Array
    trials: Array


@pytree
class TightByClass:
    """Each pair's `tight_intervals` at δ/2, the top-k masses at δ/4, and pooled rewards at δ/4.

    If the rewards are known, the others share their quarter.
    """

    known: KnownPooling

    def init(self, spec: Spec) -> TopMass:
        self.known.check((spec.capacity, spec.n_actions))
        rows = empty_rows(self.known.classes.shape, spec.branching)
        nothing = jnp.zeros((rows.values.shape[-1], self.known.n_classes), count_type())
        return TopMass(empty_history(spec), rows, nothing, nothing)

    def __call__(
        self, estimate: Estimate, delta: float | Array, last: TopMass
    ) -> tuple[Bounds, TopMass]:
        delta = delta * (4 / 3 if estimate.known_rewards else 1)
        intervals, support_history = tight_intervals(estimate, delta / 2, last.support_history)
        rows = estimate.rows
        # Only in truncated rows does a state change its slot.
        counts, before = (
            rows.values.T,
            (last.rows.on(rows) if estimate.truncated else last.rows.values).T,
        )
        last_ranks = ranks(before)
        new, tried = in_order(counts - before, last_ranks), in_order(before, last_ranks) > 0
        both = jnp.stack([new, in_order(counts, ranks(counts))], 1)
        new, top = running_total(both).swapaxes(0, 1)
        columns = jnp.stack([new * tried, new[-1] * tried, top]).T
        hits, trials, top = self._by_class(columns).T
        hits, trials, visits = (
            last.hits + hits,
            last.trials + trials,
            self._by_class(estimate.visits),
        )

        # Sorting can only overstate the top mass, and ranks fixed in advance only understate it.
        class_delta = delta / (4 * self._n_classes(estimate))
        counted = jnp.stack([trials, jnp.broadcast_to(visits, top.shape)])
        means = jnp.stack([hits, top]) / jnp.maximum(counted, 1)
        (least, _), (_, greatest) = kl_interval(
            means, counted, class_delta / (2 * estimate.n_states)
        )
        by_rank = gather(jnp.stack(rank_bounds(least, greatest)).T, self.known.classes).T
        earned = self._by_class(estimate.rewards * estimate.visits)
        scale = None if estimate.noise_scale is None else reduce_max(estimate.noise_scale.ravel())
        rewards = reward_bound(earned / jnp.maximum(visits, 1), visits, scale, class_delta)
        transitions = Box(tighten(intervals, RankBounds(*by_rank), estimate.n_states))
        memory = TopMass(support_history, rows, hits, trials)
        return Bounds(gather(rewards, self.known.classes), transitions), memory

    def _n_classes(self, estimate: Estimate) -> int | Array:
        """C, less the classes of which no pair exists."""
        if estimate.available is None:
            return self.known.n_groups(estimate.reachable)
        return n_classes_in(estimate, self.known.classes)

    def _by_class(self, table: Array) -> jax.Array:
        """[C, ...] the sums of `table` [S, A, ...]."""
        labels = self.known.classes.ravel()
        return sum_by_group(table.reshape(-1, *table.shape[2:]), labels, self.known.n_classes)


class RankBounds(NamedTuple):
    """[K + 1, ...] bounds by rank, from 0. The last entry stands for all later ranks.

    Attributes:
      lower: the least probability of the state of this rank.
      upper: the greatest.
      beyond: the greatest probability of this rank and all later ones together.
    """

    lower: Array
    upper: Array
    beyond: Array


def rank_bounds(least: Array, greatest: Array) -> RankBounds:
    """The bounds that follow if the top k + 1 states have from `least` to `greatest` [K, ...]."""
    zero, one = jnp.zeros_like(least[:1]), jnp.ones_like(least[:1])
    least = jnp.concatenate([zero, lax.cummax(jnp.asarray(least))])
    greatest = jnp.concatenate([zero, greatest, one])
    lower = jnp.concatenate([least[1:] - greatest[:-2], zero])
    return RankBounds(lax.cummax(lower, reverse=True), lax.cummin(greatest[1:] - least), 1 - least)


def tighten(intervals: Intervals, by_rank: RankBounds, n_states: int | Array) -> Intervals:
    """Narrow each pair's intervals [S, A, K] by bounds [K + 1, A, S] on the ranks they allow.

    A pair whose narrowed intervals hold no distribution keeps the wider ones.
    """
    low, high, listed = intervals.lower.T, intervals.upper.T, intervals.listed.T
    unseen = jnp.minimum(intervals.each_other, intervals.all_others).T

    def by(rank: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        floor, ceiling, each, together = carry
        lower, upper, beyond = (at(x, rank) for x in by_rank)
        # If the earlier ranks all belong to seen states, the unseen ones share this rank and later.
        placed = (listed & (low > upper)).sum(0, dtype=np.int32) >= rank
        taken = placed | (at(by_rank.lower, jnp.maximum(rank - 1, 0)) > unseen)
        return (
            jnp.where(upper >= low, lower, floor),  # ends at the worst rank that a state can have
            jnp.where(lower <= high, jnp.maximum(ceiling, upper), ceiling),  # and at the best
            jnp.where(taken, jnp.minimum(each, upper), each),
            jnp.where(taken, jnp.minimum(together, beyond), together),
        )

    first = (
        jnp.zeros_like(low),
        jnp.zeros_like(high),
        intervals.each_other.T,
        intervals.all_others.T,
    )
    floor, ceiling, each, together = lax.fori_loop(0, len(by_rank.lower), by, first)
    lower, upper = (
        jnp.where(listed, x, 0) for x in (jnp.maximum(low, floor), jnp.minimum(high, ceiling))
    )
    outside = jnp.minimum(together, each * (n_states - listed.sum(0, dtype=np.int32)))
    filled = (lower <= upper).all(0) & (reduce_sum(lower) <= 1) & (reduce_sum(upper) + outside >= 1)
    return intervals._replace(
        lower=jnp.where(filled, lower, low).T,
        upper=jnp.where(filled, upper, high).T,
        each_other=jnp.where(filled.T, each.T, intervals.each_other),
        all_others=jnp.where(filled.T, together.T, intervals.all_others),
    )
