import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.representations import lookup, window
from tests.support import sweep

RIVER = js.envs.river_swim(6, small_reward=0.03, large_reward=0.7)


def test_the_identity_and_unreachable_states_change_nothing():
    base = js.agents.ucrl2()
    agents = {
        "plain": base,
        "identity": js.agents.on(window(1, 6), base),
        "gaps": js.agents.on(lookup([0, 3, 4, 10, 11, 50]), base),
    }
    regret = sweep(RIVER, agents, 20_000, 5).regret
    np.testing.assert_array_equal(regret["identity"], regret["plain"])
    np.testing.assert_array_equal(regret["gaps"], regret["plain"])


def test_the_padding_that_a_traced_world_needs_changes_nothing():
    agent = js.agents.on(window(2, 6), js.agents.ucrl2())
    traced = jax.jit(lambda env: js.simulate(env, agent, js.key(1), 20_000))(RIVER)
    plain = js.simulate(RIVER, agent, js.key(1), 20_000)
    assert traced.final_state.agent.counts.visits.shape == (1, 36, 2)
    assert plain.final_state.agent.counts.visits.shape == (1, 16, 2)
    np.testing.assert_array_equal(traced.regret, plain.regret)


def test_mismatches_are_named():
    with pytest.raises(ValueError, match="reads 2 different observations, but this world has 6"):
        sweep(RIVER, js.agents.on(window(1, 2), js.agents.ucrl2()), 10, 1)
    with pytest.raises(ValueError, match="known_rewards needs"):
        sweep(RIVER, js.agents.on(window(1, 6), js.agents.ucrl2(known_rewards=True)), 10, 1)
