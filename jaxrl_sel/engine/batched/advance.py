"""The GPU schedule: many seeds at once, each on its own clock, a block of steps at a time.

The code is for one seed, under a `vmap` that names its axis. Every loop here asks the whole batch
whether to go on, so that no seed's tables need to be masked while the others run.
"""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, tree_index, tree_where
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.agent_traits import is_blockwise
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.batched.packing import packing
from jaxrl_sel.engine.batched.seed_axis import SEEDS, count
from jaxrl_sel.engine.batched.walks import walk
from jaxrl_sel.engine.state import (
    Logged,
    RandomWords,
    Record,
    State,
    plan,
    record,
    step,
    summed,
    words_for,
)
from jaxrl_sel.ops.indexing import at, put

BLOCKS = SHORT_BLOCK, FULL_BLOCK = 64, 1024  # a run depends on neither
_WORTH_A_FULL_BLOCK = 0.25  # the share of its steps that it should be expected to keep
_WAITING = 0.25  # the share of the seeds that wait before they are planned together
_FORGETTING = 0.75  # what an episode's end leaves of a seed's pace


class _Going(NamedTuple):
    """A seed's state, a guess at the length of its episodes, and the steps simulated so far."""

    state: State
    pace: Array
    step_budget: Array


def advance(
    world: World, agent: Agent, state: State, times: Array, step_budget: Number
) -> tuple[State, Record, Array]:
    """As `sequential.advance`, but `step_budget` also counts the steps that are not kept.

    Also returns how many steps it simulated.
    """
    blocks = [(SHORT_BLOCK, _in_lockstep)]
    if is_blockwise(agent):
        blocks = [(length, _at_once) for length in BLOCKS]
    pack, unpack = packing(jax.eval_shape(record, world, agent, state))

    def one_round(carry: tuple[_Going, Any, Array]) -> tuple[_Going, Any, Array]:
        going, log, i = carry
        until = at(times, i)
        live = going.state.t < until
        going = going._replace(state=_plan_together(agent, going.state, live))
        for length, block in blocks:
            wanted = partial(_wants, None if len(blocks) == 1 else length, until, live, step_budget)
            run = partial(_run_block, partial(block, world, agent), length, until)
            going = lax.while_loop(wanted, run, going)
        # The slot is written until its checkpoint is reached.
        entry = pack(record(world, agent, going.state))
        log = jax.tree.map(lambda table, row: put(table, row, i), log, entry)
        return going, log, i + (live & (going.state.t == until))

    def unfinished(carry: tuple[_Going, Any, Array]) -> Array:
        return (count(carry[0].state.t < last) > 0) & (carry[0].step_budget < step_budget)

    blank = jax.eval_shape(lambda: pack(record(world, agent, state)))
    log = jax.tree.map(lambda x: jnp.zeros((len(times), *x.shape), x.dtype), blank)
    last, first = times.max(), _Going(state, jnp.float32(0), jnp.float32(0))
    going, log, _ = lax.while_loop(unfinished, one_round, (first, log, jnp.int32(0)))
    return going.state, jax.vmap(unpack)(log), going.step_budget


def _plan_together(agent: Agent, state: State, live: Array) -> State:
    # Nearly every round has a seed that waits, so asking first would only make the GPU wait too.
    return tree_where(state.over & live, plan(agent, state), state)


def _wants(
    length: int | None, until: Array, live: Array, step_budget: Number, going: _Going
) -> Array:
    """Whether the batch goes on without planning, and if `length` is given, in blocks of that."""
    running = ~going.state.over & (going.state.t < until)
    figures = jnp.stack([live, running, running * going.pace / FULL_BLOCK])
    n_live, n_running, expected = lax.psum(figures, SEEDS)
    go_on = (n_running > (1 - _WAITING) * n_live) & (going.step_budget < step_budget)
    if length is None:
        return go_on
    return go_on & ((expected >= _WORTH_A_FULL_BLOCK * n_live) == (length == FULL_BLOCK))


_Block = Callable[[State, RandomWords, Array], State]
"""Takes at most so many of the steps of a block."""


def _run_block(block: _Block, length: int, until: Array, going: _Going) -> _Going:
    state = going.state
    most = jnp.where(state.over, 0, jnp.clip(until - state.t, 0, length))
    state = block(state, words_for(state, length), most)
    pace = jnp.minimum(going.pace + (state.t - going.state.t), FULL_BLOCK)
    pace *= jnp.where(state.over & (most > 0), _FORGETTING, 1)
    return _Going(state, pace, going.step_budget + length)


def _at_once(world: World, agent: Any, state: State, words: RandomWords, most: Array) -> State:
    """Walks the whole block under the present plan, then keeps its steps up to the first stop."""
    trail, steps, logged, valid = walk(world, agent, state, words)
    most = jnp.minimum(most, valid)
    learner, kept, over = agent.update_block(state.agent, trail.carried, steps, most)
    hidden, observation = tree_index(trail[:2], kept)
    state = dataclasses.replace(
        state, world=hidden, observation=observation, agent=learner, over=state.over | over
    )
    return _with_logged(world, state, logged, kept)


def _in_lockstep(
    world: World, agent: Agent, state: State, words: RandomWords, most: Array
) -> State:
    """For an agent that learns at every step. A seed that must stop stands still."""

    def one(carry: tuple[State, Array], words: RandomWords) -> tuple[tuple[State, Array], Logged]:
        state, kept = carry
        moves = ~state.over & (kept < most)
        following, logged, _ = step(world, agent, state, words)
        return (tree_where(moves, following, state), kept + moves), logged

    (state, kept), logged = lax.scan(one, (state, jnp.int32(0)), words)
    return _with_logged(world, state, logged, kept)


def _with_logged(world: World, state: State, logged: Logged, kept: Array) -> State:
    length = len(logged.entries["reward"])
    return summed(world, state, logged, jnp.arange(length, dtype=np.int32) < kept)
