"""Sums of rewards by pair, kept as simply as the world allows."""

from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import add, gather
from jaxrl_sel.ops.precision import as_count, as_real, count_type

Moments = tuple[Array, Array]
"""The sum of some rewards, and the sum of their squares. Rewards of 0 or 1 may give integers."""


class RewardSums(Protocol):
    """The rewards that each of P pairs has given."""

    def record(
        self, pair: Array, reward: Array, n: Number = 1, moments: Moments | None = None
    ) -> "RewardSums":
        """Count one step `n` times, or a block [N] of them, or `n` steps with these `moments`."""

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        """[P] sums of rewards and of their squares, given the `visits` [P]."""


@pytree
class GeneralRewardSums:
    """[P, 2] sums of rewards and of their squares."""

    moments: Sum

    def record(
        self, pair: Array, reward: Array, n: Number = 1, moments: Moments | None = None
    ) -> RewardSums:
        if moments is not None:
            return GeneralRewardSums(self.moments.add_any_at(jnp.stack(moments), pair))
        return GeneralRewardSums(self.moments.add_at(_powers(reward, reward), pair, times=n))

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        def column(i: int) -> Sum:
            return jax.tree.map(lambda words: words[:, i], self.moments)

        return column(0), column(1)


@pytree
class UnboundedRewardSums(GeneralRewardSums):
    """The same for rewards with Gaussian noise. Squares are summed in each pair's `square_unit`."""

    square_units: Array

    def record(
        self, pair: Array, reward: Array, n: Number = 1, moments: Moments | None = None
    ) -> RewardSums:
        unit = gather(self.square_units, jnp.minimum(pair, len(self.square_units) - 1))
        if moments is None:
            terms = n * _powers(reward, reward / unit)
        else:
            terms = jnp.stack([moments[0], moments[1] / unit])
        return UnboundedRewardSums(self.moments.add_any_at(terms, pair), self.square_units)


@pytree
class BinaryRewardSums:
    """[P] how often each pair gave a reward of 1 rather than 0."""

    ones: Array

    def record(
        self, pair: Array, reward: Array, n: Number = 1, moments: Moments | None = None
    ) -> RewardSums:
        ones = n * (reward > 0) if moments is None else as_count(moments[0])
        return BinaryRewardSums(add(self.ones, ones, pair))

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        return (Sum.repeated(1.0, self.ones),) * 2


@pytree
class FixedRewardSums:
    """[P] the reward that each pair always gives. Its sums are 0 until the pair is played."""

    rewards: Array

    def record(
        self, pair: Array, reward: Array, n: Number = 1, moments: Moments | None = None
    ) -> RewardSums:
        return self

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        return Sum.repeated(self.rewards, visits), Sum.repeated(self.rewards**2, visits)


def _powers(reward: Array, factor: Array) -> Array:
    """[..., 2] the `reward`, and its product with `factor`."""
    return reward[..., None] * jnp.where(np.array([True, False]), 1, factor[..., None])


def square_unit(noise_scale: Array) -> Array:
    """1 + σ², which bounds a mean squared reward. In this unit no run's sum of them overflows."""
    return 1 + as_real(noise_scale) ** 2


def empty_unbounded_sums(shape: tuple[int, ...], noise_scale: Array) -> RewardSums:
    """No rewards yet, for pairs of this `shape` whose noise has this scale."""
    units = jnp.broadcast_to(square_unit(noise_scale), shape).ravel()
    return UnboundedRewardSums(Sum.zeros((len(units), 2)), units)


def empty_reward_sums(n_pairs: int, *, binary: bool) -> RewardSums:
    """No rewards yet, in a world whose rewards are `binary`, 0 or 1, or are not."""
    if binary:
        return BinaryRewardSums(jnp.zeros(n_pairs, count_type()))
    return GeneralRewardSums(Sum.zeros((n_pairs, 2)))
