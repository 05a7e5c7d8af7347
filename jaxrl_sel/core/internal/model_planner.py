"""What the engine's adapter drives: a planner over one or more representations."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Int

from jaxrl_sel._util.checks import kind_of
from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.agent_traits import RESERVED, agent_traits, check_names
from jaxrl_sel.core.internal.state_map import IdentityMap, StateMap, TableGrowth
from jaxrl_sel.core.internal.wrappers import FixedPolicy
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.stop_rules import Tally
from jaxrl_sel.core.world import Spec, World, check_states
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.precision import widened

_EPISODE_RECORDS = ("episode_length", "longest_episode", "sweeps", "model")  # the adapter's


class ModelPlanner(ABC):
    """Like a `Planner`, but it reads the counts of J models, and its plan names one of them."""

    @abstractmethod
    def state_map(self, world: World, growth: TableGrowth) -> StateMap:
        """Its models, fitted to `world`."""

    @abstractmethod
    def first_state(self, spec: Spec, model_counts: ModelCounts, key: jax.Array) -> Any:
        """Its state before any step. Only the shapes of `model_counts` and `key` may matter."""

    @abstractmethod
    def plan(
        self, state: Any, model_counts: ModelCounts, key: jax.Array, t: Int[Array, ""]
    ) -> tuple[Any, Plan]:
        """Its next state and a plan, after `t` steps."""

    def after_episode(self, state: Any, tallies: tuple[Tally, ...]) -> Any:
        """Its state, once the rules of its last plan have ended an episode with these `tallies`."""
        return state

    def findings_of(self, state: Any) -> dict[str, Array]:
        """Arrays to keep at the horizon, by name."""
        return {}


@pytree
class SingleModel(ModelPlanner):
    """A plain planner, whose one model takes the observation as its state."""

    base: Planner

    def state_map(self, world: World, growth: TableGrowth) -> StateMap:
        return IdentityMap(dataclasses.replace(check_states(world.spec), mean_rewards=None))

    def first_state(self, spec: Spec, model_counts: ModelCounts, key: jax.Array) -> Any:
        return widened(self.base.init(spec))

    def plan(
        self, state: Any, model_counts: ModelCounts, key: jax.Array, t: Int[Array, ""]
    ) -> tuple[Any, Plan]:
        return checked_plan(self.base, state, model_counts.counts(0), key, t)


@pytree
class OnePlan:
    """A planner whose first plan is to follow the `agent`'s policy for ever."""

    agent: FixedPolicy

    def init(self, spec: Spec) -> Array:
        return jnp.asarray(self.agent.policy_in(spec))

    def plan(self, policy: Array, counts: Counts, key: jax.Array, t: Array) -> tuple[Array, Plan]:
        return policy, Plan(policy, ())


def checked_plan(
    planner: Planner, state: Any, counts: Counts, key: jax.Array, t: Int[Array, ""]
) -> tuple[Any, Plan]:
    """`planner.plan`, if its policy has the right type and shape, and its notes free names."""
    state, plan = planner.plan(state, counts, key, t)
    state = widened(state)
    if agent_traits(planner).built_in:
        return state, plan
    if not isinstance(plan, Plan):
        raise TypeError(f"a planner's plan must give a js.core.Plan, not {kind_of(plan)}")
    policy, (n_rows, n_actions) = jnp.asarray(plan.policy), counts.visits.shape
    deterministic = policy.shape == (n_rows,) and policy.dtype.kind in "iub"
    if not deterministic and policy.shape != (n_rows, n_actions):
        raise ValueError(
            f"a Plan's policy must be {n_rows} integers, the action in each state, or a table of "
            f"probabilities of shape {(n_rows, n_actions)}, but this is {kind_of(policy)}"
        )
    check_notes("a Plan's notes", plan.notes or {})
    return state, dataclasses.replace(plan, policy=policy)


def check_notes(kind: str, notes: Mapping[str, Any]) -> None:
    """Refuse a user's `notes` if one would replace a record of the engine."""
    check_names(kind, notes, {*RESERVED, *_EPISODE_RECORDS})
