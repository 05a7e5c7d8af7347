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
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, tree_index, tree_where
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.agent_traits import is_blockwise
from jaxrl_sel.core.traits import Entries
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.batched.packing import packing
from jaxrl_sel.engine.batched.seed_axis import SEEDS, count
from jaxrl_sel.engine.batched.walks import walk
from jaxrl_sel.engine.state import (
    RandomWords,
    Record,
    State,
    plan,
    record,
    step,
    summed,
    with_faults,
    words_for,
)
from jaxrl_sel.ops.indexing import at, put

BLOCKS = SHORT_BLOCK, FULL_BLOCK = 64, 1024  # a run depends on neither
_WORTH_A_FULL_BLOCK = 0.25  # the share of its steps that it should be expected to keep
_WAITING = 0.25  # the share of the seeds that wait before they are planned together
_FORGETTING = 0.75  # how much of the guess at its episodes' length a seed keeps as one ends


class _Carry(NamedTuple):
    """A seed's state, a guess at the length of its episodes, and the steps simulated so far."""

    state: State
    episode_length: Array
    simulated: Array


def advance(
    world: World, agent: Agent, state: State, times: Array, step_budget: Number
) -> tuple[State, Record, Array]:
    """As `sequential.advance`, but `step_budget` also counts the steps that are not kept.

    Also returns how many steps it simulated.
    """
    blocks = [(SHORT_BLOCK, _in_lockstep)]
    if is_blockwise(agent):
        blocks = [(length, _walk_and_count) for length in BLOCKS]
    pack, unpack = packing(jax.eval_shape(record, world, agent, state))

    def one_round(carry: tuple[_Carry, Any, Array]) -> tuple[_Carry, Any, Array]:
        current, log, i = carry
        until = at(times, i)
        live = current.state.t < until
        current = current._replace(state=_plan_together(agent, current.state, live))
        for length, block in blocks:
            wanted = partial(
                _keeps_stepping, None if len(blocks) == 1 else length, until, live, step_budget
            )
            run = partial(_run_block, partial(block, world, agent), length, until)
            current = lax.while_loop(wanted, run, current)
        # The slot is written until its checkpoint is reached.
        entry = pack(record(world, agent, current.state))
        log = jax.tree.map(lambda table, row: put(table, row, i), log, entry)
        return current, log, i + (live & (current.state.t == until))

    def unfinished(carry: tuple[_Carry, Any, Array]) -> Array:
        return (count(carry[0].state.t < last) > 0) & (carry[0].simulated < step_budget)

    blank = jax.eval_shape(lambda: pack(record(world, agent, state)))
    log = jax.tree.map(lambda x: jnp.zeros((len(times), *x.shape), x.dtype), blank)
    last, first = times.max(), _Carry(state, jnp.float32(0), jnp.float32(0))
    current, log, _ = lax.while_loop(unfinished, one_round, (first, log, jnp.int32(0)))
    return current.state, jax.vmap(unpack)(log), current.simulated


def _plan_together(agent: Agent, state: State, live: Array) -> State:
    # Nearly every round has a seed that waits, so asking first would only make the GPU wait too.
    return tree_where(state.over & live, plan(agent, state), state)


def _keeps_stepping(
    length: int | None, until: Array, live: Array, step_budget: Number, current: _Carry
) -> Array:
    """Whether the batch goes on without planning, and if `length` is given, in blocks of that."""
    running = ~current.state.over & (current.state.t < until)
    figures = jnp.stack([live, running, running * current.episode_length / FULL_BLOCK])
    n_live, n_running, expected = lax.psum(figures, SEEDS)
    continues = (n_running > (1 - _WAITING) * n_live) & (current.simulated < step_budget)
    if length is None:
        return continues
    return continues & ((expected >= _WORTH_A_FULL_BLOCK * n_live) == (length == FULL_BLOCK))


_Block = Callable[[State, RandomWords, Array], State]
"""Takes at most so many of the steps of a block."""


def _run_block(block: _Block, length: int, until: Array, current: _Carry) -> _Carry:
    state = current.state
    max_steps = jnp.where(state.over, 0, jnp.clip(until - state.t, 0, length))
    state = block(state, words_for(state, length), max_steps)
    episode_length = jnp.minimum(current.episode_length + (state.t - current.state.t), FULL_BLOCK)
    episode_length *= jnp.where(state.over & (max_steps > 0), _FORGETTING, 1)
    return _Carry(state, episode_length, current.simulated + length)


def _walk_and_count(
    world: World, agent: Any, state: State, words: RandomWords, max_steps: Array
) -> State:
    """Walks the whole block under the present plan, then keeps its steps up to the first stop."""
    positions, steps, logged, valid = walk(world, agent, state, words)
    max_steps = jnp.minimum(max_steps, valid)
    learner, kept, over = agent.update_block(state.agent, positions.carried, steps, max_steps)
    hidden, observation = tree_index(positions[:2], kept)
    state = dataclasses.replace(
        state, world=hidden, observation=observation, agent=learner, over=state.over | over
    )
    return summed(world, with_faults(state, logged.out_of_range, kept), logged.entries, kept)


def _in_lockstep(
    world: World, agent: Agent, state: State, words: RandomWords, max_steps: Array
) -> State:
    """For an agent that learns at every step. A seed that must stop stands still."""

    def one(carry: tuple[State, Array], words: RandomWords) -> tuple[tuple[State, Array], Entries]:
        state, kept = carry
        moves = ~state.over & (kept < max_steps)
        next_state, entries, _ = step(world, agent, state, words)
        return (tree_where(moves, next_state, state), kept + moves), entries

    (state, kept), entries = lax.scan(one, (state, jnp.int32(0)), words)
    return summed(world, state, entries, kept)
