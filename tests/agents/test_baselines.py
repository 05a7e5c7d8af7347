import numpy as np
import optax
import pytest
from hypothesis import given, settings
from scipy.optimize import minimize_scalar

import jaxrl_sel as js
from jaxrl_sel.agents.imed import divergence
from tests import reference
from tests.support import Figure, assert_agrees, generators, only, sweep

# The river-swim-6 of statisticalRL, with its two actions in our order.
RIVER = js.envs.river_swim(6, forward=0.4, small_reward=0.005)


# The means and errors are statisticalRL's. The spreads and the worst seeds are ours, on seeds 1000
# to 1399.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "figure"),
    [
        (js.agents.kl_ucrl(), Figure(5140, 139, 521, 6115)),
        (js.agents.ucrl2b(0.05 / 3), Figure(6840, 220, 820, 9104)),
    ],
    ids=["kl_ucrl", "ucrl2b"],
)
def test_regret_agrees_with_statisticalrl(agent, figure):
    assert_agrees(only(sweep(RIVER, agent, 10**5, 40).regret)[:, -1], figure)


@pytest.mark.slow
@pytest.mark.optimised
def test_imeds_median_regret_is_within_a_factor_of_2_of_statisticalrls():
    figure = Figure(84, 30, 74, 314)  # from the same sources, with an error that admits 0
    regrets = only(sweep(RIVER, js.agents.imed_rl(), 10**4, 100).regret)[:, -1]
    assert figure.mean / 2 <= np.median(regrets) <= 2 * figure.mean
    assert_agrees(regrets, figure)


@pytest.mark.parametrize(
    ("env", "offset"),
    [(RIVER, True), (js.envs.garnet(5, 3, 2, noise="bernoulli"), False)],
    ids=["river", "noisy, no offset"],
)
def test_imed_acts_as_the_numpy_reference_does(env, offset):
    agent, horizon, near_ties = js.agents.imed_rl(offset=offset), 600, 0
    for seed in range(3):
        learner = reference.ImedRl(env.n_states, env.n_actions, offset)
        draws, state = reference.Draws(seed, horizon), 0
        for t, action in enumerate(
            js.trajectory(env, agent, js.key(seed), horizon).action.tolist()
        ):
            indices = learner.indices(state)
            tied = np.flatnonzero(indices <= indices.min() + 1e-9)
            if action != draws.among(t, tied):
                # The agent's divergence is good to 1%. The reference follows it past a near-tie.
                assert action not in tied, (seed, t)
                assert indices[action] <= 1.01 * indices.min(), (seed, t)
                near_ties += 1
            following, reward = reference.world_step(env, state, action, draws.world[t])
            learner.record(state, action, reward, following)
            state = following
    assert near_ties <= 3


@pytest.mark.slow
@pytest.mark.optimised
def test_ucrl3_beats_ucrl2b_and_trusting_repeats_costs_it_coverage():
    results = sweep(
        RIVER, js.vary(js.agents.ucrl3, trust_repeats=[False, True]), 1e5, 40, coverage=True
    )
    sound, trusting = results.summary().values()
    assert sound.covered > trusting.covered
    assert sound.mean < 6840 / 2


@given(generators)
@settings(max_examples=20)
def test_imeds_divergence_against_a_scalar_solver(rng):
    chances, values = rng.dirichlet(np.ones(6)), rng.random(6)
    mean = rng.uniform(chances @ values, 1.3)
    limits = (0, 1 / (1.5 - mean) - 0.01 / 1.5)
    best = minimize_scalar(
        lambda x: -chances @ np.log(1 - x * (values - mean)), bounds=limits, method="bounded"
    )
    found = divergence(*map(np.float32, (chances, values, mean, 1.5)))
    assert found == pytest.approx(-best.fun, rel=0.01, abs=1e-5)


def test_q_learning_follows_its_update_rule():
    agent = js.agents.q_learning(0.2, eta=0.5, epsilon=0.3)
    values, gain, explored = np.zeros((6, 2)), 1.0, 0
    for s, a, r, y in zip(
        *map(np.asarray, js.trajectory(RIVER, agent, js.key(0), 2000)), strict=True
    ):
        explored += values[s, a] < values[s].max() - 1e-5
        change = 0.2 * (r - gain + values[y].max() - values[s, a])
        values[s, a], gain = values[s, a] + change, gain + 0.5 * change
    state = js.simulate(RIVER, agent, js.key(0), 2000).final_state.agent
    np.testing.assert_allclose(state.values, values, atol=1e-4)
    assert explored / 2000 == pytest.approx(0.15, abs=0.04)


def test_the_actor_follows_the_gradient_with_an_optimiser_for_each_state():
    agent = js.agents.actor_critic(optax.sgd(0.3, momentum=0.5), eta=0.2, entropy=0.1)
    logits, speeds, values, gain = np.zeros((6, 2)), np.zeros((6, 2)), np.zeros(6), 1.0

    def objective(row, action, error):
        logs = row - np.logaddexp(*row)
        return error * logs[action] - 0.1 * np.exp(logs) @ logs

    for s, a, r, y in zip(
        *map(np.asarray, js.trajectory(RIVER, agent, js.key(0), 300)), strict=True
    ):
        error = r - gain + values[y] - values[s]
        up, down = (
            [objective(logits[s] + h, a, error) for h in x * np.eye(2)] for x in (1e-5, -1e-5)
        )
        speeds[s] = 0.5 * speeds[s] + np.subtract(up, down) / 2e-5
        logits[s] += 0.3 * speeds[s]
        values[s], gain = values[s] + 0.1 * error, gain + 0.02 * error
    state = js.simulate(RIVER, agent, js.key(0), 300).final_state.agent
    np.testing.assert_allclose(state.logits, logits, atol=1e-3)


def test_the_model_free_defaults_learn_the_river():
    results = sweep(RIVER, [js.agents.q_learning(), js.agents.actor_critic()], 10**5, 10)
    for agent in results.agents.values():
        assert agent.late_reward.min() > 0.95 * RIVER.gain


def test_a_lazier_schedule_says_so():
    assert js.agents.imed_rl(plan_every=50).describe().label == "IMED-RL (planning every 50 steps)"
