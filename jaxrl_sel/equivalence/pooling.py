"""Pooling the samples of equivalent pairs (Asadi and Maillard 2018, sections 3 to 5)."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.sets import support_size
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.counts.reachable import draws_by_rank, if_reachable, rank_of, state_of
from jaxrl_sel.counts.rows import Rows, along_rows
from jaxrl_sel.equivalence.clustering import cluster_sorted
from jaxrl_sel.equivalence.profiles import sorted_rows
from jaxrl_sel.ops.indexing import at, gather, put, sum_by_group
from jaxrl_sel.ops.kernel import one_kernel
from jaxrl_sel.ops.precision import count_type, real_type
from jaxrl_sel.ops.sorting import in_order, ranks

MAX_ROUNDS = 16  # of the default clustering in a plan, whose cost is then linear in the pairs


def pool(
    own: Estimate,
    classes: Int[Array, "S A"],
    profiles: Int[Array, "S A K"] | None = None,
    key: jax.Array | None = None,
) -> Estimate:
    """Gives each pair the samples of its whole class (Asadi and Maillard 2018, sections 3 and 4).

    A pair's profile σ lists its next states from the likeliest down. Samples are matched by their
    rank in it: the pooled count of state σ(k) is the sum, over the pairs of the class, of the count
    of their k-th state. Rewards are averaged over the class.

    Args:
      own: The estimate from each pair's samples alone.
      classes: Labels from 0 to SA - 1.
      profiles: Each pair's profile, padded with -1. By default they are estimated by sorting each
        pair's counts, so the pooled mass may land on wrong states.
      key: Breaks ties in estimated profiles at random. Without one, the first state wins.

    Returns:
      The pooled estimate, whose `n_groups` is the number of classes.
    """
    if profiles is not None:
        return _pool_by_rank(own, classes, own.rows.at(profiles), profiles)
    slot_ranks, successors = _estimated_profiles(own, key)
    by_rank = in_order(own.transitions.T, slot_ranks.T).T
    return _pool_by_rank(own, classes, by_rank, successors, slot_ranks)


def _pool_by_rank(
    own: Estimate,
    classes: Array,
    by_rank: Array,
    successors: Array | None,
    slot_ranks: Array | None = None,
) -> Estimate:
    """Pools the counts `by_rank` [S, A, K]. With `slot_ranks`, they go back to their own slots."""
    labels = jnp.ravel(classes)

    def by_class(*columns: Array) -> jax.Array:
        return sum_by_group(jnp.dstack(columns).reshape(len(labels), -1), labels, len(labels))

    totals = by_class(jnp.ones_like(own.visits), own.visits, by_rank)
    tallies = gather(totals, classes)
    visits, transitions = tallies[..., 1], tallies[..., 2:]
    weights = own.visits.astype(real_type())
    sums = gather(by_class(own.rewards * weights, own.squares * weights), classes)
    means = sums / jnp.maximum(visits, 1).astype(real_type())[..., None]
    return dataclasses.replace(
        own,
        visits=visits,
        rewards=own.rewards if own.known_rewards else means[..., 0],
        squares=means[..., 1],
        transitions=transitions if slot_ranks is None else along_rows(transitions, slot_ranks),
        successors=successors,
        n_groups=(totals[:, 0] > 0).sum(dtype=np.int32) - (len(labels) - own.n_pairs)
        if own.reachable is None
        else _n_reachable_classes(classes, own.reachable),
        classes=classes,
    )


def _n_reachable_classes(classes: Array, reachable: Array) -> Array:
    """How many of `classes` [S, A] have a pair in a `reachable` [S] state."""
    members = if_reachable(reachable, jnp.ones_like(classes), 0)
    return (sum_by_group(members.ravel(), classes.ravel(), classes.size) > 0).sum(dtype=np.int32)


def _estimated_profiles(estimate: Estimate, key: jax.Array | None) -> tuple[Array, Array | None]:
    """[S, A, K] the rank of each slot, and its state. Unseen states fill the unused slots."""
    counts, shape = estimate.transitions, estimate.transitions.shape
    states, reachable = estimate.rows.states, estimate.reachable
    ties, picks = -states, jnp.zeros(shape, np.float32)
    if key is not None:
        ties, picks = jnp.unstack(_draws(estimate, key, (*shape, 2)), axis=-1)
    if estimate.successors is not None:
        states = _fill(jnp.where(counts > 0, states, -1).T, picks.T, estimate.n_states, reachable).T
        ties = -states if key is None else ties
    real = (states >= 0) & (
        states < estimate.n_states
        if reachable is None
        else gather(reachable, jnp.maximum(states, 0))
    )
    slot_ranks = ranks(jnp.where(real, counts, -1).T, ties.T).T
    return slot_ranks, None if estimate.successors is None else states


def _draws(estimate: Estimate, key: jax.Array, shape: tuple[int, ...]) -> Array:
    """[S, ...] uniform draws. With the states first, a pair's are the same under any padding."""
    return draws_by_rank(estimate.reachable, jax.random.uniform(key, shape, np.float32))


def _fill(
    states: Array, picks: Array, n_states: int | Array, reachable: Array | None = None
) -> Array:
    """`states` [K, ...] with its -1s replaced by distinct new states, by `picks` in [0, 1)."""
    if reachable is not None:
        seen = jnp.where(states < 0, -1, rank_of(reachable, jnp.maximum(states, 0)))
        filled = _fill(seen, picks, n_states)
        return jnp.where(filled < 0, -1, state_of(reachable, jnp.maximum(filled, 0)))

    def draw(slot: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        states, free_below = carry  # how many unused states lie below each used one
        used = states >= 0
        left = n_states - used.sum(0, dtype=np.int32)
        nth = jnp.minimum((at(picks, slot) * left).astype(np.int32), left - 1)
        new = nth + (used & (free_below <= nth)).sum(0, dtype=np.int32)
        wanted = (at(states, slot) < 0) & (left > 0)
        free_below -= wanted & (free_below > nth)
        return (
            put(states, jnp.where(wanted, new, at(states, slot)), slot),
            put(free_below, jnp.where(wanted, nth, at(free_below, slot)), slot),
        )

    used_below = ranks(-jnp.where(states >= 0, states, np.iinfo(np.int32).max))
    return lax.fori_loop(0, len(states), draw, (states, states - used_below))[0]


@pytree
class KnownPooling:
    """Pools over classes that it was given. `known_pooling` makes it.

    Attributes:
      classes: Labels from 0 to C - 1.
      profiles: Padded with -1, or None if they are estimated.
      places: Each state's rank in each profile, or -1. Only for wide profiles, which are faster to
        plan on as dense rows.
      n_classes: C.
    """

    classes: Int[Array, "S A"]
    profiles: Int[Array, "S A K"] | None
    places: Int[Array, "S A S"] | None
    n_classes: int = static()

    def check(self, pairs: tuple[int, ...]) -> None:
        """Refuse a world whose states and actions have another shape."""
        if self.classes.shape != pairs:
            raise ValueError(
                f"classes has shape {self.classes.shape}, but there are {pairs} states and actions"
            )

    def n_groups(self, reachable: Array | None) -> int | Array:
        """C, less the classes that have no pair in a `reachable` [S] state."""
        return (
            self.n_classes if reachable is None else _n_reachable_classes(self.classes, reachable)
        )

    def __call__(self, estimate: Estimate, delta: float | Array, key: jax.Array | None) -> Estimate:
        self.check(estimate.visits.shape)
        profiles = self.profiles
        if estimate.truncated and profiles is not None:
            profiles = profiles[..., : estimate.transitions.shape[-1]]
        pooled = pool(estimate, self.classes, profiles, key)
        pooled = dataclasses.replace(pooled, n_groups=self.n_groups(estimate.reachable))
        if estimate.truncated or self.places is None:
            return pooled
        by_state = Rows(pooled.transitions, None).at(self.places)
        return pooled.with_rows(Rows(by_state, None))


@pytree
class LearnedPooling:
    """Pools over the clusters of `cluster`, which it finds anew for each plan.

    Unless it is `as_published`, a pair that has seen k next states takes only the pooled samples of
    the first k ranks. It would have to guess the states of the other ranks. A new guess at each
    plan costs value iteration many sweeps, and a lasting one costs regret.
    """

    support: int | None
    as_published: bool = static()

    @property
    def traits(self) -> AgentTraits:
        return AgentTraits(serial=self.as_published)  # that visits the clusters one by one

    def __call__(self, estimate: Estimate, delta: float | Array, key: jax.Array | None) -> Estimate:
        def clusters_of(by_rank: Array) -> Array:
            return cluster_sorted(
                by_rank,
                estimate.visits if estimate.truncated else None,
                estimate.rewards,
                support_size(estimate, self.support),
                delta,
                estimate.n_pairs,
                known_rewards=estimate.known_rewards,
                as_published=self.as_published,
                max_rounds=MAX_ROUNDS,
            )

        counts = estimate.transitions
        if self.as_published:
            return pool(estimate, one_kernel(clusters_of, sorted_rows(counts)), None, key)
        ties = -estimate.rows.states if key is None else _draws(estimate, key, counts.shape)
        slot_ranks = ranks(counts.T, ties.T).T
        by_rank = in_order(counts.T, slot_ranks.T).T
        clusters = one_kernel(clusters_of, by_rank)
        pooled = _pool_by_rank(estimate, clusters, by_rank, estimate.successors, slot_ranks)
        unseen = jnp.where(counts > 0, 0, pooled.transitions)
        return dataclasses.replace(
            pooled,
            visits=pooled.visits - unseen.sum(-1, dtype=count_type()),
            transitions=pooled.transitions - unseen,
        )
