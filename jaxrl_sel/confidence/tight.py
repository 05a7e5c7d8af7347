"""The set of `tight_ucrl`: a KL interval on each probability, and a bound on the missing mass."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.confidence.bounds import Bounds, bounds_on
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.intervals import Box, Intervals
from jaxrl_sel.confidence.kl_intervals import kl_interval, kl_upper_of_zero
from jaxrl_sel.confidence.radii import sub_gaussian_upper
from jaxrl_sel.core.world import Spec
from jaxrl_sel.ops.precision import count_type, real_type


def missing_mass(
    n_seen: Int[Array, "*batch"], wait: Int[Array, "*batch"], delta: float | Array
) -> Float[jax.Array, "*batch"]:
    """A bound on the total probability of the states not yet seen, 1 - (δ / k(k + 1))^(1/w).

    The wait for each new state is geometric, so this holds for every k and w at once.

    Args:
      n_seen: k, the number of distinct states seen.
      wait: w, the number of samples since the last new one, or fewer.
      delta: The probability that the bound ever fails.

    Returns:
      The bounds, which are 1 where the wait is 0.
    """
    k, w = (jnp.maximum(x, 1).astype(real_type()) for x in (n_seen, wait))
    return jnp.where(wait > 0, -jnp.expm1(jnp.log(delta / (k * (k + 1))) / w), 1)


def reward_bound(
    mean: Array, count: Array, noise_scale: Array | None, delta: float | Array
) -> Array:
    """An upper bound on a mean reward: that of `kl_interval`, unless the noise is Gaussian."""
    if noise_scale is None:
        return kl_interval(mean, count, delta)[1]
    return sub_gaussian_upper(mean, count, noise_scale, delta)


class SupportHistory(NamedTuple):
    """The number of next states that each pair had seen, and its visits by the time that it had."""

    n_seen: Int[Array, "S A"]
    since: Int[Array, "S A"]


def empty_history(spec: Spec) -> SupportHistory:
    return SupportHistory(*jnp.zeros((2, spec.capacity, spec.n_actions), count_type()))


def tight_intervals(
    estimate: Estimate, delta: float | Array, last: SupportHistory
) -> tuple[Intervals, SupportHistory]:
    """Intervals for G = `n_groups` estimates that all hold with probability 1 - δ.

    Each next state has a KL interval at δ/2GS, and the missing mass has its bound at δ/2G.
    """
    visits, seen = estimate.visits, estimate.transitions > 0
    n_seen = seen.sum(-1, dtype=np.int32)
    # The newest state has come at least as often as the rarest, and only once before the wait.
    rarest = jnp.where(seen, estimate.transitions, visits[..., None]).min(-1)
    since = jnp.where(n_seen == last.n_seen, last.since, visits - jnp.maximum(rarest - 1, 0))
    pair_delta = delta / (2 * estimate.n_groups)
    state_delta = pair_delta / estimate.n_states
    # With the states last, these vectorise.
    lower, upper = (
        bound.T for bound in kl_interval(estimate.probabilities.T, visits.T, state_delta)
    )
    unseen = kl_upper_of_zero(visits, state_delta), missing_mass(n_seen, visits - since, pair_delta)
    intervals = Intervals(lower, upper, seen, estimate.successors, *unseen)
    return intervals, SupportHistory(n_seen, since)


@pytree
class Tight:
    """The confidence set of `tight_ucrl`. It holds at all times with probability 1 - δ.

    With G = SA, or G = C if the estimate is pooled over C classes, it has:

    - a `kl_interval` for each mean reward, at δ/3G, or a sub-Gaussian one for Gaussian rewards;
    - a `kl_interval` for the probability of each next state, at δ/3GS;
    - the `missing_mass` bound on all the next states that a pair has not seen, at δ/3G.

    If the rewards are known, the other two share their part of δ. It is a `RememberingSet`, since
    the last bound needs to know how long ago each pair saw a new state.
    """

    def init(self, spec: Spec) -> SupportHistory:
        """Makes the memory for the first plan.

        Args:
          spec: The sizes of the tables.

        Returns:
          A history in which no pair has seen a state.
        """
        return empty_history(spec)

    def __call__(
        self, estimate: Estimate, delta: float | Array, last: SupportHistory
    ) -> tuple[Bounds, SupportHistory]:
        intervals, history = tight_intervals(
            estimate, delta * (1 if estimate.known_rewards else 2 / 3), last
        )
        pair_delta = delta / (3 * estimate.n_groups)
        rewards = reward_bound(estimate.rewards, estimate.visits, estimate.noise_scale, pair_delta)
        return bounds_on(estimate, rewards, Box(intervals)), history
