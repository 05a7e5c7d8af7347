"""Steps on a product chain must give exactly what single steps under every model give."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel._util.pytrees import without_keys
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.sequential.advance import advance
from jaxrl_sel.engine.sequential.by_edge import by_edge_of
from jaxrl_sel.engine.state import start

FISHERY = js.problems.fishery(2, 3)
MODELS = [js.representations.identity(5), js.representations.window(2, 5)]


@js.core.pytree
class LeastTried:
    def init(self, spec):
        return None

    def plan(self, state, counts, key, t):
        return state, js.core.Plan(counts.visits.argmin(1), (js.core.PairDoubling(counts.visits),))


@js.core.pytree
class InTurn(js.selection.Selector):
    traits = AgentTraits(joint_counts=True)

    def init(self, spec):
        return 0

    def choose(self, turn, history, key, t):
        return turn + 1, js.selection.Turn(turn % len(self.models), (js.core.StepBudget(300),))


@pytest.mark.parametrize(
    ("env", "models"),
    [(FISHERY, FISHERY.models), (js.envs.garnet(5, 2, 3), MODELS)],
    ids=["vectors and Bernoulli rewards", "a memory and real rewards"],
)
def test_the_whole_state_is_that_of_single_steps(env, models):
    agent = as_agent(InTurn(tuple(models), LeastTried()), env)
    plain = dataclasses.replace(agent, state_map=dataclasses.replace(agent.state_map, chain=None))
    assert by_edge_of(env, agent) is not None
    assert by_edge_of(env, plain) is None

    def run(agent):
        go_on = jax.jit(partial(advance, env, agent))
        state = jax.jit(partial(start, env, agent))(js.key(0))
        for until in (777, 5000):  # the second call must find its node from the memories
            state, records = go_on(state, jnp.array([until - 5, until]), until)
        return jax.tree.map(without_keys, (state, records))

    ours, theirs = run(agent), run(plain)
    assert ours[0].agent.model_counts.joint.visits.sum() == 5000
    jax.tree.map(np.testing.assert_array_equal, ours, theirs)
