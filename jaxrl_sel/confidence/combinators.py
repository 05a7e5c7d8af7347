"""The intersection of two confidence sets, and a set on pooled samples."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.region import AnySet, BuiltSet, Combinator, Region, first_memory
from jaxrl_sel.core.agent_traits import AgentTraits, agent_traits
from jaxrl_sel.core.world import Spec
from jaxrl_sel.ops.indexing import reduce_max, sum_by_group

Pooling = Callable[[Estimate, Any, jax.Array | None], Estimate]
"""Maps the unpooled estimate, the agent's δ and a key for ties, or None, to a pooled estimate."""


@pytree
class Intersection(Combinator):
    """The MDPs that lie in both of two sets, each of which is built at δ/2.

    By a union bound, the true MDP lies in both with probability 1 - δ. Each pair takes the smaller
    of its two bounds on the reward, and the smaller of its two maxima of p·u. The latter may be
    above the maximum over the exact intersection, but never below it.

    Attributes:
      first: A confidence set of any kind.
      second: Another. Nest intersections for more sets.

    Example:
      >>> from jaxrl_sel.confidence import Intersection, Tight, laplace
      >>> agent = js.agents.optimistic(Intersection(Tight(), laplace))
    """

    first: AnySet
    second: AnySet

    def init(self, spec: Spec) -> tuple[Any, Any]:
        """Makes the memory for the first plan.

        Args:
          spec: The sizes of the tables.

        Returns:
          The first memory of each set.
        """
        return first_memory(self.first, spec), first_memory(self.second, spec)

    def build(self, region: Region) -> BuiltSet:
        """Builds both sets, at half of δ each.

        Args:
          region: The arguments of this plan.

        Returns:
          The smaller bounds, and both memories.
        """
        half = region._replace(delta=region.delta / 2)
        first = half._replace(confidence=self.first, memory=region.memory[0]).build()
        second = half._replace(confidence=self.second, memory=region.memory[1]).build()
        bounds = first.bounds.tightened(second.bounds)
        return BuiltSet(bounds, (first.memory, second.memory), first.pooled or second.pooled)

    @property
    def traits(self) -> AgentTraits:
        return traits_of_all(self.first, self.second)


@pytree
class Pooled(Combinator):
    """A confidence set on samples that are pooled among equivalent pairs.

    Attributes:
      confidence: A set of any kind. Its estimate has `n_groups` = C, the number of classes.
      pooling: Maps the unpooled estimate, the agent's δ and a key for ties (or None) to the pooled
        estimate. `js.equivalence.known_pooling` makes one.
      allow_truncated: Your promise that both take an estimate that is `truncated`, as an L1 ball
        does. A few states with many next states then do not widen the rows of all the others.

    Example:
      >>> pooling = js.equivalence.known_pooling(np.tile([0, 1], (6, 1)))  # a class for each action
      >>> agent = js.agents.optimistic(js.confidence.Pooled(js.confidence.laplace, pooling))
    """

    confidence: AnySet
    pooling: Pooling
    allow_truncated: bool = static(default=False)

    def init(self, spec: Spec) -> Any:
        """Makes the memory for the first plan.

        Args:
          spec: The sizes of the tables.

        Returns:
          The first memory of `confidence`.
        """
        return first_memory(self.confidence, dataclasses.replace(spec, crowded=None))

    def build(self, region: Region) -> BuiltSet:
        """Pools the samples, and builds the set on them.

        Args:
          region: The arguments of this plan.

        Returns:
          The set, with the pooled estimate.
        """
        key = None if region.key is None else jax.random.fold_in(region.key, 1)
        unpooled = dataclasses.replace(region.estimate, split_counts=None)
        pooled = self._pooled(unpooled, region.agent_delta, key)
        if pooled.classes is not None and pooled.available is not None:
            pooled = dataclasses.replace(pooled, n_groups=n_classes_in(pooled, pooled.classes))
        built = region._replace(confidence=self.confidence, estimate=pooled).build()
        return built._replace(pooled=pooled)

    def _pooled(self, estimate: Estimate, delta: float | Array, key: jax.Array | None) -> Estimate:
        """Gaussian rewards are pooled on the scale where σ is 1/2, as the tests of clusters assume.

        A class may mix scales of noise, so all pairs take the largest.
        """
        if estimate.noise_scale is None or estimate.known_rewards:
            return self.pooling(estimate, delta, key)
        largest = reduce_max(estimate.noise_scale.ravel())
        common = dataclasses.replace(estimate, noise_scale=jnp.full_like(estimate.rewards, largest))
        return _rescaled(self.pooling(_rescaled(common, 0.5 / largest), delta, key), 2 * largest)

    @property
    def traits(self) -> AgentTraits:
        return AgentTraits(reads_crowded_rows=self.allow_truncated)


def _rescaled(estimate: Estimate, factor: Array) -> Estimate:
    """The estimate of rewards that are `factor` times as large."""
    return dataclasses.replace(
        estimate,
        rewards=estimate.rewards * factor,
        squares=estimate.squares * factor**2,
        noise_scale=None if estimate.noise_scale is None else estimate.noise_scale * factor,
    )


def n_classes_in(estimate: Estimate, classes: Array) -> Array:
    """How many of `classes` [S, A] have a pair that exists, where some pairs are not available."""
    members = jnp.int32(estimate.existing)
    if estimate.reachable is None:  # then any rows past the real states are padding
        members *= jnp.arange(len(members), dtype=np.int32)[:, None] < estimate.n_states
    return (sum_by_group(members.ravel(), classes.ravel(), classes.size) > 0).sum(dtype=np.int32)


def traits_of_all(*parts: Any) -> AgentTraits:
    """The traits of something that passes its estimate to all these sets and solvers."""
    return AgentTraits(reads_crowded_rows=all(agent_traits(x).reads_crowded_rows for x in parts))


def pooling_in(parts: Any) -> Pooling | None:
    """The pooling of the first `Pooled` set in a pytree, if there is one."""
    nodes = jax.tree.leaves(parts, lambda node: isinstance(node, Pooled))
    return next((node.pooling for node in nodes if isinstance(node, Pooled)), None)
