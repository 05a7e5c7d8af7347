"""Sums of rewards by pair, kept as simply as the world allows."""

from typing import Protocol

import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import add, gather


class RewardSums(Protocol):
    """The rewards that each of P pairs has given."""

    def record(self, pair: Array, reward: Array, n: Number = 1) -> "RewardSums":
        """Count one step `n` times, or a block [N] of them."""

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        """[P] sums of rewards and of their squares, given the `visits` [P]."""


@pytree
class GeneralRewardSums:
    """[P, 2] sums of rewards and of their squares."""

    moments: Sum

    def record(self, pair: Array, reward: Array, n: Number = 1) -> RewardSums:
        return GeneralRewardSums(self.moments.add_at(_powers(reward, reward), pair, times=n))

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        high, low = self.moments.high, self.moments.low
        return Sum(high[:, 0], low[:, 0]), Sum(high[:, 1], low[:, 1])


@pytree
class UnboundedRewardSums(GeneralRewardSums):
    """The same for rewards with Gaussian noise. Squares are summed in each pair's `square_unit`."""

    square_units: Array

    def record(self, pair: Array, reward: Array, n: Number = 1) -> RewardSums:
        unit = gather(self.square_units, jnp.minimum(pair, len(self.square_units) - 1))
        moments = self.moments.add_any_at(n * _powers(reward, reward / unit), pair)
        return UnboundedRewardSums(moments, self.square_units)


@pytree
class BinaryRewardSums:
    """[P] how often each pair gave a reward of 1 rather than 0."""

    ones: Array

    def record(self, pair: Array, reward: Array, n: Number = 1) -> RewardSums:
        return BinaryRewardSums(add(self.ones, n * (reward > 0), pair))

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        return (Sum.repeated(1.0, self.ones),) * 2


@pytree
class FixedRewardSums:
    """[P] the reward that each pair always gives. Its sums are 0 until the pair is played."""

    rewards: Array

    def record(self, pair: Array, reward: Array, n: Number = 1) -> RewardSums:
        return self

    def sums(self, visits: Array) -> tuple[Sum, Sum]:
        return Sum.repeated(self.rewards, visits), Sum.repeated(self.rewards**2, visits)


def _powers(reward: Array, factor: Array) -> Array:
    """[..., 2] the `reward`, and its product with `factor`."""
    return reward[..., None] * jnp.where(np.array([True, False]), 1, factor[..., None])


def square_unit(noise_scale: Array) -> Array:
    """1 + σ², which bounds a mean squared reward. In this unit no run's sum of them overflows."""
    return 1 + jnp.float32(noise_scale) ** 2


def empty_unbounded_sums(shape: tuple[int, ...], noise_scale: Array) -> RewardSums:
    """No rewards yet, for pairs of this `shape` whose noise has this scale."""
    units = jnp.broadcast_to(square_unit(noise_scale), shape).ravel()
    return UnboundedRewardSums(Sum.zeros((len(units), 2)), units)


def empty_reward_sums(n_pairs: int, *, binary: bool) -> RewardSums:
    """No rewards yet, in a world whose rewards are `binary`, 0 or 1, or are not."""
    if binary:
        return BinaryRewardSums(jnp.zeros(n_pairs, np.int32))
    return GeneralRewardSums(Sum.zeros((n_pairs, 2)))
