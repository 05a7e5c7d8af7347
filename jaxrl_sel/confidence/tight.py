"""The set of `tight_ucrl`: a KL interval on each probability, and a bound on the missing mass."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.intervals import Box, Intervals
from jaxrl_sel.confidence.kl_maximum import kl_interval, kl_upper_of_zero
from jaxrl_sel.core.world import Spec


def missing_mass(n_seen: Number, wait: Number, delta: Number) -> jax.Array:
    """A bound on the total probability of the states not yet seen, 1 - (δ / k(k + 1))^(1/w).

    The wait for each new state is geometric, so this holds for every k and w at once.

    Args:
      n_seen: [...] k, the distinct states seen.
      wait: [...] w, the samples since the last new one, or fewer.
      delta: probability that the bound ever fails.

    Returns:
      [...] bounds; 1 where the wait is 0.
    """
    k, w = (jnp.maximum(x, 1).astype(np.float32) for x in (n_seen, wait))
    return jnp.where(wait > 0, -jnp.expm1(jnp.log(delta / (k * (k + 1))) / w), 1)


class SupportHistory(NamedTuple):
    """How many next states each pair had seen [S, A], and a count of visits by which it had."""

    n_seen: Array
    since: Array


def no_sightings(spec: Spec) -> SupportHistory:
    return SupportHistory(*jnp.zeros((2, spec.capacity, spec.n_actions), np.int32))


def tight_intervals(
    estimate: Estimate, delta: Number, last: SupportHistory
) -> tuple[Intervals, SupportHistory]:
    """Intervals for G estimates that all hold with probability 1 - δ.

    Each next state has a KL interval at δ/2GS, and the missing mass has its bound at δ/2G.
    """
    visits, seen = estimate.visits, estimate.transitions > 0
    n_seen = seen.sum(-1, dtype=np.int32)
    # The newest state has come at least as often as the rarest, and only once before the wait.
    rarest = jnp.where(seen, estimate.transitions, visits[..., None]).min(-1)
    since = jnp.where(n_seen == last.n_seen, last.since, visits - jnp.maximum(rarest - 1, 0))
    share = delta / (2 * estimate.n_groups)
    each = share / estimate.n_states
    # With the states last, these vectorise.
    lower, upper = (bound.T for bound in kl_interval(estimate.probabilities.T, visits.T, each))
    unseen = kl_upper_of_zero(visits, each), missing_mass(n_seen, visits - since, share)
    return Intervals(lower, upper, seen, estimate.successors, *unseen), SupportHistory(
        n_seen, since
    )


@pytree
class Tight:
    """`tight_intervals` at 2δ/3 and KL bounds on the rewards at δ/3, or at δ if those are known."""

    def init(self, spec: Spec) -> SupportHistory:
        return no_sightings(spec)

    def __call__(
        self, estimate: Estimate, delta: Number, last: SupportHistory
    ) -> tuple[Bounds, SupportHistory]:
        intervals, support_history = tight_intervals(
            estimate, delta * (1 if estimate.known_rewards else 2 / 3), last
        )
        _, rewards = kl_interval(estimate.rewards, estimate.visits, delta / (3 * estimate.n_groups))
        return Bounds(rewards, Box(intervals).masked(estimate.reachable)), support_history
