"""The CPU schedule: one seed at a time, step by step, in one kernel."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.core.kernel import in_sequence, one_kernel
from jaxrl_sel.core.protocols import Agent, World, is_noiseless
from jaxrl_sel.core.tables import add, at, once, put
from jaxrl_sel.core.trees import Array, Number, store
from jaxrl_sel.engine.by_pair import by_pair_of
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

BLOCK = 128  # steps whose keys are hashed at once; a run does not depend on it


class _Going(NamedTuple):
    """A run's state, and in a small world its `visits` [S·A] that are not yet in the totals."""

    state: State
    visits: Any


def advance(
    world: World, agent: Agent, state: State, times: Array, effort: Number
) -> tuple[State, Record]:
    """Run on through some checkpoints. A checkpoint pauses an episode, and never ends it.

    Args:
      world: the world.
      agent: the agent.
      state: where the run stands.
      times: [N] increasing step counts, all above `state.t`, padded at the end with zeros.
      effort: the most steps to take.

    Returns:
      The state where it stopped, and records [N], which hold for the times that it reached.
    """
    # The whole run is one kernel if planning allows it. Otherwise the steps of each episode are.
    last = state.t + jnp.minimum(times.max() - state.t, effort)
    return one_kernel(_advance, world, agent, state, times, last)


def _advance(
    world: World, agent: Agent, state: State, times: Array, last: Array
) -> tuple[State, Record]:
    by_pair = by_pair_of(world)

    def stretch(carry: tuple[State, Record, Array]) -> tuple[State, Record, Array]:
        state, records, i = carry
        until = jnp.minimum(at(times, i), last)

        def episode(going: _Going) -> _Going:
            going = going._replace(state=plan_if_due(agent, going.state))
            block = partial(_block, world, agent, until)
            return one_kernel(
                lax.while_loop, lambda x: ~x.state.over & (x.state.t < until), block, going
            )

        going = _Going(state, by_pair and by_pair.no_visits())
        state, visits = lax.while_loop(lambda x: x.state.t < until, episode, going)
        state = state if by_pair is None else by_pair.added(state, visits)
        return state, store(records, i, record(world, agent, state)), i + 1

    first = state, blank_records(world, agent, state, times.shape), jnp.int32(0)
    return lax.while_loop(lambda carry: carry[0].t < last, stretch, first)[:2]


def _block(world: World, agent: Agent, until: Array, going: _Going) -> _Going:
    """Up to `BLOCK` steps, whose keys are hashed at once, and whose outcomes are summed at once."""
    length, words = jnp.minimum(BLOCK, until - going.state.t), words_for(going.state, BLOCK)
    logged = ["gap", "mean_reward"] if going.visits is None else []
    logged += [] if is_noiseless(world) else ["reward"]

    def one(carry: tuple[_Going, Array, Array]) -> tuple[_Going, Array, Array]:
        (before, visits), log, i = carry
        state, outcome, taken = step(world, agent, before, jax.tree.map(lambda x: at(x, i), words))
        if visits is not None:
            visits = add(visits, 1, once(before.world * world.spec.n_actions + taken.action))
        for row, name in enumerate(logged):
            log = put(log, getattr(outcome, name), row, i)
        return _Going(state, visits), log, i + 1

    blank: Array = jnp.zeros((len(logged), BLOCK), np.float32)
    (state, visits), log, steps = lax.while_loop(
        lambda carry: ~carry[0].state.over & (carry[2] < length),
        in_sequence(one, (world, agent, going)),
        (going, blank, jnp.int32(0)),
    )
    rows = dict(zip(logged, log, strict=True))
    means = rows.get("mean_reward")
    return _Going(
        summed(world, state, steps, rows.get("reward", means), means, rows.get("gap")), visits
    )
