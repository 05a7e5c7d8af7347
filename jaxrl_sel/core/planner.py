"""What a count-based algorithm writes: a planner, or a selector among planners."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import kind_of
from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.core.agent_traits import RESERVED, agent_traits, check_names
from jaxrl_sel.core.chains import Chain
from jaxrl_sel.core.protocols import Spec, Transition, check_states
from jaxrl_sel.core.stop_rules import StopRule
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts

_PROGRESS = ("episode_length", "longest_episode", "sweeps", "model")  # recorded for any planner


@pytree
class Plan:
    """One episode's orders.

    Attributes:
      policy: [S] integers, the action in each state.
      rules: any one of them ends the episode. Their number and types never change.
      model: the selector's model whose states `policy` and `rules` refer to.
      sweeps: the sweeps of value iteration that it took.
      converged: false if planning stopped at its cap.
      notes: arrays to record at checkpoints, by name.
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
    """Turns counts into a plan. It has no per-step code."""

    def init(self, spec: Spec) -> Any:
        """The planner's own first state, such as a warm start."""

    def plan(self, state: Any, counts: Counts, key: jax.Array, t: Array) -> tuple[Any, Plan]:
        """Its next state and a plan, after `t` steps."""


def checked_plan(
    planner: Planner, state: Any, counts: Counts, key: jax.Array, t: Array
) -> tuple[Any, Plan]:
    """`planner.plan`, if its policy has the right type and shape, and its notes free names."""
    state, plan = planner.plan(state, counts, key, t)
    if agent_traits(planner).built_in:
        return state, plan
    if not isinstance(plan, Plan):
        raise TypeError(f"a planner's plan must give a js.core.Plan, not {kind_of(plan)}")
    policy, n_rows = jnp.asarray(plan.policy), len(counts.transitions)
    if policy.shape != (n_rows,) or policy.dtype.kind not in "iub":
        raise ValueError(
            f"a Plan's policy must be {n_rows} integers, the action in each state, but this is "
            f"{kind_of(policy)}; to act at random, write an agent with its own act"
        )
    check_names("a Plan's notes", plan.notes or {}, {*RESERVED, *_PROGRESS})
    return state, dataclasses.replace(plan, policy=policy)


class TableGrowth(NamedTuple):
    """By how much to multiply the first guess at an agent's `states` and at its `slots`."""

    states: int = 1
    slots: int = 1


class StateMap(Protocol):
    """J representations fitted to one world, and stepped together. Their states have numbers."""

    @property
    def spec(self) -> Spec:
        """Sizes that hold every model."""

    @property
    def capacities(self) -> tuple[int, ...]:
        """The most states of each model."""

    @property
    def buckets(self) -> int:
        """For joint counts. They do not grow with `TableGrowth`, since they can change a run."""

    @property
    def smallest(self) -> int | None:
        """The fewest states that a model may have, or None if they all fill the tables."""

    @property
    def complete(self) -> bool:
        """Whether all states are numbered beforehand. If not, its sizes are a guess."""

    @property
    def chain(self) -> Chain | None:
        """The world's states and the moving part of the memory as one chain, if that is known."""

    def init(self, observation: Array) -> Any:
        """The models' memories after the first observation."""

    def update(self, memory: Any, step: Transition) -> Any:
        """Their memories after `step`."""

    def carried(self, memory: Any) -> Any:
        """The small part of the memory that each step changes, on which a block is walked."""

    def move(self, carried: Any, step: Transition) -> Any:
        """That part after `step`."""

    def state_of(self, memory: Any, carried: Any, observation: Array, model: Array) -> Array:
        """The state of one `model` with this moving part, if that state has a number yet."""

    def lookahead(self, memory: Any, carried: Any, observation: Array) -> tuple[Array, Array]:
        """What `states` [J] would be after `commit`, and whether any would be new, or misread."""

    def commit(self, memory: Any, carried: Any) -> Any:
        """The whole memory, with this moving part."""

    def states(self, memory: Any, observation: Array) -> Array:
        """[J] the number of each model's state."""

    def n_states(self, memory: Any) -> Array:
        """[J] how many of each model's states have a number."""

    def indices(self, memory: Any) -> Array:
        """[J, S] the state that has each number, as its model calls it, or -1."""

    def faults(self, memory: Any) -> dict[str, Array]:
        """Counts of what went wrong, by their names in `Status`."""


class Selector(ABC):
    """The base class of planners over J models.

    If `joint` is true, its ledger keeps joint counts. The note "leader" of a plan names the model
    that it favours.
    """

    joint = False

    @abstractmethod
    def state_map(self, world: Any, growth: TableGrowth) -> StateMap:
        """Its models, fitted to `world`."""

    @abstractmethod
    def init(self, spec: Spec) -> Any:
        """Its own first state."""

    @abstractmethod
    def plan(
        self, state: Any, model_counts: ModelCounts, key: jax.Array, t: Array
    ) -> tuple[Any, Plan]:
        """Its next state and a plan, after `t` steps."""

    def findings(self, state: Any) -> dict[str, Array]:
        """Arrays to keep at the horizon, by name."""
        return {}


@pytree
class IdentityMap:
    """The view whose one model takes the observation as its state."""

    spec: Spec
    buckets, smallest, complete, chain = 1, None, True, None

    @property
    def capacities(self) -> tuple[int, ...]:
        return (self.spec.capacity,)

    def init(self, observation: Array) -> None:
        return None

    def update(self, memory: None, step: Any) -> None:
        return None

    move = commit = update

    def carried(self, memory: None) -> None:
        return None

    def state_of(self, memory: None, carried: None, observation: Array, model: Array) -> Array:
        return observation

    def lookahead(self, memory: None, carried: None, observation: Array) -> tuple[Array, Array]:
        return self.states(memory, observation), jnp.bool(False)

    def states(self, memory: None, observation: Array) -> Array:
        return observation[None]

    def n_states(self, memory: None) -> Array:
        return np.array(self.capacities, np.int32)

    def indices(self, memory: None) -> Array:
        return np.arange(self.spec.capacity, dtype=np.int32)[None]

    def faults(self, memory: None) -> dict[str, Array]:
        return {}


@pytree
class SingleModel(Selector):
    """A planner, as a selector with one model to choose from."""

    base: Planner

    def state_map(self, world: Any, growth: TableGrowth) -> StateMap:
        return IdentityMap(dataclasses.replace(check_states(world.spec), mean_rewards=None))

    def init(self, spec: Spec) -> Any:
        return self.base.init(spec)

    def plan(
        self, state: Any, model_counts: ModelCounts, key: jax.Array, t: Array
    ) -> tuple[Any, Plan]:
        return checked_plan(self.base, state, model_counts.counts(0), key, t)
