"""A run's state, and the moves that both schedules make on it: a step, a plan and a record."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.core.draws import threefry
from jaxrl_sel.core.kernel import inside_kernel
from jaxrl_sel.core.protocols import (
    Agent,
    Outcome,
    Transition,
    World,
    diagnostics_of,
    findings_of,
    spec_for,
)
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.tables import once
from jaxrl_sel.core.trees import Array, Number, pytree, zeros_like_shapes
from jaxrl_sel.core.units import unit_gain, units_of
from jaxrl_sel.core.wide import wide
from jaxrl_sel.engine.streams import Streams, as_key, key_of_seed, streams_of

Words = tuple[tuple[Array, Array], ...]
"""The two hashed words of the world's key, and then of the agent's, for one step or several."""


@pytree
class State:
    """All that a run needs to carry on.

    Attributes:
      t: steps taken.
      streams: its sources of randomness.
      world: the world's state.
      observation: the latest observation.
      agent: the agent's state.
      over: whether the agent plans before its next step.
      episodes: plans made.
      totals: of the rewards paid, their means, and the Bellman gaps over the world's `gap_scale`.
      stray_rewards: how many were not in [0, 1], or None in a world whose rewards all are.
    """

    t: Array
    streams: Streams
    world: Any
    observation: Array
    agent: Any
    over: Array
    episodes: Array
    totals: tuple[Sum, ...]
    stray_rewards: Array | None


@pytree
class Record:
    """What a checkpoint keeps: the exact `sums` and the agent's `diagnostics`, both by name."""

    sums: dict[str, Sum]
    diagnostics: dict[str, Array]


def start(world: World, agent: Agent, key: Array) -> State:
    """A run before its first step."""
    streams = streams_of(key)
    hidden, observation = world.init(as_key(*streams.world_start))
    learner = agent.init(spec_for(agent, world), observation, as_key(*streams.agent_start))
    zero, totals = jnp.int32(0), (Sum.zeros(),) * 3
    stray = None if getattr(world, "bounded_rewards", False) else zero
    return State(zero, streams, hidden, observation, learner, jnp.bool(True), zero, totals, stray)


def words_for(state: State, length: int) -> Words:
    """[length] the randomness of the next steps, hashed at once."""
    clock = state.t + jnp.arange(length, dtype=np.int32)
    return tuple(threefry(stream, clock) for stream in (state.streams.world, state.streams.acting))


def step(
    world: World, agent: Agent, state: State, words: Words
) -> tuple[State, Outcome, Transition]:
    """One step. The clock and the totals are left to `summed`."""
    world_key, agent_key = (as_key(*pair) for pair in words)
    action = once(jnp.int32(agent.act(state.agent, state.observation, agent_key)))
    hidden, outcome = world.step(state.world, action, world_key)
    taken = Transition(state.observation, action, outcome.reward, outcome.observation)
    learner, over = agent.update(state.agent, taken)
    state = dataclasses.replace(
        state, world=hidden, observation=outcome.observation, agent=learner, over=jnp.bool(over)
    )
    return state, outcome, taken


def summed(world: World, state: State, steps: Array, rewards: Any, means: Any, gaps: Any) -> State:
    """`state` with a block of `steps` on its clock. Past them, the block's figures [N] are 0.

    Those that are None are left out of the totals.
    """
    terms = (rewards, means, None if gaps is None else gaps / world.gap_scale)
    pairs = zip(state.totals, terms, strict=True)
    totals = tuple(total if row is None else total + Sum.over(row) for total, row in pairs)
    stray = state.stray_rewards
    if stray is not None:
        stray += (~((rewards >= 0) & (rewards <= 1))).sum(dtype=np.int32)
    return dataclasses.replace(state, t=state.t + steps, totals=totals, stray_rewards=stray)


def plan(agent: Agent, state: State) -> State:
    """`state` at the start of a new episode."""
    key = as_key(*threefry(state.streams.planning, state.t))
    learner = agent.plan(state.agent, key, state.t)
    return dataclasses.replace(
        state, agent=learner, over=jnp.bool(False), episodes=state.episodes + 1
    )


def plan_if_due(agent: Agent, state: State) -> State:
    # This loop runs at most once. Unlike `cond`, it leaves the tables in place.
    return lax.while_loop(lambda s: s.over, partial(plan, agent), state)


def record(world: World, agent: Agent, state: State) -> Record:
    """What a checkpoint here would keep."""
    reward, mean_reward, gaps = state.totals
    sums = {"reward": reward}
    if (gain := unit_gain(world)) is not None:
        best = Sum.repeated(gain, state.t)
        sums |= {"regret": best - mean_reward, "realised_regret": best - reward, "gap_regret": gaps}
    own = diagnostics_of(agent, state.agent, state.t)
    stray = {} if state.stray_rewards is None else {"stray_rewards": state.stray_rewards}
    return Record(sums, {"episodes": state.episodes, **stray, **own})


def in_units(
    world: World, name: str, total: Number, t: Number, cast: Callable[[Any], Any]
) -> Number:
    """The value of one of a record's `sums` after `t` steps, in the user's units."""
    low, width, gap_scale = map(cast, (*units_of(world), world.gap_scale))
    return total * width * (gap_scale if name == "gap_regret" else 1) + low * t * (name == "reward")


def findings(agent: Agent, state: State) -> dict[str, Array]:
    """What the agent keeps of a run that ends here."""
    return findings_of(agent, state.agent, state.t)


def blank_records(world: World, agent: Agent, state: State, shape: tuple[int, ...]) -> Record:
    """Zeros in the place of `shape` records."""
    return zeros_like_shapes(jax.eval_shape(record, world, agent, state), *shape)


def shapes_of(world: World, agent: Agent) -> tuple[State, Record]:
    """The shapes of a run's state, and of what a checkpoint keeps of it."""
    with wide(False), inside_kernel(True):  # which shares the planner's trace with the CPU's run
        return _first.eval_shape(world, agent)


@jax.jit
def _first(world: World, agent: Agent) -> tuple[State, Record]:
    state = start(world, agent, key_of_seed(0))
    return state, record(world, agent, state)


def whole_step(world: World, agent: Agent, state: State, words: Words) -> tuple[State, Transition]:
    """Any plan that is due, and one step. It keeps no totals, and is not made fast."""
    state, _, taken = step(world, agent, plan_if_due(agent, state), words)
    return dataclasses.replace(state, t=state.t + 1), taken


@partial(jax.jit, static_argnames="horizon")
def transitions(world: World, agent: Agent, key: Array, horizon: int) -> tuple[State, Transition]:
    """A run's last state, and every step [T] of it."""
    first = start(world, agent, key)
    return lax.scan(partial(whole_step, world, agent), first, words_for(first, horizon))
