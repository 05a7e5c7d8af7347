"""UCRL2's confidence sets: an interval on each reward, and an L1 ball on each row."""

import jax.numpy as jnp
from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.confidence import radii
from jaxrl_sel.confidence.bounds import Bounds, bounds_on
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.l1_maximum import l1_ball
from jaxrl_sel.ops.precision import widened


def l1_bounds(
    estimate: Estimate, reward_radius: Float[Array, "S A"], transition_radius: Float[Array, "S A"]
) -> Bounds:
    """A set like UCRL2's, from your radii: |r - r̂| ≤ b_r and ‖p - p̂‖₁ ≤ b_p in every pair.

    A pair without samples may have any reward and lead anywhere, whatever its radii.

    Args:
      estimate: The empirical MDP.
      reward_radius: b_r. To allow for Gaussian rewards, pass it through `estimate.for_noise`.
      transition_radius: b_p.

    Returns:
      The bounds, with an L1 ball around each row.
    """
    seen = estimate.visits > 0
    rewards = jnp.where(seen, estimate.rewards + reward_radius, 1)
    radius = jnp.where(seen, transition_radius, 2)
    rows = l1_ball(estimate.probabilities, radius, estimate.successors)
    return bounds_on(estimate, rewards, rows)


def support_size(estimate: Estimate, support: int | None) -> int | Array:
    """K: the user's bound on the next states of a pair, or else S."""
    return estimate.n_states if support is None else jnp.minimum(support, estimate.n_states)


def laplace_at(estimate: Estimate, pair_delta: float | Array, support: int | None = None) -> Bounds:
    """The set of `laplace`, where each radius may fail with probability `pair_delta`."""
    return l1_bounds(
        estimate,
        estimate.for_noise(radii.hoeffding_radius(estimate.visits, pair_delta)),
        radii.weissman_radius(estimate.visits, support_size(estimate, support), pair_delta),
    )


def laplace(estimate: Estimate, delta: float | Array, support: int | None = None) -> Bounds:
    """UCRL2's set with radii that hold at all times at once (Asadi and Maillard 2018, Lemma 1).

    Rewards have `hoeffding_radius` and rows have `weissman_radius`. Each is at δ/2SA, or at δ/2C
    if the estimate is pooled over C classes.

    Args:
      estimate: The empirical MDP.
      delta: δ, the probability that the set is allowed to fail.
      support: K, if no pair has more next states than that. By default S.

    Returns:
      The bounds, with an L1 ball around each row.
    """
    return laplace_at(estimate, delta / (2 * estimate.n_groups), support)


def jaksch(estimate: Estimate, delta: float | Array, support: int | None = None) -> Bounds:
    """The set of the original UCRL2 (Jaksch et al. 2010).

    For a pair with N samples, the radii are √(7 ln(2SAt/δ) / 2N) for its reward, and
    √(14 K ln(2At/δ) / N) for its row.

    Args:
      estimate: The empirical MDP.
      delta: δ, the probability that the set is allowed to fail.
      support: K, if no pair has more next states than that. By default S.

    Returns:
      The bounds, with an L1 ball around each row.
    """
    return l1_bounds(estimate, *_jaksch_radii(estimate, delta, support))


def section_2(estimate: Estimate, delta: float | Array, support: int | None = None) -> Bounds:
    """The set of `jaksch` as section 2 of Asadi and Maillard (2018) quotes it.

    Its L1 radius has 7 in place of 14.

    Args:
      estimate: The empirical MDP.
      delta: δ, the probability that the set is allowed to fail.
      support: K, if no pair has more next states than that. By default S.

    Returns:
      The bounds, with an L1 ball around each row.
    """
    reward_radius, transition_radius = _jaksch_radii(estimate, delta, support)
    return l1_bounds(estimate, reward_radius, transition_radius * 0.5**0.5)


def remark_4(estimate: Estimate, delta: float | Array, support: int | None = None) -> Bounds:
    """The set of Remark 4 of Asadi and Maillard (2018): `union_radii`, each at δ/2SA.

    Args:
      estimate: The empirical MDP.
      delta: δ, the probability that the set is allowed to fail.
      support: K, if no pair has more next states than that. By default S.

    Returns:
      The bounds, with an L1 ball around each row.
    """
    size, pair_delta = support_size(estimate, support), delta / (2 * estimate.n_groups)
    of_rewards, of_rows = radii.union_radii(estimate.visits, size, estimate.t, pair_delta)
    return l1_bounds(estimate, estimate.for_noise(of_rewards), of_rows)


def _jaksch_radii(
    estimate: Estimate, delta: float | Array, support: int | None
) -> tuple[Array, Array]:
    visits, size, t = estimate.visits, support_size(estimate, support), estimate.t
    # The paper's union bound is over SA pairs, so A is the mean number of actions of a state.
    every = estimate.available is None
    n_actions = estimate.n_actions if every else widened(estimate.n_pairs) / estimate.n_states
    return (
        estimate.for_noise(radii.jaksch_reward_radius(visits, estimate.n_groups, t, delta)),
        radii.jaksch_transition_radius(visits, size, n_actions, t, delta),
    )
