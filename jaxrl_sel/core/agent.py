"""What an agent implements, if it acts or learns at every step. Otherwise see `planner.py`."""

from typing import Any, Protocol

import jax
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.descriptions import Described
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.step import Transition as Transition


class Agent(Protocol):
    """A learner. `plan` runs before each episode, then `act` and `update` at each of its steps.

    An episode is the stretch between two plans: the world is never reset. `js.check_agent` names
    the usual faults of a class that implements this protocol. These methods are optional:

    - `describe()` gives a `Description`, for labels and stored results.
    - `diagnostics(state, t)` gives a dict of arrays to record at each checkpoint.
    - `findings(state, t)` gives a dict of arrays to keep at the horizon.
    """

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> Any:
        """Starts a run.

        Args:
          spec: The world's sizes.
          observation: The first observation.
          key: A random key for this call.

        Returns:
          The first state, which is any pytree of arrays. Its shapes and types must never change.
        """

    def plan(self, state: Any, key: jax.Array, t: Int[Array, ""]) -> Any:
        """Does the work that is too costly for every step, such as value iteration.

        Args:
          state: The agent's state.
          key: A random key for this call.
          t: The steps so far.

        Returns:
          The state for the episode that starts now.
        """

    def act(self, state: Any, observation: Array, key: jax.Array) -> Int[Array, ""]:
        """Chooses an action.

        Args:
          state: The agent's state.
          observation: The latest observation.
          key: A random key for this call.

        Returns:
          A number from 0 to A - 1.
        """

    def update(self, state: Any, step: Transition) -> tuple[Any, Bool[Array, ""]]:
        """Learns from one step.

        Args:
          state: The agent's state.
          step: The step just taken.

        Returns:
          The next state, and whether the episode is over, so that `plan` runs next.
        """


class PerStep(Described):
    """A base class for an agent that learns in `update`, and so has nothing to plan.

    Example:
      >>> @js.core.pytree
      ... class WinStayLoseShift(js.core.PerStep):
      ...     def init(self, spec, observation, key):
      ...         return jnp.int32(0)
      ...
      ...     def act(self, action, observation, key):
      ...         return action
      ...
      ...     def update(self, action, step):
      ...         return jnp.where(step.reward > 0, action, 1 - action), False
      >>> WinStayLoseShift()
      <WinStayLoseShift>
    """

    def plan(self, state: Any, key: jax.Array, t: Int[Array, ""]) -> Any:
        """Does nothing.

        Args:
          state: The agent's state.
          key: Unused.
          t: Unused.

        Returns:
          The same state.
        """
        return state
