"""Checks an optimistic agent's plans against the true world. Nothing here reaches a plan."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.agents.optimism.stopping import Outlook
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import Maximiser, Rows, RowSet, rounding
from jaxrl_sel.counts.available import if_available
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.counts.transitions import is_dense
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.equivalence.structure import misassigned, true_classes
from jaxrl_sel.ops.indexing import at
from jaxrl_sel.ops.precision import as_real, by_precision, real_type

_PROBE_ROUNDING = 1e-5, 2e-14  # in 32 and 64 bits; a user's maximiser may sum a whole row


@pytree
class CoverageCheck:
    """The parts of the true world that the checks need. The others are None.

    Attributes:
      classes: The true classes.
      by_class: The pairs, in order of their class.
      rewards: The true mean rewards.
      rows: The true transition probabilities.
    """

    classes: Int[Array, "S A"] | None = None
    by_class: Int[Array, " S*A"] | None = None
    rewards: Float[Array, "S A"] | None = None
    rows: Rows | None = None

    def notes_on(self, outlook: Outlook) -> dict[str, Array]:
        """By name: the fraction of pairs "misassigned", and if the set "covered" the MDP."""
        notes: dict[str, Array] = {}
        own = outlook.own
        if self.classes is not None and outlook.pooled.classes is not None:
            notes["misassigned"] = misassigned(outlook.pooled.classes, self.classes, self.by_class)
            # Pairs that do not exist have no samples, so each is a cluster.
            if own.reachable is not None or own.available is not None:
                notes["misassigned"] *= as_real(self.classes.size) / own.n_pairs
        if self.rows is not None and self.rewards is not None:
            rewards, transitions = outlook.bounds
            if isinstance(transitions, RowSet):
                held = _in_every_pair(own, transitions.contains(self.rows))
            else:
                held = _passes_probes(transitions, self.rows, outlook)
            notes["covered"] = held & _in_every_pair(own, self.rewards <= rewards + rounding())
        return notes


def coverage_check_for(world: FiniteWorld, *, clusters: bool, coverage: bool) -> CoverageCheck:
    """The check of learned `clusters`, or of `coverage`, or of both."""
    classes = true_classes(world) if clusters else None
    by_class = None if classes is None else classes.ravel().argsort().astype(np.int32)
    if not coverage:
        return CoverageCheck(classes, by_class)
    rows = Rows(as_real(world.probabilities), world.successors)
    if is_dense(world.n_states, world.successors.shape[-1]):
        pairs = jnp.indices(world.successors.shape, sparse=True)[:2]
        table = jnp.zeros((*world.unit_rewards.shape, world.n_states), real_type())
        rows = Rows(table.at[*pairs, world.successors].add(rows.values), None)
    return CoverageCheck(classes, by_class, as_real(world.unit_rewards), rows)


def _in_every_pair(estimate: Estimate, holds: Array) -> Array:
    """Whether `holds` [S, A] is true of all the available pairs of the reachable states."""
    holds = if_available(estimate.available, holds, True)
    return jnp.all(if_reachable(estimate.reachable, holds, True))


def _passes_probes(maximise: Maximiser, truth: Rows, outlook: Outlook) -> jax.Array:
    """Whether max p·u is at least the true p·u, for a set that gives nothing but its maximum.

    It tries the plan's bias, each state alone and left out, and for each pair the states that its
    estimate understates, and those that it has not seen. That decides it for L1 balls and boxes.
    """
    (n_states, n_actions), reachable = outlook.own.visits.shape, outlook.own.reachable
    states = jnp.arange(n_states, dtype=np.int32)
    estimate = Rows(outlook.pooled.probabilities, outlook.pooled.successors)

    def holds(direction: Array) -> Array:
        u = as_real(if_reachable(reachable, direction, 0))
        below = truth.dot(u) <= maximise(u) + by_precision(*_PROBE_ROUNDING) * (
            1 + outlook.bias.max()
        )
        return _in_every_pair(outlook.own, below)

    def probe(i: Array, held: Array) -> Array:
        state, action = i // n_actions, i % n_actions
        p, q = (
            jax.tree.map(lambda x: at(x, state, action), r).at(states) for r in (truth, estimate)
        )
        directions = jnp.stack([states == state, states != state, p > q, q == 0])
        return held & lax.map(holds, directions).all()

    return lax.fori_loop(0, n_states * n_actions, probe, holds(outlook.bias))
