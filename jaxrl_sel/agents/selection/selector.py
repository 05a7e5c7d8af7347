"""The base class of selectors."""

from abc import abstractmethod
from typing import Any

import jax
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.agents.selection.base_learner import check_base
from jaxrl_sel.agents.selection.turn_taking import TakesTurns
from jaxrl_sel.agents.selection.turns import History, Turn
from jaxrl_sel.core.descriptions import Description, describe, plain_fields
from jaxrl_sel.core.world import Spec
from jaxrl_sel.representations.model import check_models


@pytree
class Selector(TakesTurns):
    """The base class of agents that choose among J state representations, or models.

    A selector divides a run into turns. In each, one planner, the base learner, plays on the states
    of one model as if they were Markov. A subclass only says which model is next, and for how long.
    This class counts every step under every model, keeps the base learner's state for each, and
    records the diagnostics `model`, `leader` and `played` (each model's steps so far), which
    summaries, `js.pictures.shares` and `results.policy` read.

    Decorate a subclass with `js.core.pytree`, and write `choose`. Its methods are traced by JAX, so
    they branch with `jnp.where`. `js.check_agent(selector, problem)` names the usual faults.

    Attributes:
      models: The candidate representations.
      base: The base learner, such as `js.agents.ucrl2()`.

    Example:
      >>> @js.core.pytree
      ... class ExploreThenCommit(js.selection.Selector):
      ...     trial: int = 1000  # steps for each model
      ...
      ...     def init(self, spec):
      ...         return jnp.zeros(len(self.models))  # each model's reward in its trial
      ...
      ...     def choose(self, rewards, history, key, t):
      ...         rewards = rewards.at[history.last_model].add(history.last_reward)
      ...         exploring = t < self.trial * len(self.models)
      ...         model = jnp.where(exploring, t // self.trial, rewards.argmax())
      ...         steps = jnp.where(exploring, self.trial, 2**31 - 1)
      ...         return rewards, js.selection.Turn(model, (js.core.StepBudget(steps),))
      >>> models = [js.representations.window(k, 2) for k in (1, 2)]
      >>> ExploreThenCommit(models, js.agents.ucrl2()).describe().label
      'ExploreThenCommit over UCRL2...'
    """

    def init(self, spec: Spec) -> Any:
        """Makes the state that the selector keeps from one turn to the next.

        Args:
          spec: The sizes of tables that hold any of the models.

        Returns:
          A pytree of numbers and arrays. By default None.
        """
        return None

    @abstractmethod
    def choose(
        self, state: Any, history: History, key: jax.Array, t: Int[Array, ""]
    ) -> tuple[Any, Turn]:
        """Decides the next turn. It is called at the start of a run, and whenever a turn ends.

        Args:
          state: From `init`, or from the last call.
          history: The turn that has just ended, and every model's counts.
          key: A random key for this call.
          t: The steps so far.

        Returns:
          The next state, with the same shapes and types, and the turn.
        """

    def revise(self, state: Any, turn: Turn, history: History) -> tuple[Any, Turn]:
        """Brings a turn up to date before each of its episodes. Few selectors need this.

        It may change the values in the turn's rules, its leader and its notes, but not its model.
        The rules keep their tallies.

        Args:
          state: From `choose`, or from the last call.
          turn: The turn being played.
          history: As in `choose`, but the latest turn is this one, so far.

        Returns:
          The state and the turn, by default as they were.
        """
        return state, turn

    def findings(self, state: Any) -> dict[str, Array]:
        """Says what to keep of a run, beside the leader's policy.

        Args:
          state: The selector's state at the horizon.

        Returns:
          Arrays by name, for the `findings` of the run or the results. By default none.
        """
        return {}

    def describe(self) -> Description:
        """Describes the selector, for labels and stored results.

        Returns:
          The label "<class> over <base learner>", and the settings of both. An override should keep
          `settings["models"]`, from which pictures and summaries take the models' names.
        """
        base = describe(check_base(self.base))
        settings = with_settings(base_settings(self), plain_fields(self))
        label = f"{type(self).__name__} over {base.label}"
        return Description(label, settings, departures=base.departures)


def base_settings(selector: Selector) -> dict[str, Any]:
    """The names of a selector's models, and its base learner's label and settings."""
    base, names = describe(selector.base), [model.name for model in check_models(selector.models)]
    return {"models": names, "base": base.label, **base.settings}


def with_settings(base: dict[str, Any], selector: dict[str, Any]) -> dict[str, Any]:
    """The settings of both. Where they disagree on one, the base learner's gets a prefix."""
    clashes = [name for name, value in selector.items() if base.get(name, value) != value]
    return base | {f"base_{name}": base[name] for name in clashes} | selector
