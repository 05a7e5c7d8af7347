"""What a count-based algorithm writes: a planner, which turns counts into a plan."""

from collections.abc import Mapping
from typing import Any, Protocol

import jax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.stop_rules import StopRule
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.counts import Counts


@pytree
class Plan:
    """What to do in one episode: a policy, and the rules that end the episode.

    Attributes:
      policy: The action in each state [S], or the probability of each action there [S, A].
      rules: The episode ends when any of them fires. Their number and types must be the same in
        every plan.
      model: The representation whose states `policy` and `rules` refer to. A selector sets it.
      sweeps: The sweeps of value iteration that the plan took, for the diagnostics.
      converged: False if planning stopped at its cap. The run's status counts such plans.
      notes: Arrays by name. Each checkpoint records those of the plan being followed.
      new: False if it only repeats the last plan, and so is not counted as an episode.
    """

    policy: Int[Array, " S"] | Float[Array, "S A"]
    rules: tuple[StopRule, ...]
    model: Int[Array, ""] | int = 0
    sweeps: Int[Array, ""] | int = 0
    converged: Bool[Array, ""] | bool = True
    notes: Mapping[str, Array] | None = None
    new: Bool[Array, ""] | bool = True


class Planner(Protocol):
    """An algorithm that follows one policy for a whole episode, as UCRL2 and PSRL do.

    It has no per-step code: the engine plays the policy, counts the steps and applies the stop
    rules. So a planner can go wherever an agent can, and can be a selector's base learner. It may
    also have `describe() -> Description`.

    Example:
      >>> @js.core.pytree
      ... class LeastTried:
      ...     def init(self, spec):
      ...         return None
      ...
      ...     def plan(self, state, counts, key, t):
      ...         rules = (js.core.PairDoubling(counts.visits),)
      ...         return state, js.core.Plan(counts.visits.argmin(1), rules)
      >>> js.agents.on(js.representations.identity(6), LeastTried()).describe().label
      'LeastTried on ...'
    """

    def init(self, spec: Spec) -> Any:
        """Makes the state that the planner keeps from one plan to the next, such as a bias.

        Args:
          spec: The sizes of the tables.

        Returns:
          A pytree of arrays, or None.
        """

    def plan(
        self, state: Any, counts: Counts, key: jax.Array, t: Int[Array, ""]
    ) -> tuple[Any, Plan]:
        """Plans the next episode.

        Args:
          state: From `init`, or from the last call.
          counts: The transitions and rewards so far.
          key: A random key for this call.
          t: The steps so far.

        Returns:
          The next state, with the same shapes and types, and the plan.
        """
