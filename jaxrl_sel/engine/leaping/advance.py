"""The leaping schedule: one seed at a time, in one kernel, at a cost that grows with log T.

It runs under `wide()`. The run stops at each cut, whether or not that time is to be recorded.
"""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number, tree_update
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.traits import unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.engine.keys import words_at
from jaxrl_sel.engine.leaping.elimination import Workspace
from jaxrl_sel.engine.leaping.episode import Progress, followed
from jaxrl_sel.engine.leaping.episode_chain import EpisodeChain, Graph, episode_chain, graph_of
from jaxrl_sel.engine.leaping.leap import workspace
from jaxrl_sel.engine.leaping.rules import n_groups, on_chain
from jaxrl_sel.engine.leaping.samplers import Stream, normal_sums
from jaxrl_sel.engine.leaping.totals import Terms, terms_of
from jaxrl_sel.engine.on_chain import at_node, inner_agent, inner_state, node_of, with_inner_state
from jaxrl_sel.engine.state import Leaps, Record, State, blank_records, plan_if_due, record
from jaxrl_sel.ops.indexing import at, places_of, repeat
from jaxrl_sel.ops.kernel import one_kernel


class _Setting(NamedTuple):
    world: World
    planner: Any
    graph: Graph
    terms: Terms


def advance(
    world: World, agent: Agent, state: State, times: Array, most_cuts: Number
) -> tuple[State, Record]:
    """Run on through some cuts. A cut pauses an episode, and never ends it.

    Args:
      world: a finite world, or a problem in one.
      agent: a planner or a selector in its adapter.
      state: where the run stands, which is at a cut or at its start.
      times: [N] the next cuts, padded at the end with zeros.
      most_cuts: how many of them to pass.

    Returns:
      The state where it stopped, and records [N], which hold for the times that it reached.
    """
    return one_kernel(_advance, world, agent, state, times, most_cuts)


def _advance(
    world: World, agent: Agent, state: State, times: Array, most_cuts: Number
) -> tuple[State, Record]:
    planner, learner = inner_agent(agent), inner_state(state.agent)
    setting = _Setting(world, planner, graph_of(unwrapped(world), planner), terms_of(world))
    n_nodes, plan = len(setting.graph.nodes.states), learner.plan
    groups = n_groups(plan.rules, learner.tallies, n_nodes, plan.policy.ndim == 2)

    def stretch(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        state, records, i, tables = carry
        until = at(times, i)

        def episode(carry: tuple[State, Workspace]) -> tuple[State, Workspace]:
            state, tables = carry
            follow = partial(_follow, setting, plan_if_due(agent, state))
            return one_kernel(follow, state.over, until, tables)

        state, tables = lax.while_loop(lambda x: x[0].t < until, episode, (state, tables))
        return state, tree_update(records, i, record(world, agent, state)), i + 1, tables

    def goes_on(carry: tuple[Any, ...]) -> Array:
        state, _, i, _ = carry  # after an overrun, the run may be past the next cut already
        return (i < len(times)) & (at(times, i) > 0) & ((i < most_cuts) | (at(times, i) <= state.t))

    records = blank_records(world, agent, state, times.shape)
    first = state, records, jnp.int32(0), workspace(n_nodes, groups)
    return lax.while_loop(goes_on, stretch, first)[:2]


def _follow(
    setting: _Setting, state: State, begins: Array, until: Array, tables: Workspace
) -> tuple[State, Workspace]:
    """`state` at the end of its episode or at the time `until`, as single steps would leave it."""
    learner, nodes = inner_state(state.agent), setting.graph.nodes
    chain = episode_chain(setting.graph, learner.plan)
    rules = [on_chain(*x, chain) for x in zip(learner.plan.rules, learner.tallies, strict=True)]
    node, none = node_of(setting.planner, nodes, state), jnp.zeros(chain.stray.shape, np.int64)
    assert state.leaps is not None
    first = Progress(state.t, node, none, learner.tallies, state.over, *state.leaps)
    last, tables = followed(chain, rules, state.streams, first, begins, until, tables)

    key = jnp.stack(words_at(state.streams.acting, -last.t))  # no leap has a negative time
    model_counts, sums, noise = _counted(setting, chain, last.counts, learner.model_counts, key)
    hidden, strayed = at(nodes.states, last.node), jnp.any(chain.stray & (last.counts > 0))
    learner = dataclasses.replace(learner, tallies=last.tallies)
    state = dataclasses.replace(
        state,
        t=last.t,
        world=hidden,
        agent=with_inner_state(state.agent, learner),
        over=last.over,
        totals=setting.terms.added(state.totals, sums, noise, state.world, hidden),
        out_of_range={
            name: n | (strayed & (name == "stray_actions"))
            for name, n in state.out_of_range.items()
        },
        leaps=Leaps(last.cost, last.overruns),
    )
    return at_node(setting.world, setting.planner, state, last.node, model_counts), tables


def _counted(
    setting: _Setting, chain: EpisodeChain, counts: Array, model_counts: ModelCounts, key: Array
) -> tuple[ModelCounts, Array, Array]:
    """Counts each slot's steps, `counts` [M, K], under all the models at once.

    It also gives [C] the sums of their `Terms`, and the sum of their noise in the user's units.
    """
    gaussian, model_states = unwrapped(setting.world).gaussian, setting.graph.nodes.model_states
    terms = setting.terms.by_outcome
    slots, n_slots = places_of(counts.ravel() > 0)

    def count(i: Array, carry: tuple[Any, ...]) -> tuple[Any, ...]:
        model_counts, sums, noise, stream = carry
        node, slot = jnp.divmod(at(slots, i), counts.shape[1])
        n, outcome, next_node, action, reward = (
            at(table, node, slot)
            for table in (counts, chain.outcomes, chain.moves.successors, *chain.steps[1:3])
        )
        step = Transition(at(model_states, node), action, reward, at(model_states, next_node))
        sums += n * at(terms.reshape(-1, terms.shape[-1]), outcome)
        if gaussian is None:
            return model_counts.record(step, n), sums, noise, stream
        scale, unit_scale = (at(x.ravel(), outcome // terms.shape[2]) for x in gaussian[:2])
        total, scatter, stream = normal_sums(stream, n)
        mean = reward + unit_scale * total / n
        moments = n * mean, n * mean**2 + scatter * unit_scale**2
        return model_counts.record(step, n, moments), sums, noise + scale * total, stream

    first = model_counts, jnp.zeros(terms.shape[-1]), jnp.float64(0), Stream(key, jnp.int64(0))
    return repeat(n_slots, count, first)[:3]
