"""A confidence set together with its arguments. All kinds of set are built here."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.confidence.bounds import Bounds, ConfidenceSet, RememberingSet
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.core.agent_traits import has_method
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.available import if_available
from jaxrl_sel.ops.precision import widened

AnySet = ConfidenceSet | RememberingSet
"""A set with or without a memory. A `Combinator` is called as one without."""


class BuiltSet(NamedTuple):
    """What building a `Region` gives.

    Attributes:
      bounds: The bounds to plan on.
      memory: The set's memory for the next plan, or None if it has none.
      pooled: The pooled estimate that it was built on, or None if it does not pool.
    """

    bounds: Bounds
    memory: Any = None
    pooled: Estimate | None = None


class Region(NamedTuple):
    """The confidence region of one plan: a set and its arguments, from which nothing is built yet.

    A solver is given this and not the bounds, so that it can build less than all of them.

    Attributes:
      confidence: The set.
      estimate: The empirical MDP.
      delta: The probability that this set is allowed to fail.
      memory: The set's memory from the last plan, or None.
      key: Breaks ties in a pooling at random. With None, the first state wins.
      agent_delta: The agent's δ, of which `delta` may be a part. A pooling is given this one.
    """

    confidence: AnySet
    estimate: Estimate
    delta: float | Array
    memory: Any
    key: jax.Array | None
    agent_delta: float | Array

    def build(self) -> BuiltSet:
        """Calls the set.

        Returns:
          Its bounds and its next memory. Known rewards take the place of its bounds on them, and
          pairs that are not available get a reward of -inf.
        """
        confidence: Any = self.confidence
        if isinstance(confidence, Combinator):
            return confidence.build(self)
        if has_method(confidence, "init"):
            bounds, memory = confidence(self.estimate, self.delta, self.memory)
        else:
            bounds, memory = confidence(self.estimate, self.delta), None
        if self.estimate.known_rewards:
            bounds = bounds._replace(rewards=self.estimate.rewards)
        if (available := self.estimate.available) is not None:
            bounds = bounds._replace(rewards=if_available(available, bounds.rewards))
        return BuiltSet(bounds, widened(memory))


class Combinator(ABC):
    """The base class of sets that are made of other sets, and keep their memories for them."""

    @abstractmethod
    def init(self, spec: Spec) -> Any:
        """The first memories of its parts."""

    @abstractmethod
    def build(self, region: Region) -> BuiltSet:
        """Builds its parts and combines them."""

    def __call__(self, estimate: Estimate, delta: float | Array) -> Bounds:
        """Its bounds at a first plan, for use outside an agent."""
        memory = self.init(Spec(*estimate.transitions.shape))
        return self.build(Region(self, estimate, delta, memory, None, delta)).bounds


def first_memory(part: Any, spec: Spec) -> Any:
    """The first memory of a set or a solver, or None if it keeps none."""
    return widened(part.init(spec)) if has_method(part, "init") else None
