"""The CPU schedule: one seed at a time, step by step, in one kernel."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.core.draws import threefry
from jaxrl_sel.core.kernel import in_sequence, one_kernel
from jaxrl_sel.core.protocols import (
    Agent,
    Outcome,
    Transition,
    World,
    diagnostics_of,
    findings_of,
    knows_rewards,
)
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.tables import at, put
from jaxrl_sel.core.trees import Array, pytree, store, zeros_like_shapes
from jaxrl_sel.engine.streams import Streams, as_key, streams_of

BLOCK = 128  # steps whose keys are hashed at once; a run does not depend on it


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
    spec = world.spec
    if not knows_rewards(agent):
        spec = dataclasses.replace(spec, mean_rewards=None)
    learner = agent.init(spec, observation, as_key(*streams.agent_start))
    zero, totals = jnp.int32(0), (Sum.zeros(),) * 3
    stray = None if getattr(world, "bounded_rewards", False) else zero
    return State(zero, streams, hidden, observation, learner, jnp.bool(True), zero, totals, stray)


def _step(
    world: World, agent: Agent, state: State, world_key: jax.Array, agent_key: jax.Array
) -> tuple[State, Outcome, Transition]:
    action = jnp.int32(agent.act(state.agent, state.observation, agent_key))
    hidden, outcome = world.step(state.world, action, world_key)
    step = Transition(state.observation, action, outcome.reward, outcome.observation)
    learner, over = agent.update(state.agent, step)
    state = dataclasses.replace(
        state, world=hidden, observation=outcome.observation, agent=learner, over=jnp.bool(over)
    )
    return state, outcome, step


def _block(world: World, agent: Agent, until: Array, state: State) -> State:
    """Up to `BLOCK` steps, whose keys are hashed at once, and whose outcomes are summed at once."""
    length = jnp.minimum(BLOCK, until - state.t)
    clock = state.t + jnp.arange(BLOCK, dtype=np.int32)
    words = [threefry(stream, clock) for stream in (state.streams.world, state.streams.acting)]
    noiseless = getattr(world, "fixed_rewards", None) is not None

    def step(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, log, i = carry
        state, outcome, _ = _step(
            world, agent, state, *(as_key(at(x, i), at(y, i)) for x, y in words)
        )
        for row, entry in enumerate((outcome.gap, outcome.mean_reward, outcome.reward)[: len(log)]):
            log = put(log, entry, row, i)
        return state, log, i + 1

    blank: Array = jnp.zeros((2 if noiseless else 3, BLOCK), np.float32)
    state, log, steps = lax.while_loop(
        lambda carry: ~carry[0].over & (carry[2] < length),
        in_sequence(step, (world, agent, state)),
        (state, blank, jnp.int32(0)),
    )
    terms = (log[-1], log[1], log[0] / world.gap_scale)
    totals = tuple(total + Sum.over(row) for total, row in zip(state.totals, terms, strict=True))
    stray = state.stray_rewards
    if stray is not None:
        stray += (~((log[-1] >= 0) & (log[-1] <= 1))).sum(dtype=np.int32)
    return dataclasses.replace(state, t=state.t + steps, totals=totals, stray_rewards=stray)


def _plan(agent: Agent, state: State) -> State:
    key = as_key(*threefry(state.streams.planning, state.t))
    learner = agent.plan(state.agent, key, state.t)
    return dataclasses.replace(
        state, agent=learner, over=jnp.bool(False), episodes=state.episodes + 1
    )


def _plan_if_due(agent: Agent, state: State) -> State:
    # This loop runs at most once. Unlike `cond`, it leaves the tables in place.
    return lax.while_loop(lambda s: s.over, partial(_plan, agent), state)


def _record(world: World, agent: Agent, state: State) -> Record:
    reward, mean_reward, gaps = state.totals
    sums = {"reward": reward}
    if world.gain is not None:
        best = Sum.repeated(world.gain, state.t)
        sums |= {"regret": best - mean_reward, "realised_regret": best - reward, "gap_regret": gaps}
    own = diagnostics_of(agent, state.agent, state.t)
    stray = {} if state.stray_rewards is None else {"stray_rewards": state.stray_rewards}
    return Record(sums, {"episodes": state.episodes, **stray, **own})


def findings(agent: Agent, state: State) -> dict[str, Array]:
    """What the agent keeps of a run that ends here."""
    return findings_of(agent, state.agent, state.t)


def transitions(world: World, agent: Agent, key: Array, horizon: int) -> Transition:
    """[T] every step of a run. It is for short runs, and is not made fast."""

    def step(state: State, _: Any) -> tuple[State, Transition]:
        state = _plan_if_due(agent, state)
        streams = state.streams.world, state.streams.acting
        keys = (as_key(*threefry(stream, state.t)) for stream in streams)
        state, _, taken = _step(world, agent, state, *keys)
        return dataclasses.replace(state, t=state.t + 1), taken

    return lax.scan(step, start(world, agent, key), length=horizon)[1]


def blank_records(world: World, agent: Agent, state: State, shape: tuple[int, ...]) -> Record:
    """Zeros in the place of `shape` records."""
    return zeros_like_shapes(jax.eval_shape(_record, world, agent, state), *shape)


def advance(world: World, agent: Agent, state: State, times: Array) -> tuple[State, Record]:
    """Run on through some checkpoints. A checkpoint pauses an episode, and never ends it.

    Args:
      world: the world.
      agent: the agent.
      state: where the run stands.
      times: [N] increasing step counts, all above `state.t`, padded at the end with zeros.

    Returns:
      The state at the last of `times`, and a record [N] of each.
    """
    # The whole run is one kernel if planning allows it. Otherwise the steps of each episode are.
    return one_kernel(_advance, world, agent, state, times)


def _advance(world: World, agent: Agent, state: State, times: Array) -> tuple[State, Record]:
    def stretch(carry: tuple[State, Record, Array]) -> tuple[State, Record, Array]:
        state, records, i = carry
        until = at(times, i)

        def episode(state: State) -> State:
            state, block = _plan_if_due(agent, state), partial(_block, world, agent, until)
            return one_kernel(lax.while_loop, lambda s: ~s.over & (s.t < until), block, state)

        state = lax.while_loop(lambda s: s.t < until, episode, state)
        return state, store(records, i, _record(world, agent, state)), i + 1

    last, first = (
        times.max(),
        (state, blank_records(world, agent, state, times.shape), jnp.int32(0)),
    )
    return lax.while_loop(lambda carry: carry[0].t < last, stretch, first)[:2]
