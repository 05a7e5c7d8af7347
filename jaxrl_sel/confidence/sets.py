"""UCRL2's confidence sets: an interval on each reward, and an L1 ball on each row."""

import jax.numpy as jnp

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.confidence import radii
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.l1_maximum import l1_ball


def l1_bounds(estimate: Estimate, reward_radius: Array, transition_radius: Array) -> Bounds:
    """An interval around each mean reward and an L1 ball around each row, from radii [S, A].

    A pair without samples gets the whole interval and the whole simplex, whatever its radii.
    """
    seen = estimate.visits > 0
    rewards = jnp.where(seen, estimate.rewards + reward_radius, 1)
    radius = jnp.where(seen, transition_radius, 2)
    rows = l1_ball(estimate.probabilities, radius, estimate.successors)
    return Bounds(rewards, rows.masked(estimate.reachable))


def support_size(estimate: Estimate, support: Number | None) -> Number:
    """K: the user's bound on the next states of a pair, or else S."""
    return estimate.n_states if support is None else jnp.minimum(support, estimate.n_states)


def laplace_at(estimate: Estimate, share: Number, support: Number | None = None) -> Bounds:
    """Time-uniform radii (Asadi and Maillard 2018, Lemma 1), each failing with chance `share`."""
    return l1_bounds(
        estimate,
        radii.hoeffding_radius(estimate.visits, share),
        radii.weissman_radius(estimate.visits, support_size(estimate, support), share),
    )


def laplace(estimate: Estimate, delta: Number, support: Number | None = None) -> Bounds:
    """Time-uniform radii, each at δ/2SA, or at δ/2C if pooled. `support` is K, by default S."""
    return laplace_at(estimate, delta / (2 * estimate.n_groups), support)


def jaksch(estimate: Estimate, delta: Number, support: Number | None = None) -> Bounds:
    """The radii of the original UCRL2 (Jaksch et al. 2010), with K in place of S if it is given."""
    return l1_bounds(estimate, *_jaksch_radii(estimate, delta, support))


def section_2(estimate: Estimate, delta: Number, support: Number | None = None) -> Bounds:
    """Those radii as section 2 of Asadi and Maillard (2018) quotes them, with 7 in L1 for 14."""
    reward_radius, transition_radius = _jaksch_radii(estimate, delta, support)
    return l1_bounds(estimate, reward_radius, transition_radius * 0.5**0.5)


def remark_4(estimate: Estimate, delta: Number, support: Number | None = None) -> Bounds:
    """The radii of Remark 4 of Asadi and Maillard (2018), each at δ/2SA."""
    size, share = support_size(estimate, support), delta / (2 * estimate.n_groups)
    return l1_bounds(estimate, *radii.union_radii(estimate.visits, size, estimate.t, share))


def _jaksch_radii(estimate: Estimate, delta: Number, support: Number | None) -> tuple[Array, Array]:
    visits, size, t = estimate.visits, support_size(estimate, support), estimate.t
    return (
        radii.jaksch_reward_radius(visits, estimate.n_groups, t, delta),
        radii.jaksch_transition_radius(visits, size, estimate.n_actions, t, delta),
    )
