"""On a product chain, a step costs the same however many models an agent has.

Stepping J models and counting a step under each takes J times as long as for one. But if the
world's state and the models' memories form one small `Chain`, its node gives every model's state.
So a step only moves to the next node and counts the edge that it took. When the steps pause, each
edge is counted under all the models at once for all its uses. The edges are taken in the order in
which they first occurred, so the tables are exactly those that single steps would have made.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.traits import Entries, traits_of, unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.engine.adapter import PlannerAgent, action_in, with_tallies
from jaxrl_sel.engine.on_chain import at_node, inner_agent, inner_state, node_of, with_inner_state
from jaxrl_sel.engine.state import RandomWords, State, after_step, world_step
from jaxrl_sel.ops.indexing import add, at, once, put, repeat


class Pending(NamedTuple):
    """The steps that are not yet in the models' counts.

    An edge is a number in `Chain.edges`, times 2, plus 1 if it paid a Bernoulli reward of 1.

    Attributes:
      node: Where the steps have led.
      uses: How often each edge was taken.
      order: The edges that were taken, in order of their first use.
      rewards: The reward on each of those.
      length: How many they are.
    """

    node: Int[Array, ""]
    uses: Int[Array, " E"]
    order: Int[Array, " E+1"]
    rewards: Float[Array, " E+1"]
    length: Int[Array, ""]


class ByEdge(NamedTuple):
    """A `world`, and an `agent` on representations that have a product `chain` with it."""

    world: World
    agent: PlannerAgent
    chain: Any

    def first(self, state: State) -> Pending:
        """No steps, at the node where `state` stands."""
        n_edges = 2 * self.chain.edges.size
        return Pending(
            node=node_of(self.agent, self.chain, state),
            uses=jnp.zeros(n_edges, np.int32),
            order=jnp.zeros(n_edges + 1, np.int32),
            rewards=jnp.zeros(n_edges + 1, np.float32),
            length=jnp.int32(0),
        )

    def step(
        self, state: State, pending: Pending, words: RandomWords
    ) -> tuple[State, Pending, Entries]:
        """As `state.step`, but it leaves the observation, the memories and the counts for later."""
        world, chain, learner = self.world, self.chain, inner_state(state.agent)
        plan = learner.plan
        world_key, agent_key = state.keys(words)
        model_state = once(at(chain.model_states, pending.node, plan.model))
        chosen = action_in(plan, model_state, agent_key)
        observation = unwrapped(world).observe(state.world)
        hidden, taken, logged = world_step(
            world, state, state.world, observation, chosen, world_key
        )

        word = jax.random.bits(world_key, (2,), np.uint32)[0]
        slot = pending.node, taken.action, word % chain.thresholds.shape[-1]
        side = word >= at(chain.thresholds, *slot)
        node = once(at(chain.successors, *slot, side))
        paid = traits_of(world).binary_rewards and taken.reward > 0
        edge = once(2 * at(chain.edges, *slot, side) + paid)
        uses = add(pending.uses, 1, edge)
        pending = Pending(
            node,
            uses,
            put(pending.order, edge, pending.length),
            put(pending.rewards, taken.reward, pending.length),
            pending.length + (at(uses, edge) == 1),
        )

        next_state = at(chain.model_states, node, plan.model)
        played = taken._replace(observation=model_state, next_observation=next_state)
        learner, over = with_tallies(learner, played)
        learner = with_inner_state(state.agent, learner)
        return after_step(state, hidden, learner, over, logged), pending, logged.entries

    def counted(self, state: State, pending: Pending) -> tuple[State, Pending]:
        """`state` as single steps would have left it, and no pending steps."""
        chain, learner = self.chain, inner_state(state.agent)
        _, n_actions, width = chain.thresholds.shape

        def count(i: Array, carry: tuple[ModelCounts, Array]) -> tuple[ModelCounts, Array]:
            model_counts, uses = carry  # passed along, or XLA would copy them before clearing them
            edge = at(pending.order, i)
            node, action = jnp.divmod(edge // (4 * width), n_actions)
            next_node = at(chain.successors.ravel(), edge // 2)
            before, after = at(chain.model_states, node), at(chain.model_states, next_node)
            step = Transition(before, action, at(pending.rewards, i), after)
            return model_counts.record(step, at(uses, edge)), uses

        model_counts, uses = repeat(pending.length, count, (learner.model_counts, pending.uses))
        uses = repeat(pending.length, lambda i, uses: put(uses, 0, at(pending.order, i)), uses)
        state = at_node(self.world, self.agent, state, pending.node, model_counts)
        return state, pending._replace(uses=uses, length=jnp.int32(0))


def by_edge_of(world: World, agent: Agent) -> ByEdge | None:
    """That of an agent on representations, if their product with the world is a small chain."""
    agent = inner_agent(agent)
    if not isinstance(agent, PlannerAgent) or agent.chain is None:
        return None
    if world.spec.noise_scale is not None:  # then an edge's rewards are not all the same
        return None
    return ByEdge(world, agent, agent.chain)
