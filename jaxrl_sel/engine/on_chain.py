"""A run that stands at a node of a `Chain`, whose steps are counted an edge at a time."""

import dataclasses
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.core.internal.wrappers import Wrapper
from jaxrl_sel.core.traits import unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.engine.adapter import PlannerAgent, PlannerState
from jaxrl_sel.engine.recording import Recording
from jaxrl_sel.engine.state import State
from jaxrl_sel.ops.indexing import first_true


def inner_agent(agent: Any) -> Any:
    """The agent that takes the steps, from within any wrappers that only pass them on."""
    if isinstance(agent, Recording) or (isinstance(agent, Wrapper) and agent.passes_steps):
        return inner_agent(agent.inner)
    return agent


def inner_state(state: Any) -> PlannerState:
    """The planner's state, from within those of any wrappers."""
    return state if isinstance(state, PlannerState) else inner_state(state.inner)


def with_inner_state(state: Any, inner: PlannerState) -> Any:
    """`state`, with that `inner` one."""
    if isinstance(state, PlannerState):
        return inner
    return dataclasses.replace(state, inner=with_inner_state(state.inner, inner))


def node_of(agent: PlannerAgent, chain: Chain, state: State) -> Array:
    """The node at which `state` stands."""
    now = jax.tree.leaves((state.world, agent.carried(inner_state(state.agent))))
    nodes = jax.tree.leaves((chain.states, chain.memories))
    same = ((x == y).reshape(len(x), -1).all(1) for x, y in zip(nodes, now, strict=True))
    return first_true(reduce(jnp.logical_and, same))


def at_node(
    world: World, agent: Any, state: State, node: Array, model_counts: ModelCounts
) -> State:
    """`state` with these counts, and with the observation and the memories of its `node`."""
    learner = inner_state(state.agent)
    memory = None if agent.chain is None else agent.state_map.at_node(learner.memory, node)
    learner = dataclasses.replace(learner, model_counts=model_counts, memory=memory)
    return dataclasses.replace(
        state,
        observation=unwrapped(world).observe(state.world),
        agent=with_inner_state(state.agent, learner),
    )
