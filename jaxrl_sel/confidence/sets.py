"""Confidence sets: from an estimate to the most hopeful rewards and transitions."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_sel.confidence import radii
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.l1 import Maximiser, l1_ball
from jaxrl_sel.core.trees import Array, Number


class Bounds(NamedTuple):
    """The optimistic side of a set of MDPs.

    Attributes:
      rewards: [S, A] upper bounds on the mean rewards. `backup` caps them at 1.
      transitions: maps a bias u [S] to the largest plausible p·u, [S, A].
    """

    rewards: Array
    transitions: Maximiser

    def backup(self, bias: jax.Array) -> jax.Array:
        """[S, A] optimistic action values, for `evi`."""
        return (jnp.minimum(self.rewards.T, 1) + self.transitions(bias).T).T


ConfidenceSet = Callable[[Estimate, Number], Bounds]
"""Maps an estimate and δ to bounds. A plain function will do."""


def l1_bounds(estimate: Estimate, reward_radius: Array, transition_radius: Array) -> Bounds:
    """An interval around each mean reward and an L1 ball around each row, from radii [S, A].

    A pair without samples gets the whole interval and the whole simplex, whatever its radii.
    """
    seen = estimate.visits > 0
    return Bounds(
        jnp.where(seen, estimate.rewards + reward_radius, 1),
        l1_ball(estimate.probabilities, jnp.where(seen, transition_radius, 2), estimate.successors),
    )


def laplace(estimate: Estimate, delta: Number) -> Bounds:
    """Time-uniform radii (Asadi and Maillard 2018, Lemma 1), each at δ/2SA, or δ/2C if pooled."""
    share = delta / (2 * estimate.n_groups)
    return l1_bounds(
        estimate,
        radii.hoeffding_radius(estimate.visits, share),
        radii.weissman_radius(estimate.visits, estimate.n_states, share),
    )


def jaksch(estimate: Estimate, delta: Number) -> Bounds:
    """The radii of the original UCRL2 (Jaksch et al. 2010)."""
    visits, t = estimate.visits, estimate.t
    return l1_bounds(
        estimate,
        radii.jaksch_reward_radius(visits, estimate.n_groups, t, delta),
        radii.jaksch_transition_radius(visits, estimate.n_states, estimate.n_actions, t, delta),
    )
