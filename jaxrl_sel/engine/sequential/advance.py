"""The CPU schedule: one seed at a time, step by step, in one kernel."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, tree_update
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.traits import Entries, accounts_of
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.sequential.by_edge import by_edge_of
from jaxrl_sel.engine.sequential.by_pair import by_pair_of
from jaxrl_sel.engine.state import (
    Record,
    State,
    blank_records,
    plan_if_due,
    record,
    step,
    summed,
    words_for,
)
from jaxrl_sel.ops.indexing import add, at, once, put
from jaxrl_sel.ops.kernel import in_sequence, one_kernel

BLOCK = 128  # steps whose keys are hashed at once; a run does not depend on it


class _Carry(NamedTuple):
    """A run's state, and the steps that are yet to be added to it.

    Attributes:
      state: The state.
      visits: [S·A] in a small world, the steps that are not in its totals.
      pending: On a product chain, the steps that are not in its counts.
    """

    state: State
    visits: Any
    pending: Any


def advance(
    world: World, agent: Agent, state: State, times: Array, step_budget: Number
) -> tuple[State, Record]:
    """Run on through some checkpoints. A checkpoint pauses an episode, and never ends it.

    Args:
      world: the world.
      agent: the agent.
      state: where the run stands.
      times: [N] increasing step counts, all above `state.t`, padded at the end with zeros.
      step_budget: the most steps to take.

    Returns:
      The state where it stopped, and records [N], which hold for the times that it reached.
    """
    # The whole run is one kernel if planning allows it. Otherwise the steps of each episode are.
    last = state.t + jnp.minimum(times.max() - state.t, step_budget)
    return one_kernel(_advance, world, agent, state, times, last)


def _advance(
    world: World, agent: Agent, state: State, times: Array, last: Array
) -> tuple[State, Record]:
    by_pair, by_edge = by_pair_of(world), by_edge_of(world, agent)

    def stretch(carry: tuple[State, Record, Array, Any]) -> tuple[State, Record, Array, Any]:
        state, records, i, pending = carry
        until = jnp.minimum(at(times, i), last)

        def episode(current: _Carry) -> _Carry:
            current = current._replace(state=plan_if_due(agent, current.state))
            return one_kernel(steps, current)

        def steps(current: _Carry) -> _Carry:
            block = partial(_block, world, agent, by_pair.names if by_pair else (), until)
            current = lax.while_loop(lambda x: ~x.state.over & (x.state.t < until), block, current)
            if by_edge is None:
                return current
            state, pending = by_edge.counted(current.state, current.pending)
            return _Carry(state, current.visits, pending)

        current = _Carry(state, by_pair and by_pair.no_visits(), pending)
        state, visits, pending = lax.while_loop(lambda x: x.state.t < until, episode, current)
        state = state if by_pair is None else by_pair.added(state, visits)
        return state, tree_update(records, i, record(world, agent, state)), i + 1, pending

    records = blank_records(world, agent, state, times.shape)
    first = state, records, jnp.int32(0), by_edge and by_edge.first(state)
    return lax.while_loop(lambda carry: carry[0].t < last, stretch, first)[:2]


def _block(
    world: World, agent: Agent, by_pair: tuple[str, ...], until: Array, current: _Carry
) -> _Carry:
    """Up to `BLOCK` steps, whose keys are hashed at once, and whose entries are summed at once.

    The totals named in `by_pair` are left to the visits.
    """
    length, words = jnp.minimum(BLOCK, until - current.state.t), words_for(current.state, BLOCK)

    def one(carry: tuple[_Carry, Entries, Array]) -> tuple[_Carry, Entries, Array]:
        (before, visits, pending), log, i = carry
        step_words = jax.tree.map(lambda x: at(x, i), words)
        if (by_edge := by_edge_of(world, agent)) is None:
            state, entries, _ = step(world, agent, before, step_words)
        else:
            state, pending, entries = by_edge.step(before, pending, step_words)
        if by_pair:
            visits = add(visits, 1, once(entries[by_pair[0]]))
        log = {name: put(row, entries[name], i) for name, row in log.items()}
        return _Carry(state, visits, pending), log, i + 1

    in_tables = accounts_of(world).digits
    blank: Entries = {
        name: jnp.zeros(BLOCK, np.uint32 if name in in_tables else np.float32)
        for name in current.state.totals
        if name not in by_pair
    }
    (state, visits, pending), log, steps = lax.while_loop(
        lambda carry: ~carry[0].state.over & (carry[2] < length),
        in_sequence(one, (world, agent, current)),
        (current, blank, jnp.int32(0)),
    )
    return _Carry(summed(world, state, log, steps), visits, pending)
