"""The one piece of per-step code behind every planner."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.ledger import Ledger, empty_ledger
from jaxrl_sel.core.planner import Alone, Observed, Plan, Selector, View
from jaxrl_sel.core.protocols import Agent, Spec, Transition, World, knows_rewards
from jaxrl_sel.core.rules import Tally, apply_rule
from jaxrl_sel.core.tables import at
from jaxrl_sel.core.trees import Array, choose, pytree, static, zeros_like_shapes

_INT32_MAX = np.iinfo(np.int32).max


class Progress(NamedTuple):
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

    def after(self, plan: Plan, t: Array) -> "Progress":
        following = Progress(
            episodes=self.episodes + 1,
            began=t,
            longest=jnp.maximum(self.longest, t - self.began),
            sweeps=jnp.minimum(self.sweeps, _INT32_MAX - plan.sweeps) + plan.sweeps,
            unconverged=self.unconverged + ~plan.converged,
        )
        return choose(plan.new, following, self)


@pytree
class PlannerState:
    """The state of a planner at work.

    Attributes:
      planner: the planner's own state.
      ledger: every step so far, under each model.
      memory: the models' memories.
      plan: the plan being followed.
      tallies: one for each of its rules.
      progress: its episodes and sweeps.
    """

    planner: Any
    ledger: Ledger
    memory: Any
    plan: Plan
    tallies: tuple[Tally, ...]
    progress: Progress

    @property
    def counts(self) -> Counts:
        """[J, S, A, ...] the ledger, as a planner sees it."""
        return self.ledger.counts()


@pytree
class PlannerAgent:
    """Follows a selector's plans: counts steps under each model and applies the stop rules.

    `fixed_rewards` and `binary_rewards` are the world's. They only decide how counts are stored.
    """

    selector: Selector
    view: View
    fixed_rewards: Array | None
    binary_rewards: bool = static()
    known_rewards: bool = static()

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> PlannerState:
        spec = dataclasses.replace(self.view.spec, mean_rewards=spec.mean_rewards)
        ledger = empty_ledger(
            (len(spec.n_states), spec.capacity, spec.n_actions),
            spec.branching,
            binary=self.binary_rewards,
            fixed=self.fixed_rewards,
        )
        planner, zero = self.selector.init(spec), jnp.int32(0)
        _, *shapes = jax.eval_shape(_plan, self.selector, planner, ledger, key, zero)
        plan, tallies = zeros_like_shapes(shapes)
        memory = self.view.init(observation)
        return PlannerState(planner, ledger, memory, plan, tallies, Progress(*[zero] * 5))

    def plan(self, state: PlannerState, key: jax.Array, t: Array) -> PlannerState:
        planner, plan, tallies = _plan(self.selector, state.planner, state.ledger, key, t)
        progress = state.progress.after(plan, t)
        return PlannerState(planner, state.ledger, state.memory, plan, tallies, progress)

    def act(self, state: PlannerState, observation: Array, key: jax.Array) -> Array:
        states = self.view.states(state.memory, observation)
        return at(state.plan.policy, at(states, state.plan.model))

    def update(self, state: PlannerState, step: Transition) -> tuple[PlannerState, Array]:
        memory = self.view.update(state.memory, step)
        before = self.view.states(state.memory, step.observation)
        after = self.view.states(memory, step.next_observation)

        def under(model: Any) -> Transition:
            return step._replace(observation=at(before, model), next_observation=at(after, model))

        def count(model: Any, ledger: Ledger) -> Ledger:
            return ledger.record(model, under(model))

        ledger = jax.lax.fori_loop(0, len(before), count, state.ledger, unroll=len(before) == 1)
        played, tallies, over = under(state.plan.model), [], jnp.bool(False)
        for rule, tally in zip(state.plan.rules, state.tallies, strict=True):
            tally, fired = apply_rule(rule, tally, played)
            tallies.append(tally)
            over |= fired
        state = dataclasses.replace(state, ledger=ledger, memory=memory, tallies=tuple(tallies))
        return state, over

    def diagnostics(self, state: PlannerState, t: Array) -> dict[str, Array]:
        progress = state.progress
        return {
            "episodes": progress.episodes,
            "episode_length": t - progress.began,
            "longest_episode": jnp.maximum(progress.longest, t - progress.began),
            "sweeps": progress.sweeps,
            "unconverged": progress.unconverged,
            "overflowed": state.ledger.overflowed,
            **(state.plan.notes or {}),
        }


@jax.jit  # so that `init`, which needs a plan's shapes, shares one trace with `plan`
def _plan(
    selector: Selector, state: Any, ledger: Ledger, key: jax.Array, t: Array
) -> tuple[Any, Plan, tuple[Tally, ...]]:
    state, plan = selector.plan(state, ledger.counts(), key, t)
    plan = dataclasses.replace(
        plan,
        policy=plan.policy.astype(np.int32),
        model=jnp.int32(plan.model),
        sweeps=jnp.int32(plan.sweeps),
    )
    return state, plan, tuple(rule.start() for rule in plan.rules)


def as_agent(learner: Any, world: World, coverage: bool = False) -> Agent:
    """An agent as it is, or a planner or selector in its adapter, fitted to `world`."""
    if hasattr(learner, "act") and not isinstance(learner, type):
        return learner
    if not hasattr(learner, "plan") or isinstance(learner, type):
        raise TypeError(f"{learner!r} is not an agent; make one, as in js.agents.ucrl2()")
    if hasattr(learner, "graded"):
        learner = learner.graded(world, coverage)
    selector = learner if hasattr(learner, "view") else Alone(learner)
    view = selector.view(world)
    fixed = getattr(world, "fixed_rewards", None) if isinstance(view, Observed) else None
    binary = getattr(world, "binary_rewards", False)
    return PlannerAgent(selector, view, fixed, binary, knows_rewards(learner))
