"""What a count-based algorithm writes: a planner, or a selector among planners."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

import jax
import numpy as np

from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.protocols import Spec, Transition
from jaxrl_sel.core.rules import StopRule
from jaxrl_sel.core.trees import Array, Number, pytree, take


@pytree
class Plan:
    """One episode's orders.

    Attributes:
      policy: [S] the action in each state.
      rules: any one of them ends the episode. Their number and types never change.
      model: the selector's model whose states `policy` and `rules` refer to.
      sweeps: the sweeps of value iteration that it took.
      converged: false if planning stopped at its cap.
      notes: scalars to record at checkpoints, by name.
      new: false if it only carries on the last plan, and so begins no episode.
    """

    policy: Array
    rules: tuple[StopRule, ...]
    model: Number = 0
    sweeps: Number = 0
    converged: Number = True
    notes: Mapping[str, Array] | None = None
    new: Number = True


class Planner(Protocol):
    """Turns counts into a plan. It has no per-step code.

    It may also have `graded(world, coverage)`: itself, with notes that compare its plans with a
    world whose states it sees.
    """

    def init(self, spec: Spec) -> Any:
        """The planner's own first state, such as a warm start."""

    def plan(self, state: Any, counts: Counts, key: jax.Array, t: Array) -> tuple[Any, Plan]:
        """Its next state and a plan, after `t` steps."""


class View(Protocol):
    """J representations fitted to one world, and stepped together."""

    @property
    def spec(self) -> Spec:
        """Sizes that hold every model, with `n_states` [J]."""

    def init(self, observation: Array) -> Any:
        """The models' memories after the first observation."""

    def update(self, memory: Any, step: Transition) -> Any:
        """Their memories after `step`."""

    def states(self, memory: Any, observation: Array) -> Array:
        """[J] each model's state."""


class Selector(Planner, Protocol):
    """A planner over J models. Its spec and counts have a first axis of J."""

    def view(self, world: Any) -> View:
        """Its models, fitted to `world`."""


def spec_of_model(spec: Spec, model: Number) -> Spec:
    """One model's part of a selector's spec."""
    return dataclasses.replace(spec, n_states=take(spec.n_states, model))


@pytree
class Observed:
    """The view whose one model takes the observation as its state."""

    spec: Spec

    def init(self, observation: Array) -> None:
        return None

    def update(self, memory: None, step: Transition) -> None:
        return None

    def states(self, memory: None, observation: Array) -> Array:
        return observation[None]


@pytree
class Alone:
    """A planner, as a selector with one model to choose from."""

    base: Planner

    def view(self, world: Any) -> View:
        n_states = np.array([world.spec.capacity], np.int32)
        return Observed(dataclasses.replace(world.spec, n_states=n_states, mean_rewards=None))

    def init(self, spec: Spec) -> Any:
        return self.base.init(spec_of_model(spec, 0))

    def plan(self, state: Any, counts: Counts, key: jax.Array, t: Array) -> tuple[Any, Plan]:
        return self.base.plan(state, take(counts, 0), key, t)
