"""The one piece of per-step code behind every planner."""

import dataclasses
from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import (
    Array,
    Number,
    pytree,
    static,
    tree_index,
    tree_where,
    zeros_like_shapes,
)
from jaxrl_sel.core.agent_traits import AgentTraits, has_method
from jaxrl_sel.core.chains import Chain
from jaxrl_sel.core.planner import IdentityMap, Plan, Selector, SingleModel, StateMap, TableGrowth
from jaxrl_sel.core.protocols import (
    Agent,
    Spec,
    Transition,
    World,
    knows_rewards,
    spec_for,
    unwrapped,
)
from jaxrl_sel.core.stop_rules import Tally, apply_rule, apply_to_block
from jaxrl_sel.core.traits import traits_of
from jaxrl_sel.core.wrappers import CoverageChecked, Wrapper
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.joint import JointSize
from jaxrl_sel.counts.models import ModelCounts, empty_model_counts, under
from jaxrl_sel.ops.indexing import add, at, first_true, put

_INT32_MAX = np.iinfo(np.int32).max


class EpisodeStats(NamedTuple):
    """A planner's work so far.

    Attributes:
      episodes: episodes begun.
      began: when the present one began.
      longest: the length of the longest one before it.
      sweeps: sweeps of value iteration.
      unconverged: plans that stopped at their cap.
    """

    episodes: Array
    began: Array
    longest: Array
    sweeps: Array
    unconverged: Array

    def after(self, plan: Plan, t: Array) -> "EpisodeStats":
        following = EpisodeStats(
            episodes=self.episodes + 1,
            began=t,
            longest=jnp.maximum(self.longest, t - self.began),
            sweeps=jnp.minimum(self.sweeps, _INT32_MAX - plan.sweeps) + plan.sweeps,
            unconverged=self.unconverged + ~plan.converged,
        )
        return tree_where(plan.new, following, self)


class Turns(NamedTuple):
    """What each model was given to play.

    Attributes:
      steps: [J] steps before the present plan.
      since: when that plan was made.
      policies: [J, S] each model's latest policy.
    """

    steps: Array
    since: Array
    policies: Array

    def until(self, t: Array, playing: Array) -> Array:
        """[J] steps up to time `t`."""
        return add(self.steps, t - self.since, playing)

    def after(self, last: Plan, plan: Plan, t: Array) -> "Turns":
        return Turns(self.until(t, last.model), t, put(self.policies, plan.policy, plan.model))


@pytree
class PlannerState:
    """The state of a planner at work.

    Attributes:
      planner: the planner's own state.
      model_counts: every step so far, under each model.
      memory: the models' memories.
      plan: the plan being followed.
      tallies: one for each of its rules.
      episode_stats: its episodes and sweeps.
      turns: its models' turns, if it plays on representations.
    """

    planner: Any
    model_counts: ModelCounts
    memory: Any
    plan: Plan
    tallies: tuple[Tally, ...]
    episode_stats: EpisodeStats
    turns: Turns | None

    @property
    def counts(self) -> Counts:
        """[J, S, A, ...] each model's counts. Without representations, J = 1."""
        models = np.arange(self.model_counts.shape[0], dtype=np.int32)
        return jax.vmap(lambda model: self.model_counts.counts(model).in_one_table())(models)


@pytree
class PlannerAgent:
    """Follows a selector's plans: counts steps under each model and applies the stop rules.

    `fixed_rewards` and `binary_rewards` are the world's. They only decide how counts are stored.
    """

    selector: Selector
    state_map: StateMap
    fixed_rewards: Array | None
    binary_rewards: bool = static()
    known_rewards: bool = static()

    @property
    def traits(self) -> AgentTraits:
        return AgentTraits(blockwise=True, guesses_sizes=not self.state_map.complete)

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> PlannerState:
        spec = dataclasses.replace(self.state_map.spec, mean_rewards=spec.mean_rewards)
        joint = JointSize(self.state_map.capacities, self.state_map.buckets)
        n_models = len(joint.capacities)
        model_counts = empty_model_counts(
            (n_models, spec.capacity, spec.n_actions),
            spec.branching,
            binary=self.binary_rewards,
            fixed=self.fixed_rewards,
            joint=joint if self.selector.joint else None,
            smallest=self.state_map.smallest,
            crowded=spec.crowded,
            reachable=spec.reachable,
        )
        planner, zero = self.selector.init(spec), jnp.int32(0)
        _, *shapes = jax.eval_shape(_plan, self.selector, planner, model_counts, key, zero)
        plan, tallies = zeros_like_shapes(shapes)
        memory, turns = self.state_map.init(observation), None
        if not isinstance(self.state_map, IdentityMap):
            policies = jnp.zeros((n_models, spec.capacity), np.int32)
            turns = Turns(policies[:, 0], zero, policies)
        return PlannerState(
            planner, model_counts, memory, plan, tallies, EpisodeStats(*[zero] * 5), turns
        )

    def plan(self, state: PlannerState, key: jax.Array, t: Array) -> PlannerState:
        model_counts = dataclasses.replace(
            state.model_counts, n_states=self.state_map.n_states(state.memory)
        )
        planner, plan, tallies = _plan(self.selector, state.planner, model_counts, key, t)
        episode_stats = state.episode_stats.after(plan, t)
        turns = state.turns and state.turns.after(state.plan, plan, t)
        return PlannerState(
            planner, model_counts, state.memory, plan, tallies, episode_stats, turns
        )

    def act(self, state: PlannerState, observation: Array, key: jax.Array) -> Array:
        states = self.state_map.states(state.memory, observation)
        return at(state.plan.policy, at(states, state.plan.model))

    def update(self, state: PlannerState, step: Transition) -> tuple[PlannerState, Array]:
        memory = self.state_map.update(state.memory, step)
        step = step._replace(
            observation=self.state_map.states(state.memory, step.observation),
            next_observation=self.state_map.states(memory, step.next_observation),
        )
        model_counts = state.model_counts.record(step)
        played, tallies, over = under(state.plan.model, step), [], jnp.bool(False)
        for rule, tally in zip(state.plan.rules, state.tallies, strict=True):
            tally, fired = apply_rule(rule, tally, played)
            tallies.append(tally)
            over |= fired
        state = dataclasses.replace(
            state, model_counts=model_counts, memory=memory, tallies=tuple(tallies)
        )
        return state, over

    def carried(self, state: PlannerState) -> Any:
        return self.state_map.carried(state.memory)

    @property
    def chain(self) -> Chain | None:
        return self.state_map.chain

    def act_from(
        self, state: PlannerState, carried: Any, observation: Array, key: jax.Array
    ) -> Array:
        own = self.state_map.state_of(state.memory, carried, observation, state.plan.model)
        return at(state.plan.policy, own)

    def move(self, carried: Any, step: Transition) -> Any:
        return self.state_map.move(carried, step)

    def update_block(
        self,
        state: PlannerState,
        trail: Any,
        steps: Transition,
        most: Array,
        ignore_stop: Number = False,
    ) -> tuple[PlannerState, Array, Array]:
        seen = jnp.concatenate([steps.observation[:1], steps.next_observation])
        states, unsettled = jax.vmap(partial(self.state_map.lookahead, state.memory))(trail, seen)
        steps = steps._replace(observation=states[:-1], next_observation=states[1:])
        played, rules = jax.vmap(under, (None, 0))(state.plan.model, steps), state.plan.rules
        tests = [apply_to_block(*pair, played) for pair in zip(rules, state.tallies, strict=True)]
        never = jnp.int32(len(steps.action))
        last = jnp.where(
            ignore_stop, never, reduce(jnp.minimum, (first for first, _ in tests), never)
        )
        # Past a state that has no number yet, the walk may have gone wrong.
        count = jnp.minimum(most, jnp.minimum(last, first_true(unsettled[1:])) + 1)
        kept = jnp.arange(len(steps.action), dtype=np.int32) < count
        state = dataclasses.replace(
            state,
            model_counts=state.model_counts.record_block(steps, kept),
            memory=self.state_map.commit(state.memory, tree_index(trail, count)),
            tallies=tuple(tally(kept) for _, tally in tests),
        )
        return state, count, last < count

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
        if state.turns is not None and "leader" in notes:
            notes |= {"model": state.plan.model, "played": state.turns.until(t, state.plan.model)}
        return notes

    def findings(self, state: PlannerState, t: Array) -> dict[str, Array]:
        """The leading model's last policy, as its states and their actions, and states visited."""
        if state.turns is None:
            return {}
        leader, model_counts = (state.plan.notes or {}).get("leader", 0), state.model_counts
        visited = (model_counts.transitions > 0).reshape(*model_counts.shape[:2], -1).any(-1)
        return self.selector.findings(state.planner) | {
            "policy_states": at(self.state_map.indices(state.memory), leader),
            "policy_actions": at(state.turns.policies, leader),
            "visited": visited.sum(1, dtype=np.int32),
        }


@jax.jit  # so that `init`, which needs a plan's shapes, shares one trace with `plan`
def _plan(
    selector: Selector, state: Any, model_counts: ModelCounts, key: jax.Array, t: Array
) -> tuple[Any, Plan, tuple[Tally, ...]]:
    state, plan = selector.plan(state, model_counts, key, t)
    plan = dataclasses.replace(
        plan,
        policy=plan.policy.astype(np.int32),
        model=jnp.int32(plan.model),
        sweeps=jnp.int32(plan.sweeps),
    )
    return state, plan, tuple(rule.start() for rule in plan.rules)


def check_coverage(learners: Iterable[Any]) -> None:
    """Refuse `coverage=True` if none of `learners` would record it."""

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
    if has_method(learner, "act") and not isinstance(learner, type):
        return learner
    if not has_method(learner, "plan") or isinstance(learner, type):
        raise TypeError(f"{learner!r} is not an agent; make one, as in js.agents.ucrl2()")
    if isinstance(learner, CoverageChecked):
        learner = learner.with_coverage(world, coverage)
    selector = learner if isinstance(learner, Selector) else SingleModel(learner)
    state_map = selector.state_map(world, growth or TableGrowth())
    if (spec := spec_for(learner, world)).crowded is not None:
        state_map = IdentityMap(spec)
    fixed = traits_of(world).fixed_rewards if isinstance(state_map, IdentityMap) else None
    binary = traits_of(world).binary_rewards
    return PlannerAgent(selector, state_map, fixed, binary, knows_rewards(learner))
