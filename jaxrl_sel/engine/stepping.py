"""Runs that go one step at a time: a replay, and an agent in a simulator outside JAX."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import fraction, refuse_masked, whole
from jaxrl_sel._util.pytrees import (
    Array,
    is_key,
    narrow,
    pytree,
    tree_index,
    tree_update,
    zeros_like_shapes,
)
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.agent_traits import diagnostics_of, knows_rewards
from jaxrl_sel.core.planner import Planner
from jaxrl_sel.core.traits import Declared, WorldTraits
from jaxrl_sel.core.world import Spec, World
from jaxrl_sel.engine import state as runs
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.checkpoints import MAX_HORIZON
from jaxrl_sel.engine.runner import bytes_of
from jaxrl_sel.engine.simulation import check_key, fitted_for
from jaxrl_sel.engine.state import State
from jaxrl_sel.engine.status import refuse_bad_input
from jaxrl_sel.versioning.context import runs_code_of

_MAX_SIZE = 10**6
_STEPS_AT_ONCE, _BYTES_AT_ONCE = 256, 2**20  # in a replay, since a call costs far more than a step


class Moment(NamedTuple):
    """One step of a replay.

    Attributes:
      t: the steps before it.
      step: its observation, action, reward and next observation.
      planned: whether it began an episode.
      state: the agent's state after it, in NumPy arrays.
    """

    t: int
    step: Transition
    planned: bool
    state: Any


@runs_code_of("env", "agent")
def replay(env: World, agent: Agent | Planner, key: PRNGKeyArray, horizon: int) -> Iterator[Moment]:
    """The run that `simulate` makes with the same arguments, one step at a time.

    Use it to see what an agent knew when it made a choice. It is far slower than `simulate`, so
    for the episodes alone use `js.agents.log_episodes`.

    Args:
      env: a world or a problem.
      agent: an agent or a planner.
      key: any JAX key.
      horizon: the number of steps.

    Returns:
      An iterator of named tuples, each with the time `t`, the `step`, whether the agent `planned`
      before it, and the agent's `state` after it.

    Example:
      >>> moments = js.replay(js.envs.river_swim(6), js.agents.uniform(), js.key(0), 3)
      >>> [(moment.t, moment.planned) for moment in moments]
      [(0, True), (1, False), (2, False)]
    """
    horizon = whole("horizon", horizon, 1, MAX_HORIZON)
    setting = jax.device_put((env, fitted_for(env, agent, key, horizon)))

    def moments(state: State) -> Iterator[Moment]:
        most = min(_STEPS_AT_ONCE, max(1, _BYTES_AT_ONCE // max(1, bytes_of(state.agent))))
        for first in range(0, horizon, most):
            count = min(most, horizon - first)
            state, log = _next_steps(*setting, state, np.int32(count), most)
            for t, (step, planned, learner, faults) in enumerate(_entries(log, count), first):
                if any(faults.values()):
                    refuse_bad_input(agent, faults)
                yield Moment(t, step, bool(planned), learner)

    return moments(_start(*setting, key))


def _entries(log: Any, count: int) -> Iterator[Any]:
    """The first `count` entries of a pytree of tables, in NumPy but for any random keys."""
    tables, structure = jax.tree.flatten(log)
    tables = [(x if is_key(x) else np.asarray(x))[:count] for x in tables]
    return (jax.tree.unflatten(structure, entry) for entry in zip(*tables, strict=True))


_start = runs_code_of("world", "agent")(jax.jit(runs.start))
_plan = runs_code_of("agent")(jax.jit(runs.plan))


@runs_code_of("world", "agent")
@partial(jax.jit, static_argnames="most")
def _next_steps(
    world: World, agent: Agent, state: State, count: Array, most: int
) -> tuple[State, Any]:
    """The state after `count` steps, and a log [most] of what their moments need."""

    @jax.jit  # so that it is traced once
    def one(before: State) -> tuple[State, Any]:
        after, step = runs.whole_step(
            world, agent, before, tree_index(runs.words_for(before, 1), 0)
        )
        return after, (step, before.over, after.agent, after.out_of_range)

    def logged(i: Array, carry: tuple[State, Any]) -> tuple[State, Any]:
        state, entry = one(carry[0])
        return state, tree_update(carry[1], i, entry)

    blank = zeros_like_shapes(one.eval_shape(state)[1], most)
    return jax.lax.fori_loop(jnp.int32(0), count, logged, (state, blank))


@pytree
class _Outside(Declared):
    """Stands in for a simulator that JAX cannot call."""

    spec: Spec
    observation: Array
    gain, gap_scale, traits = None, 1.0, WorldTraits(outside=True)

    def init(self, key: jax.Array) -> tuple[None, Array]:
        return None, self.observation


@dataclasses.dataclass(frozen=True)
class ByHand:
    """Made by `by_hand`. Its methods are pure, and a state holds its own clock and randomness."""

    world: Any
    agent: Agent

    def init(self, observation: ArrayLike, key: Array) -> State:
        """The state before the first step. `state.over` says when to plan."""
        check_key(key)
        world = dataclasses.replace(self.world, observation=self._checked(observation))
        return _start(world, self.agent, key)

    def plan(self, state: State) -> State:
        """The state for a new episode."""
        return _plan(self.agent, state)

    def act(self, state: State) -> int:
        """The action to play after the latest observation."""
        if state.over:
            raise ValueError("the episode is over; call plan first")
        action = np.asarray(_act(self.agent, state)).item() + 0  # a bool counts as a number
        return whole("the agent's action", action, 0, self.world.spec.n_actions - 1)

    def update(self, state: State, action: int, reward: float, observation: ArrayLike) -> State:
        """The state after `action` paid `reward`, in [0, 1], and led to `observation`."""
        action32 = np.int32(whole("action", action, 0, self.world.spec.n_actions - 1))
        reward32 = np.float32(fraction("reward", reward))
        state, faults = _update(self.agent, state, action32, reward32, self._checked(observation))
        if faults:
            raise ValueError(
                "a pair has more next states than branching allows, "
                "or a representation cannot read this observation"
            )
        return state

    def _checked(self, observation: ArrayLike) -> Array:
        if size := self.world.spec.capacity:
            return np.asarray(whole("observation", observation, 0, size - 1), np.int32)
        like = self.world.observation
        refuse_masked("observation", observation)
        return np.asarray(observation, like.dtype).reshape(like.shape)


@runs_code_of("agent")
@jax.jit
def _act(agent: Agent, state: State) -> Array:
    _, key = state.keys(tree_index(runs.words_for(state, 1), 0))
    return agent.act(state.agent, state.observation, key)


@runs_code_of("agent")
@jax.jit
def _update(agent: Agent, state: State, *rest: Array) -> tuple[State, Any]:
    learner, over = agent.update(state.agent, step := Transition(state.observation, *rest))
    state = dataclasses.replace(
        state, t=state.t + 1, observation=step.next_observation, agent=learner, over=jnp.bool(over)
    )
    counts = diagnostics_of(agent, learner, state.t)
    return state, sum(jnp.sum(counts.get(name, 0)) for name in ("overflowed", "misread"))


@runs_code_of("agent")
def by_hand(
    agent: Agent | Planner,
    n_states: int | None,
    n_actions: int,
    *,
    branching: int | None = None,
    observation: ArrayLike | None = None,
) -> ByHand:
    """An agent to step yourself, against a simulator outside JAX.

    With the same key and the same steps, it acts as it does in `simulate`.

    Args:
      agent: any agent or planner.
      n_states: S, if the observations are numbers from 0, and otherwise None.
      n_actions: A.
      branching: the most next states of a pair. By default S, which makes the tables dense.
      observation: an example, if `n_states` is None. The agent then needs a representation.

    Returns:
      An object with the pure methods `init(observation, key)`, `plan(state)`, `act(state)` and
      `update(state, action, reward, observation)`. Call `plan` whenever `state.over` is true.

    Example:
      >>> agent = js.by_hand(js.agents.uniform(), n_states=6, n_actions=2)
      >>> state = agent.plan(agent.init(0, js.key(0)))
      >>> state = agent.update(state, agent.act(state), reward=0.5, observation=1)
      >>> int(state.t), int(state.observation)
      (1, 1)
    """
    if (n_states is None) == (observation is None):
        raise ValueError("give either n_states, or an example of an observation")
    if knows_rewards(agent):
        raise ValueError("known_rewards needs a world of tables, which an outside simulator is not")
    size = 0 if n_states is None else whole("n_states", n_states, 1, _MAX_SIZE)
    if branching is not None and not size:
        raise ValueError("branching would go unused without n_states; pass both, or neither")
    branching = size if branching is None else whole("branching", branching, 1, _MAX_SIZE)
    spec = Spec(size, whole("n_actions", n_actions, 1, _MAX_SIZE), branching)
    world: Any = _Outside(spec, narrow(np.asarray(0 if observation is None else observation)))
    return ByHand(world, jax.device_put(as_agent(agent, world)))
