"""A run's state, and the moves that the schedules make on it: a step, a plan and a record."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, pytree, static, zeros_like_shapes
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.agent_traits import diagnostics_of, findings_of, spec_for
from jaxrl_sel.core.traits import Entries, accounts_of, step_with_entries, traits_of
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.keys import (
    Streams,
    as_key,
    key_of_seed,
    streams_of,
    with_fitting_key,
    words_at,
)
from jaxrl_sel.engine.leaping.totals import no_totals
from jaxrl_sel.engine.range_checks import (
    first_out_of_range,
    is_users_agent,
    is_users_world,
    out_of_range_in,
)
from jaxrl_sel.ops.indexing import once
from jaxrl_sel.ops.kernel import inside_kernel
from jaxrl_sel.ops.precision import as_count, as_real, is_wide
from jaxrl_sel.ops.vectorised import vectorised

RandomWords = tuple[tuple[Array, Array], ...]
"""The two hashed words of the world's key, and then of the agent's, for one step or several."""


class Leaps(NamedTuple):
    """The `cost` of a run's last leap in single steps, and its `overruns` of a budget so far."""

    cost: Array
    overruns: Array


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
      totals: [D] by name, as in the world's `Accounts`. On the leaping schedule they are the
        curves themselves, in float64.
      out_of_range: by name, how often a user's code gave something out of range.
      true_threefry: whether the world, and whether the agent, needs keys of that slower kind.
      leaps: what the leaping schedule keeps, or None on the others.
    """

    t: Array
    streams: Streams
    world: Any
    observation: Array
    agent: Any
    over: Array
    episodes: Array
    totals: dict[str, Any]
    out_of_range: dict[str, Array]
    true_threefry: tuple[bool, bool] = static()
    leaps: Leaps | None = None

    def keys(self, words: RandomWords) -> tuple[jax.Array, ...]:
        """The world's key and the agent's, for one step."""
        pairs = zip(words, self.true_threefry, strict=True)
        return tuple(as_key(first, second, kind) for (first, second), kind in pairs)


class Logged(NamedTuple):
    """A step's entries for the totals and its faults, by name, or those of each [N] in a block."""

    entries: Entries
    out_of_range: dict[str, Array]


@pytree
class Record:
    """What a checkpoint keeps: the curves' `sums` and the agent's `diagnostics`, both by name.

    A sum is an exact `Sum` [D], or on the leaping schedule a float64 in the user's units.
    """

    sums: dict[str, Any]
    diagnostics: dict[str, Array]


def start(world: World, agent: Agent, key: Array) -> State:
    """A run before its first step."""
    streams = streams_of(key)
    (hidden, observation), for_world = start_world(world, streams.world_start)
    learner, for_agent = start_agent(world, agent, observation, streams.agent_start)
    return State(
        t=as_count(0),
        streams=streams,
        world=hidden,
        observation=observation,
        agent=learner,
        over=jnp.bool(True),
        episodes=as_count(0),
        totals=no_totals(world) if is_wide() else accounts_of(world).zeros(),
        out_of_range=first_out_of_range(world, agent, observation),
        true_threefry=(for_world, for_agent),
        leaps=Leaps(as_count(0), as_count(0)) if is_wide() else None,
    )


def start_world(world: World, words: Array) -> tuple[tuple[Any, Array], bool]:
    """Its first state and observation, and whether it needs true Threefry keys."""

    def go_on(last: tuple[Any, Array], key: jax.Array) -> tuple[Any, Array]:
        return world.step(last[0], jnp.int32(0), key)[0], last[1]

    tried = is_users_world(world) and not traits_of(world).outside
    return with_fitting_key(world.init, go_on if tried else None, words)


def start_agent(world: World, agent: Agent, observation: Array, words: Array) -> tuple[Any, bool]:
    """Its first state, and whether it needs true Threefry keys."""

    def go_on(state: Any, key: jax.Array) -> Any:
        state = agent.plan(state, key, as_count(0))
        action = jnp.int32(agent.act(state, observation, key))
        return agent.update(state, Transition(observation, action, as_real(0), observation))[0]

    # A planner's `init` traces its plan, so that tries any function of a user's that it holds.
    begin = partial(agent.init, spec_for(agent, world), observation)
    return with_fitting_key(begin, go_on if is_users_agent(agent) else None, words)


def words_for(state: State, length: int) -> RandomWords:
    """[length] the randomness of the next steps, hashed at once."""
    clock = state.t + jnp.arange(length, dtype=np.int32)
    return tuple(words_at(stream, clock) for stream in (state.streams.world, state.streams.acting))


def world_step(
    world: World, state: State, hidden: Any, observation: Array, chosen: Array, key: jax.Array
) -> tuple[Any, Transition, Logged]:
    """The world's next state, the step as the agent sees it, and what to log of it.

    Args:
      world: the world.
      state: any state of the run, which says what it keeps count of.
      hidden: the world's state.
      observation: what the agent saw of that.
      chosen: its action, as it gave it.
      key: the world's.
    """
    action = once(jnp.int32(chosen))
    hidden, outcome, entries = step_with_entries(world, hidden, action, key)
    out_of_range = out_of_range_in(world, state.out_of_range, observation, chosen, outcome)
    logged = Logged({name: entries[name] for name in state.totals if not is_wide()}, out_of_range)
    return hidden, Transition(observation, action, outcome.reward, outcome.observation), logged


def step(
    world: World, agent: Agent, state: State, words: RandomWords
) -> tuple[State, Entries, Transition]:
    """One step. The clock and the totals, whose entries it gives, are left to `summed`."""
    world_key, agent_key = state.keys(words)
    chosen = agent.act(state.agent, state.observation, agent_key)
    hidden, taken, logged = world_step(
        world, state, state.world, state.observation, chosen, world_key
    )
    learner, over = agent.update(state.agent, taken)
    state = dataclasses.replace(state, observation=taken.next_observation)
    return after_step(state, hidden, learner, over, logged), logged.entries, taken


def after_step(state: State, hidden: Any, learner: Any, over: Array, logged: Logged) -> State:
    """`state` with the world's and the agent's next states, and with the step's faults counted."""
    faults = {name: n + logged.out_of_range[name] for name, n in state.out_of_range.items()}
    return dataclasses.replace(
        state, world=hidden, agent=learner, over=jnp.bool(over), out_of_range=faults
    )


def summed(world: World, state: State, entries: Entries, n_kept: Array) -> State:
    """`state` with the first `n_kept` steps of a block on its clock and in its totals.

    A total whose entries [N] are not given stays as it is.
    """
    accounts, totals = accounts_of(world), dict(state.totals)
    for name, block in entries.items():
        totals[name] += accounts.sum_of(name, block, _first_few(n_kept, block))
    return dataclasses.replace(state, t=state.t + n_kept, totals=totals)


def with_faults(state: State, faults: dict[str, Array], n_kept: Array) -> State:
    """`state` with the `faults` [N] of a block's first `n_kept` steps in its counts."""
    counts = {
        name: n + (faults[name] & _first_few(n_kept, faults[name])).sum(dtype=np.int32)
        for name, n in state.out_of_range.items()
    }
    return dataclasses.replace(state, out_of_range=counts)


def _first_few(n: Array, block: Array) -> Array:
    return jnp.arange(len(block), dtype=np.int32) < n


def plan(agent: Agent, state: State) -> State:
    """`state` at the start of a new episode."""
    first, second = words_at(state.streams.planning, state.t)
    key = as_key(first, second, state.true_threefry[1])
    learner = agent.plan(state.agent, key, state.t)
    return dataclasses.replace(
        state, agent=learner, over=jnp.bool(False), episodes=state.episodes + 1
    )


def plan_if_due(agent: Agent, state: State) -> State:
    # This loop runs at most once. Unlike `cond`, it leaves the tables in place.
    return lax.while_loop(lambda s: s.over, partial(plan, agent), state)


def record(world: World, agent: Agent, state: State) -> Record:
    """What a checkpoint here would keep."""
    sums, overruns = state.totals, {}
    if state.leaps is None:
        sums = accounts_of(world).curves(sums, state.t, regrets=world.gain is not None)
    else:
        overruns["overruns"] = state.leaps.overruns
    diagnostics = diagnostics_of(agent, state.agent, state.t)
    return Record(
        sums, {"episodes": state.episodes, **state.out_of_range, **overruns, **diagnostics}
    )


def in_units(world: World, name: str, digits: Array, t: Array, cast: Callable[[Any], Any]) -> Array:
    """One of a record's `sums` after `t` steps in the user's units, from `digits` [..., D]."""
    accounts = accounts_of(world)
    total: Any = sum(
        digits[..., i] * cast(scale) for i, scale in enumerate(accounts.scales_of(name))
    )
    if (units := accounts.units) is None:
        return total
    return total * cast(units.width) + cast(units.low) * t * (name == "reward")


def findings(agent: Agent, state: State) -> dict[str, Array]:
    """What the agent keeps of a run that ends here."""
    return findings_of(agent, state.agent, state.t)


def blank_records(world: World, agent: Agent, state: State, shape: tuple[int, ...]) -> Record:
    """Zeros in the place of `shape` records."""
    return zeros_like_shapes(jax.eval_shape(record, world, agent, state), *shape)


def shapes_of(world: World, agent: Agent) -> tuple[State, Record]:
    """The shapes of a run's state, and of what a checkpoint keeps of it."""
    with (
        vectorised(False),
        inside_kernel(True),
    ):  # which shares the planner's trace with the CPU's run
        return _first.eval_shape(world, agent)


@jax.jit
def _first(world: World, agent: Agent) -> tuple[State, Record]:
    state = start(world, agent, key_of_seed(0))
    return state, record(world, agent, state)


def whole_step(
    world: World, agent: Agent, state: State, words: RandomWords
) -> tuple[State, Transition]:
    """Any plan that is due, and one step. It keeps no totals, and is not made fast."""
    state, _, taken = step(world, agent, plan_if_due(agent, state), words)
    return dataclasses.replace(state, t=state.t + 1), taken


@partial(jax.jit, static_argnames="horizon")
def transitions(world: World, agent: Agent, key: Array, horizon: int) -> tuple[State, Transition]:
    """A run's last state, and every step [T] of it."""
    first = start(world, agent, key)
    return lax.scan(partial(whole_step, world, agent), first, words_for(first, horizon))
