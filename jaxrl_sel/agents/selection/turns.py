"""What a selector reads, a `History`, and what it decides, a `Turn`."""

from collections.abc import Mapping
from typing import Any

import jax
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, pytree, tree_index
from jaxrl_sel.agents.selection.base_learner import plan_on
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.stop_rules import StopRule
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.fixed_point import Sum


@pytree
class Turn:
    """A stretch of steps in which the base learner plays on one model.

    A turn may span many of the base learner's episodes. Its rules count from its first step.

    Attributes:
      model: The index of the model to play, from 0 to J - 1.
      rules: The turn ends when any of them fires, as `js.core.StepBudget(n)` does after n steps.
        A rule that reads states gets those of `model`.
      leader: The model that the selector now holds to be best, by default `model`. The leader at
        the horizon is the winner in a summary, and the model of `results.policy`.
      notes: Arrays by name, which each checkpoint during the turn records as diagnostics.
      restart: A planner, such as `self.base` or `js.agents.ucrl2(delta)` with a δ computed for this
        turn. It plays in place of the base learner, and from scratch: it sees only the turn's
        steps, and its clock starts at 0. By default the base learner goes on from its last plan
        for this model, and sees every step so far.
    """

    model: Int[Array, ""] | int
    rules: tuple[StopRule, ...]
    leader: Int[Array, ""] | int | None = None
    notes: Mapping[str, Array] | None = None
    restart: Planner | None = None


@pytree
class History:
    """What has happened so far. Every step is counted under every model, whichever was played.

    Rewards are in the agent's units, from 0 to 1. Before the first turn, `last_model`, `last_steps`
    and `last_reward` are 0. The engine makes this object.

    Attributes:
      last_model: The model of the latest turn.
      model_counts: All the models' counts, as the engine stores them. `counts` is easier to read.
    """

    last_model: Int[Array, ""]
    model_counts: ModelCounts
    _t: Int[Array, ""]
    _turn_start: Int[Array, ""]
    _reward_before_turn: Sum
    _base: Planner
    _base_states: Any

    @property
    def last_steps(self) -> Int[Array, ""]:
        """The length of the latest turn."""
        return self._t - self._turn_start

    @property
    def last_reward(self) -> Float[Array, ""]:
        """The sum of the rewards in the latest turn."""
        return (self.model_counts.total_reward - self._reward_before_turn).value()

    @property
    def total_reward(self) -> Float[Array, ""]:
        """The sum of all rewards so far."""
        return self.model_counts.total_reward.value()

    @property
    def n_states(self) -> Int[Array, " J"]:
        """Each model's number of states: the reachable ones, or else those seen so far."""
        return self.model_counts.n_states

    @property
    def n_actions(self) -> int:
        """A, the number of actions."""
        return self.model_counts.shape[2]

    def counts(self, model: Int[Array, ""] | int) -> Counts:
        """Gives the transitions and rewards under one model.

        Args:
          model: Its index, which may be traced.

        Returns:
          Its counts. They have as many rows as the largest model, and the extra rows are zero.
        """
        return self.model_counts.counts(model)

    def plan(self, model: Int[Array, ""] | int, key: jax.Array) -> Plan:
        """Asks what the base learner would do on one model now. This changes no state.

        Args:
          model: Its index, which may be traced.
          key: A random key for the base learner.

        Returns:
          The plan. The `notes` of an optimistic one hold "optimistic_gain" and "optimistic_span".
        """
        state = tree_index(self._base_states, model)
        return plan_on(self._base, state, self.model_counts, model, key, self._t)[1]
