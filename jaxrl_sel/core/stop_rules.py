"""Stop rules, which say when an episode ends.

A rule is data plus an elementwise test, so the engine may apply it to one step or to a whole block.
"""

from typing import Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import gather
from jaxrl_sel.ops.precision import as_count


@pytree
class Tally:
    """The running figures of a stop rule, which the engine updates at each step.

    Attributes:
      count: The steps in each group, added to where the rule started it.
      total: The sum of those steps' terms in each group, or None for a rule that only counts.
    """

    count: Int[Array, " G"]
    total: Sum | None = None


class StopRule(Protocol):
    """Sorts steps into G groups, and ends the episode on one group's count and sum.

    After each step the engine adds 1 to the count of the step's `group`, and asks whether the rule
    `fires` on that group. A rule whose tally has a `total` also needs a method `term(step)`, which
    gives the number in [0, 1] that the step adds to its group's sum.

    Example:
      >>> @js.core.pytree
      ... class AnyActionTenTimes:
      ...     n_actions: int = js.core.static()
      ...
      ...     def start(self):
      ...         return js.core.Tally(jnp.zeros(self.n_actions, int))
      ...
      ...     def group(self, step):
      ...         return step.action
      ...
      ...     def fires(self, group, count, total):
      ...         return count >= 10
      >>> AnyActionTenTimes(2).fires(0, 10, None)
      True
    """

    def start(self) -> Tally:
        """Gives the tally as the episode begins.

        It need not be zero. The built-in rules start at minus their limit and fire at 0, which
        saves looking the limit up at each step.

        Returns:
          The tally.
        """

    def group(self, step: Transition) -> Int[Array, ""]:
        """Sorts a step into its group.

        Args:
          step: The step just taken.

        Returns:
          A number from 0 to G - 1.
        """

    def fires(
        self, group: Int[Array, ""], count: Int[Array, ""], total: Float[Array, ""] | None
    ) -> Bool[Array, ""]:
        """Tests the group of the latest step.

        Args:
          group: That group.
          count: Its count, with the step included.
          total: Its sum, likewise, or None if the tally has none.

        Returns:
          Whether the episode is over.
        """


def of_pair(table: Array, step: Transition) -> Array:
    """The entry of an [S, A] `table` for the pair that a step played."""
    return gather(table.ravel(), step.observation * table.shape[1] + step.action)


class _Countdown:
    """A rule whose counts start at minus their limits."""

    def fires(self, group: Array, count: Array, total: Array | None) -> Array:
        return count >= 0


@pytree
class PairDoubling(_Countdown):
    """UCRL2's rule: stop when a pair's visits in this episode reach max(1, its earlier visits).

    Attributes:
      visits: Each state-action pair's visits before the episode.
    """

    visits: Int[Array, "S A"]

    def start(self) -> Tally:
        """Starts the tally.

        Returns:
          Minus each pair's earlier visits.
        """
        return Tally(-self.visits.ravel())

    def group(self, step: Transition) -> Int[Array, ""]:
        """Groups steps by pair.

        Args:
          step: The step just taken.

        Returns:
          s·A + a.
        """
        return step.observation * self.visits.shape[1] + step.action


@pytree
class ClassDoubling(_Countdown):
    """Stop when a class's visits in this episode reach max(1, its earlier visits).

    Attributes:
      classes: The equivalence class of each state-action pair.
      visits: Each class's visits before the episode.
    """

    classes: Int[Array, "S A"]
    visits: Int[Array, " C"]

    def start(self) -> Tally:
        """Starts the tally.

        Returns:
          Minus each class's earlier visits.
        """
        return Tally(-self.visits)

    def group(self, step: Transition) -> Int[Array, ""]:
        """Groups steps by class.

        Args:
          step: The step just taken.

        Returns:
          The class of its pair.
        """
        return of_pair(self.classes, step)


class _OneGroup:
    """A rule that treats all steps alike."""

    def group(self, step: Transition) -> Array:
        return jnp.zeros_like(step.action)


@pytree
class StepBudget(_OneGroup, _Countdown):
    """Stop after a number of steps.

    Attributes:
      steps: That number, up to 2**31 - 1, or 2**62 on the leaping schedule. At least one step is
        always taken.
    """

    steps: Int[Array, ""] | int

    def start(self) -> Tally:
        """Starts the tally.

        Returns:
          Minus `steps`, in one group.
        """
        return Tally(-as_count(self.steps)[None])


@pytree
class RewardTest(_OneGroup):
    """Stop when the mean reward of more than `grace` steps is below `threshold`.

    This is test (4) of BLB (Maillard, Munos and Ryabko 2011).

    Attributes:
      threshold: The lowest mean reward that passes.
      grace: The steps before the test begins to apply.
      steps: Steps from before the episode that count towards the mean. By default there are none.
      earned: The reward of those steps.
    """

    threshold: Float[Array, ""] | float
    grace: Int[Array, ""] | int
    steps: Int[Array, ""] | int = 0
    earned: Sum | None = None

    def start(self) -> Tally:
        """Starts the tally.

        Returns:
          The earlier steps and their reward, in one group.
        """
        earlier = Tally(as_count(self.steps), self.earned or Sum.zeros())
        return jax.tree.map(lambda scalar: scalar[None], earlier)

    def term(self, step: Transition) -> Float[Array, ""]:
        """Says what a step adds to the sum.

        Args:
          step: The step just taken.

        Returns:
          Its reward.
        """
        return step.reward

    def fires(
        self, group: Int[Array, ""], count: Int[Array, ""], total: Float[Array, ""] | None
    ) -> Bool[Array, ""]:
        """Tests the mean reward.

        Args:
          group: Always 0.
          count: The steps so far.
          total: Their reward.

        Returns:
          Whether count > grace and total / count < threshold.
        """
        assert total is not None
        return (count > self.grace) & (total < self.threshold * count)
