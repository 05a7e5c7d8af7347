"""The confidence balls around profiles and rewards, by which clustering compares pairs."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.confidence.radii import hoeffding_radius, weissman_radius
from jaxrl_sel.ops.indexing import at, gather, sum_slots
from jaxrl_sel.ops.precision import as_real, real_type

Radii = Callable[[Array], tuple[Array, Array]]
"""Maps numbers of samples to the radii for profiles, and those for mean rewards."""


def radii_at(delta: ArrayLike, support: ArrayLike, known_rewards: bool) -> Radii:
    """The Laplace radii, each of which may fail with probability `delta`."""
    return lambda n: (
        weissman_radius(n, support, delta),
        hoeffding_radius(n, delta) * (not known_rewards),
    )


class Balls(NamedTuple):
    """Confidence balls: profiles [K, J] and mean rewards [J], with their radii [J]. Or one ball."""

    profile: Array
    reward: Array
    radius: Array
    reward_radius: Array

    @classmethod
    def of(cls, by_rank: Array, visits: Array, rewards: Array, radii: Radii) -> "Balls":
        """From each pair's sorted counts [K, J], its `visits` [J] and its mean reward."""
        profiles = by_rank / jnp.maximum(visits, 1).astype(real_type())
        return cls(profiles, as_real(rewards).ravel(), *radii(visits))

    def one(self, index: Array) -> "Balls":
        profile = lax.dynamic_index_in_dim(self.profile, index, 1, False)
        return Balls(profile, *(at(x, index) for x in self[1:]))

    def overlap(self, other: "Balls") -> jax.Array:
        """[J] each ball's overlap with `other`: the paper's -d, or -1 if the rewards differ."""
        distance = sum_slots(lambda p, q: jnp.abs(p - q), self.profile, other.profile)
        rewards_overlap = (
            jnp.abs(self.reward - other.reward) <= self.reward_radius + other.reward_radius
        )
        return jnp.where(rewards_overlap, self.radius + other.radius - distance, -1)

    def hold_centres_of(self, others: Array) -> jax.Array:
        """[J] whether each ball holds the centre of the ball whose index it has in `others` [J]."""
        distance = sum_slots(lambda p: jnp.abs(p - gather(p, others)), self.profile)
        reward_distance = jnp.abs(self.reward - gather(self.reward, others))
        return (distance <= self.radius) & (reward_distance <= self.reward_radius)
