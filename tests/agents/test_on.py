import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.representations import function, grid, identity, lookup, window
from tests.support import only, sweep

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


def wandering():
    """A world that shows a fresh uniform number, and pays for saying which half the last was in."""

    def step(x, action, key):
        y = jax.random.uniform(key)
        return y, y, (x > 0.5) == action

    return js.envs.from_function(lambda key: (0.0, 0.0), step, 2)


def test_states_get_numbers_as_they_are_seen_and_the_policy_can_be_taken_away():
    env, halves = wandering(), grid(4, high=2)  # its upper two cells cannot occur
    results = sweep(env, js.agents.on(halves, js.agents.ucrl2()), 5000, 2)
    assert "seen so far" in str(results.summary())
    assert only(results.agents).findings["visited"].tolist() == [[2], [2]]
    policy = results.policy()
    assert policy.actions == {0: 0, 1: 1}
    assert (
        js.simulate(env, js.agents.follow(halves, policy.actions), js.key(9), 100).reward[-1] == 100
    )


@pytest.mark.slow
def test_tables_grow_when_a_run_outgrows_its_pilot():
    def step(state, action, key):  # only a learner gets far, by taking turns between the actions
        state = jnp.where(action == state % 2, jnp.minimum(state + 1, 99), 0)
        return state, state, state / 99

    env = js.envs.from_function(lambda key: (0, 0), step, 2)
    agent = js.agents.on(identity(1000), js.agents.ucrl2())
    cramped = jax.jit(lambda key: js.simulate(env, agent, key, 300_000))(js.key(0))
    assert cramped.status.unnumbered > 0
    run = js.simulate(env, agent, js.key(0), 300_000)
    assert run.status.ok
    assert run.findings["visited"] > cramped.findings["visited"]
    np.testing.assert_allclose(only(sweep(env, agent, 300_000, 1).reward)[0], run.reward, 1e-6)


def test_a_state_outside_its_size_or_a_reward_outside_its_range_is_an_error():
    late = function(lambda x: (x * 3).astype(int), 2, "thirds")
    with pytest.raises(ValueError, match="'thirds' gave a state outside its size"):
        sweep(wandering(), js.agents.on(late, js.agents.ucrl2()), 100, 1)
    with pytest.raises(ValueError, match=r"'hundreds' gave state \d+ on the observation 0"):
        sweep(
            wandering(),
            js.agents.on(
                function(lambda x: (x * 200).astype(int), 100, "hundreds"), js.agents.ucrl2()
            ),
            100,
            1,
        )
    generous = js.envs.from_function(lambda key: (0, 0), lambda n, a, key: (n + 1, 0, n / 50), 1)
    with pytest.raises(ValueError, match=r"reward outside its reward_range, by default \[0, 1\]"):
        js.simulate(generous, js.agents.uniform(), js.key(0), 100)


def test_mismatches_are_named():
    with pytest.raises(ValueError, match="'last 1 observation' has no state for the observation 2"):
        sweep(RIVER, js.agents.on(window(1, 2), js.agents.ucrl2()), 10, 1)
    with pytest.raises(ValueError, match="observations are not state numbers"):
        sweep(wandering(), js.agents.ucrl2(), 10, 1)
    with pytest.raises(ValueError, match=r"cannot read this world's observations, of shape \(6,\)"):
        sweep(js.problems.feature_selection(), js.agents.on(grid(4), js.agents.ucrl2()), 10, 1)
    with pytest.raises(ValueError, match="the numbering of all the models' states would hold"):
        sweep(wandering(), js.agents.select([grid(2**24)] * 5), 10, 1)
    with pytest.raises(ValueError, match="known_rewards needs"):
        sweep(RIVER, js.agents.on(window(1, 6), js.agents.ucrl2(known_rewards=True)), 10, 1)


def test_a_vmap_over_seeds_and_candidates_gives_the_runs_of_each_candidate_alone():
    bits, keys = js.problems.markov_order(2, 3), jax.vmap(js.key)(np.arange(10))

    def rewards(model):
        agent = js.agents.on(model, js.agents.ucrl2())
        return jax.vmap(lambda key: js.simulate(bits, agent, key, 2000).reward[-1])(keys)

    together = jax.jit(jax.vmap(rewards))(js.representations.stack(bits.models[1:]))
    assert together.shape == (3, 10)
    assert (together[1] == rewards(bits.models[2])).sum() >= 9  # rounding may break a near-tie
    assert together[0].mean() < together[1].mean() - 100
    with pytest.raises(ValueError, match="'last 0 observations' and 'last 1 observation' are of"):
        js.representations.stack(bits.models)
