"""The Markov chain that a plan makes of a finite world, or of its product with some models."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.core.internal.outcomes import Outcomes, outcomes_of
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.engine.adapter import PlannerAgent, action_in
from jaxrl_sel.engine.keys import key_of_seed
from jaxrl_sel.engine.leaping.slots import PolicyChain
from jaxrl_sel.ops.indexing import at, gather, reduce_sum


class Graph(NamedTuple):
    """The M nodes that a run moves between, and the world's `outcomes` and `available` pairs."""

    nodes: Any
    outcomes: Outcomes
    available: Bool[Array, "S A"] | None


def graph_of(world: Any, agent: PlannerAgent) -> Graph:
    """The agent's product chain, or for a plain planner the states of the finite `world`."""
    outcomes, nodes = outcomes_of(world), agent.chain
    if nodes is None:
        states = jnp.arange(world.n_states, dtype=np.int32)
        seen = states if world.observations is None else world.observations
        moves: tuple[Any, Any, Any] = None, jnp.maximum(outcomes.next_states, 0), None
        nodes = Chain(states, None, *moves, seen[:, None])
    return Graph(nodes, outcomes, world.available)


class EpisodeChain(NamedTuple):
    """A plan's chain. A node has a slot for each outcome of each action that the plan may take.

    Attributes:
      moves: The slots' probabilities and next nodes.
      last: Each node's last slot that can occur.
      steps: Each slot's step, as the plan's model sees it.
      outcomes: The flat index of each slot's outcome in the world's `Outcomes`.
      stray: Whether its action is one that the node lacks, or comes from faulty probabilities.
      randomised: Whether the policy is.
    """

    moves: PolicyChain
    last: Int[Array, " M"]
    steps: Transition
    outcomes: Int[Array, "M K"]
    stray: Bool[Array, "M K"]
    randomised: bool


def episode_chain(graph: Graph, plan: Plan) -> EpisodeChain:
    """The chain of `plan`. Its probabilities are those of the table that was solved."""
    nodes, (n_nodes, n_actions, width) = graph.nodes, graph.nodes.successors.shape
    seen = at(nodes.model_states.T, plan.model)
    choices = gather(plan.policy, seen)
    if randomised := choices.ndim == 2:
        valid = jax.vmap(action_in, (None, 0, None))(plan, seen, key_of_seed(0))[:, None] >= 0
        actions = jnp.broadcast_to(jnp.arange(n_actions, dtype=np.int32), choices.shape)
        weights = jnp.where(valid, choices.astype(np.float64), 1)
    else:
        actions = jnp.clip(choices, 0, n_actions - 1)[:, None]
        valid, weights = actions == choices[:, None], jnp.ones(actions.shape)
    pairs = nodes.states[:, None] * n_actions + actions
    if graph.available is not None:
        valid &= gather(graph.available.ravel(), pairs)

    def by_slot(table: Array) -> Array:
        """[M, K] from a table that broadcasts to [M, actions, outcomes]."""
        return jnp.broadcast_to(table, (*actions.shape, width)).reshape(n_nodes, -1)

    def rows(table: Array, indices: Array) -> Array:
        return gather(jnp.asarray(table).reshape(-1, width), indices)

    probabilities = by_slot(weights[..., None] * rows(graph.outcomes.probabilities, pairs))
    probabilities /= reduce_sum(probabilities, 1)[:, None]
    firsts = jnp.arange(n_nodes, dtype=np.int32)[:, None] * n_actions
    successors = by_slot(rows(nodes.successors, firsts + actions))
    slots = jnp.arange(successors.shape[1], dtype=np.int32)
    return EpisodeChain(
        moves=PolicyChain(probabilities, successors),
        last=jnp.where(probabilities > 0, slots, 0).max(1),
        steps=Transition(
            by_slot(seen[:, None, None]),
            by_slot(actions[..., None]),
            by_slot(rows(graph.outcomes.rewards, pairs)),
            gather(seen, successors),
        ),
        outcomes=by_slot(pairs[..., None] * width + jnp.arange(width, dtype=np.int32)),
        stray=by_slot(~valid[..., None]),
        randomised=randomised,
    )
