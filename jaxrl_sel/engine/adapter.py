"""Makes an agent of a planner or a selector.

They have no per-step code, so this is the one place that plays a plan's policy, counts each step
under each model, and applies the stop rules. A plain planner is the case of one model.
"""

import dataclasses
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import (
    Array,
    pytree,
    static,
    tree_index,
    tree_where,
    zeros_like_shapes,
)
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.agent_traits import (
    AgentTraits,
    agent_traits,
    has_method,
    knows_rewards,
    spec_for,
)
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.core.internal.model_planner import ModelPlanner, OnePlan, SingleModel
from jaxrl_sel.core.internal.state_map import IdentityMap, StateMap, TableGrowth
from jaxrl_sel.core.internal.tallies import apply_rules, apply_to_block
from jaxrl_sel.core.internal.wrappers import CoverageChecked, FixedPolicy, Wrapper
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.stop_rules import RewardTest, Tally
from jaxrl_sel.core.traits import traits_of, unwrapped
from jaxrl_sel.core.world import Spec, World, check_bounded
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.joint import JointSize
from jaxrl_sel.counts.models import ModelCounts, empty_model_counts, under
from jaxrl_sel.ops.indexing import add, at, first_true, put, reduce_max, reduce_sum
from jaxrl_sel.ops.precision import as_count, is_wide, real_type, widened
from jaxrl_sel.ops.random import categorical, uniform

_INT32_MAX = np.iinfo(np.int32).max
_PROBABILITY_TOLERANCE = 1e-3  # on the sum of a row of a randomised policy


class EpisodeStats(NamedTuple):
    """A planner's work so far.

    Attributes:
      episodes: Episodes begun.
      began: When the present one began.
      longest: The length of the longest one before it.
      sweeps: Sweeps of value iteration.
      unconverged: Plans that stopped at their cap.
    """

    episodes: Int[Array, ""]
    began: Int[Array, ""]
    longest: Int[Array, ""]
    sweeps: Int[Array, ""]
    unconverged: Int[Array, ""]

    def after(self, plan: Plan, t: Array) -> "EpisodeStats":
        updated = EpisodeStats(
            episodes=self.episodes + 1,
            began=t,
            longest=jnp.maximum(self.longest, t - self.began),
            sweeps=jnp.minimum(self.sweeps, _INT32_MAX - plan.sweeps) + plan.sweeps,
            unconverged=self.unconverged + jnp.logical_not(plan.converged),
        )
        return tree_where(plan.new, updated, self)


class PlayByModel(NamedTuple):
    """How long each model was played, and with which policy.

    Attributes:
      steps: Each model's steps before the present plan.
      since: When that plan was made.
      policies: Each model's latest policy, or its likeliest actions if it is randomised.
    """

    steps: Int[Array, " J"]
    since: Int[Array, ""]
    policies: Int[Array, "J S"]

    def until(self, t: Array, playing: Array | int) -> Int[Array, " J"]:
        """Each model's steps up to time `t`, if the present plan is for the model `playing`."""
        return add(self.steps, t - self.since, playing)

    def after(self, last: Plan, plan: Plan, t: Array) -> "PlayByModel":
        steps = self.until(t, last.model)
        policy = plan.policy if plan.policy.ndim == 1 else lax.argmax(plan.policy, 1, np.int32)
        return PlayByModel(steps, t, put(self.policies, policy, plan.model))


@pytree
class PlannerState:
    """The state of a planner at work.

    Attributes:
      planner: The state that the planner's `init` made and its `plan` updates.
      model_counts: Every step so far, under each model.
      memory: What the models keep of the history.
      plan: The plan being followed.
      tallies: One for each of its rules.
      episode_stats: Its episodes and sweeps.
      by_model: What each model was played for, or None without representations.
    """

    planner: Any
    model_counts: ModelCounts
    memory: Any
    plan: Plan
    tallies: tuple[Tally, ...]
    episode_stats: EpisodeStats
    by_model: PlayByModel | None

    @property
    def counts(self) -> Counts:
        """Each model's counts, stacked along a first axis J. Without representations, J = 1."""
        models = np.arange(self.model_counts.shape[0], dtype=np.int32)
        return jax.vmap(lambda model: self.model_counts.counts(model).in_one_table())(models)


@pytree
class PlannerAgent:
    """An `Agent`, and a `Blockwise` one, that follows a planner's plans.

    `fixed_rewards` and `binary_rewards` are the world's. They only decide how counts are stored.
    """

    planner: ModelPlanner
    state_map: StateMap
    fixed_rewards: Float[Array, "S A"] | None
    binary_rewards: bool = static()
    known_rewards: bool = static()

    @property
    def traits(self) -> AgentTraits:
        return AgentTraits(blockwise=True, guesses_sizes=not self.state_map.complete)

    def no_counts(self) -> ModelCounts:
        """The counts before any step."""
        spec = self.state_map.spec
        joint = JointSize(self.state_map.capacities, self.state_map.buckets)
        return empty_model_counts(
            (len(joint.capacities), spec.capacity, spec.n_actions),
            spec.branching,
            binary=self.binary_rewards,
            fixed=self.fixed_rewards,
            joint=joint if agent_traits(self.planner).joint_counts else None,
            smallest=self.state_map.smallest,
            crowded=spec.crowded,
            reachable=spec.reachable,
            available=self.state_map.available(None),
            noise_scale=spec.noise_scale,
        )

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> PlannerState:
        spec = dataclasses.replace(self.state_map.spec, mean_rewards=spec.mean_rewards)
        model_counts = self.no_counts()
        planner, zero = self.planner.first_state(spec, model_counts, key), as_count(0)
        _, *shapes = jax.eval_shape(_plan, self.planner, planner, model_counts, key, zero)
        plan, tallies = zeros_like_shapes(shapes)
        if any(isinstance(getattr(rule, "rule", rule), RewardTest) for rule in plan.rules):
            check_bounded("RewardTest", spec.noise_scale)
        memory, by_model = self.state_map.init(observation), None
        if not isinstance(self.state_map, IdentityMap):
            policies = jnp.zeros(model_counts.shape[:2], np.int32)
            by_model = PlayByModel(as_count(policies[:, 0]), zero, policies)
        return PlannerState(
            planner, model_counts, memory, plan, tallies, EpisodeStats(*[zero] * 5), by_model
        )

    def plan(self, state: PlannerState, key: jax.Array, t: Array) -> PlannerState:
        model_counts = dataclasses.replace(
            state.model_counts,
            n_states=self.state_map.n_states(state.memory),
            available=self.state_map.available(state.memory),
        )
        planner = self.planner.after_episode(state.planner, state.tallies)
        planner, plan, tallies = _plan(self.planner, planner, model_counts, key, t)
        episode_stats = state.episode_stats.after(plan, t)
        by_model = state.by_model and state.by_model.after(state.plan, plan, t)
        return PlannerState(
            planner, model_counts, state.memory, plan, tallies, episode_stats, by_model
        )

    def act(self, state: PlannerState, observation: Array, key: jax.Array) -> Array:
        states = self.state_map.states(state.memory, observation)
        return action_in(state.plan, at(states, state.plan.model), key)

    def update(self, state: PlannerState, step: Transition) -> tuple[PlannerState, Array]:
        memory = self.state_map.update(state.memory, step)
        step = step._replace(
            observation=self.state_map.states(state.memory, step.observation),
            next_observation=self.state_map.states(memory, step.next_observation),
        )
        model_counts = state.model_counts.record(step)
        state = dataclasses.replace(state, model_counts=model_counts, memory=memory)
        state, over = with_tallies(state, under(state.plan.model, step))
        return state, self._or_outdated(state, over)

    def carried(self, state: PlannerState) -> Any:
        return self.state_map.carried(state.memory)

    @property
    def chain(self) -> Chain | None:
        return self.state_map.chain

    def act_from(
        self, state: PlannerState, carried: Any, observation: Array, key: jax.Array
    ) -> Array:
        model_state = self.state_map.state_of(state.memory, carried, observation, state.plan.model)
        return action_in(state.plan, model_state, key)

    def is_randomised(self, state: PlannerState) -> bool:
        return state.plan.policy.ndim == 2

    def move(self, carried: Any, step: Transition) -> Any:
        return self.state_map.move(carried, step)

    def update_block(
        self,
        state: PlannerState,
        trail: Any,
        steps: Transition,
        max_steps: Int[Array, ""],
        ignore_stop: Bool[Array, ""] | bool = False,
    ) -> tuple[PlannerState, Array, Array]:
        seen = jnp.concatenate([steps.observation[:1], steps.next_observation])
        states, unnumbered = jax.vmap(partial(self.state_map.lookahead, state.memory))(trail, seen)
        steps = steps._replace(observation=states[:-1], next_observation=states[1:])
        played, rules = jax.vmap(under, (None, 0))(state.plan.model, steps), state.plan.rules
        tests = [apply_to_block(*pair, played) for pair in zip(rules, state.tallies, strict=True)]
        never = jnp.int32(len(steps.action))
        last = jnp.where(
            ignore_stop, never, reduce(jnp.minimum, (first for first, _ in tests), never)
        )
        # Past a state that has no number yet, the block may have taken the wrong actions.
        count = jnp.minimum(max_steps, jnp.minimum(last, first_true(unnumbered[1:])) + 1)
        kept = jnp.arange(len(steps.action), dtype=np.int32) < count
        state = dataclasses.replace(
            state,
            model_counts=state.model_counts.record_block(steps, kept),
            memory=self.state_map.commit(state.memory, tree_index(trail, count)),
            tallies=tuple(tally(kept) for _, tally in tests),
        )
        return state, count, self._or_outdated(state, last < count)

    def _or_outdated(self, state: PlannerState, over: Array) -> Array:
        """`over`, or true if the plan may play an action that a model's state has just lost."""
        lost = self.state_map.lost_action(state.memory)
        return over if lost is None else over | lost

    def diagnostics(self, state: PlannerState, t: Array) -> dict[str, Array]:
        episode_stats = state.episode_stats
        notes = {
            "episodes": episode_stats.episodes,
            "episode_length": t - episode_stats.began,
            "longest_episode": jnp.maximum(episode_stats.longest, t - episode_stats.began),
            "sweeps": episode_stats.sweeps,
            "unconverged": episode_stats.unconverged,
            "overflowed": state.model_counts.overflowed,
            **self.state_map.faults(state.memory),
            **(state.plan.notes or {}),
        }
        if state.by_model is not None and "leader" in notes:
            model = jnp.int32(state.plan.model)
            notes |= {"model": model, "played": state.by_model.until(t, model)}
        return notes

    def findings(self, state: PlannerState, t: Array) -> dict[str, Array]:
        """The leading model's last policy, as its states and their actions, and states visited."""
        if state.by_model is None:
            return {}
        leader, model_counts = (state.plan.notes or {}).get("leader", 0), state.model_counts
        visited = (model_counts.transitions > 0).reshape(*model_counts.shape[:2], -1).any(-1)
        return self.planner.findings_of(state.planner) | {
            "policy_states": at(self.state_map.indices(state.memory), leader),
            "policy_actions": at(state.by_model.policies, leader),
            "visited": visited.sum(1, dtype=np.int32),
        }


def action_in(plan: Plan, model_state: Array, key: jax.Array) -> Array:
    """The action that `plan` takes in a state. It is -1 if that state's probabilities are amiss."""
    choice = at(plan.policy, model_state)
    if not choice.ndim:
        return choice
    action = categorical(choice, uniform(jax.random.bits(key, (), np.uint32)))
    valid = (jnp.abs(reduce_sum(choice) - 1) < _PROBABILITY_TOLERANCE) & (reduce_max(-choice) <= 0)
    return jnp.where(valid, action, -1)


def with_tallies(state: PlannerState, played: Transition) -> tuple[PlannerState, Array]:
    """Adds a step of the plan's model to the tallies of its rules, and says whether one fired."""
    tallies, over = apply_rules(state.plan.rules, state.tallies, played)
    return dataclasses.replace(state, tallies=tallies), over


@jax.jit  # so that `init`, which needs a plan's shapes, shares one trace with `plan`
def _plan(
    planner: ModelPlanner, state: Any, model_counts: ModelCounts, key: jax.Array, t: Array
) -> tuple[Any, Plan, tuple[Tally, ...]]:
    state, plan = planner.plan(state, model_counts, key, t)
    plan = dataclasses.replace(
        plan,
        policy=plan.policy.astype(np.int32 if plan.policy.ndim == 1 else real_type()),
        model=jnp.int32(plan.model),
        sweeps=jnp.int32(plan.sweeps),
    )
    return state, plan, tuple(widened(rule.start()) for rule in plan.rules)


def check_coverage(learners: Iterable[Any]) -> None:
    """Refuses `coverage=True` if none of `learners` would record it."""

    def records(learner: Any) -> bool:
        return (
            records(learner.inner)
            if isinstance(learner, Wrapper)
            else isinstance(learner, CoverageChecked)
        )

    if not any(map(records, learners)):
        raise ValueError(
            "coverage is recorded only by optimistic agents that see the world's own states, "
            "such as ucrl2(), and there is none here; leave it out"
        )


def as_agent(
    learner: Any, world: World, coverage: bool = False, growth: TableGrowth | None = None
) -> Agent:
    """An agent as it is, or a planner or selector in its adapter, fitted to `world`."""
    world = unwrapped(world)
    if isinstance(learner, Wrapper):
        return learner.around(lambda inner: as_agent(inner, world, coverage, growth))
    if is_wide() and isinstance(learner, FixedPolicy):  # only plans leap
        learner = OnePlan(learner)
    if has_method(learner, "act") and not isinstance(learner, type):
        return learner
    if not has_method(learner, "plan") or isinstance(learner, type):
        raise TypeError(f"{learner!r} is not an agent; make one, as in js.agents.ucrl2()")
    if isinstance(learner, CoverageChecked):
        learner = learner.with_coverage(world, coverage)
    planner = learner if isinstance(learner, ModelPlanner) else SingleModel(learner)
    state_map = planner.state_map(world, growth or TableGrowth())
    if (spec := spec_for(learner, world)).crowded is not None:
        state_map = IdentityMap(spec)
    fixed = traits_of(world).fixed_rewards if isinstance(state_map, IdentityMap) else None
    binary = traits_of(world).binary_rewards
    return PlannerAgent(planner, state_map, fixed, binary, knows_rewards(learner))
