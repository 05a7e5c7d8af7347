"""What the batched schedule needs of an agent, to take many steps in one launch."""

from typing import Any, Protocol

import jax
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.internal.chains import Chain


class Blockwise(Agent, Protocol):
    """An agent whose actions within an episode depend on only a small, changing part of its state.

    That is the carried part, such as a representation's last few observations. A block of steps can
    then be simulated first, and counted afterwards. Every planner's adapter is such an agent.
    """

    def carried(self, state: Any) -> Any:
        """The carried part, or None if the observation is enough."""

    @property
    def chain(self) -> Chain | None:
        """The world's state and the carried part as one finite chain, if that is known."""

    def act_from(self, state: Any, carried: Any, observation: Array, key: jax.Array) -> Array:
        """The action that `act` would give with this carried part."""

    def is_randomised(self, state: Any) -> bool:
        """Whether it draws its action from a law that depends on where it is."""

    def move(self, carried: Any, step: Transition) -> Any:
        """The carried part after `step`."""

    def update_block(
        self,
        state: Any,
        trail: Any,
        steps: Transition,
        max_steps: Int[Array, ""],
        ignore_stop: Bool[Array, ""] | bool = False,
    ) -> tuple[Any, Int[Array, ""], Bool[Array, ""]]:
        """Applies `update` to the first steps of a block, until the episode is over or earlier.

        Args:
          state: The state before the block.
          trail: The carried part before each of the N steps, and after the last.
          steps: The block.
          max_steps: How many of them it may keep.
          ignore_stop: Whether to go on though its episode is over.

        Returns:
          The state, how many steps it kept, and whether the episode is over.
        """
