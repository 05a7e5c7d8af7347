"""Base classes for agents that are fitted to the world before they run."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.world import Spec, World


class Wrapper(ABC):
    """The base class of agents that hold an `inner` agent or planner."""

    inner: Any
    passes_steps = False  # whether a step changes only its state's `inner`, as that agent's would

    @abstractmethod
    def around(self, fitted: Callable[[Any], Agent]) -> Agent:
        """The same wrapper, around `fitted(inner)`."""


class FixedPolicy(ABC):
    """The base class of agents that play one policy for ever, and so can leap."""

    @abstractmethod
    def policy_in(self, spec: Spec) -> Array:
        """Its policy as a `Plan` holds it, in a world whose observations are state numbers."""


class CoverageChecked(ABC):
    """The base class of planners whose plans can be compared with the true world."""

    @abstractmethod
    def with_coverage(self, world: World, coverage: bool) -> Self:
        """The same planner with notes that do so, among them "covered" if `coverage` is true."""
