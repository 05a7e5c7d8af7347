from unittest import mock

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.agents import beliefs
from jaxrl_sel.agents.inspection import beliefs as module
from jaxrl_sel.agents.inspection.display import _choice, _gap
from tests.agents.test_episodes import KEY, RIVER, SELECTOR
from tests.support import dense

# State 0 cannot be reached, and the rewards run from -20 to 80.
P = np.pad(dense(RIVER), ((1, 0), (0, 0), (1, 0)))
P[0, :, 1] = 1
SHIFTED = js.envs.tabular(P, np.pad(100 * RIVER.rewards, ((1, 0), (0, 0))) - 20, start=np.eye(7)[1])


def test_ucrl2s_intervals_are_its_radii_in_the_users_units():
    learned = beliefs(run := js.simulate(SHIFTED, js.agents.ucrl2(), KEY, 5000))
    n, radius_delta = learned.visits[1:], 0.05 / 24
    np.testing.assert_array_equal(learned.counts.sum(-1), learned.visits)
    assert (learned.visits.sum(), learned.counts[P == 0].sum()) == (5000, 0)
    np.testing.assert_allclose(learned.rewards[1:], SHIFTED.rewards[1:], atol=1e-4)
    np.testing.assert_allclose(learned.bias, 100 * run.final_state.agent.planner.bias, 1e-6)
    assert learned.gain == pytest.approx(100 * float(run.diagnostics["optimistic_gain"][-1]) - 20)

    signs = np.array([-1, 1])[:, None, None]
    ends = SHIFTED.rewards[1:] + 100 * signs * js.confidence.hoeffding_radius(n, radius_delta)
    found = np.array(learned.reward_intervals)
    np.testing.assert_allclose(found[:, 1:], np.clip(ends, -20, 80), atol=1e-3)
    assert np.isnan([*found[:, 0], learned.rewards[0]]).all()
    half = signs * js.confidence.weissman_radius(n, 6, radius_delta) / 2
    ends = np.clip(learned.transitions[1:] + half[..., None], 0, 1) * (np.arange(7) > 0)
    np.testing.assert_allclose(np.array(learned.transition_intervals)[:, 1:], ends, atol=1e-5)
    assert learned.posterior is learned.classes is learned.model is None

    assert f"Optimal gain: {SHIFTED.gain:.4g}" in repr(learned)
    last_pair = f"6 1 {n[-1, 1]:,} 80 [{found[0, 6, 1]:.4g}, 80] 80 6"
    assert last_pair in " ".join(repr(learned).split())


def test_the_posterior_is_what_psrl_draws_from():
    agent = js.agents.psrl()
    learned = beliefs(run := js.simulate(RIVER, agent, KEY, 100))
    counts = jax.tree.map(lambda table: table[0], run.final_state.agent.counts)

    def draw(key):  # each pair's reward, and its probability of leading to state 4
        backup, _ = agent.draw(counts, key)
        rewards, raised = jax.vmap(backup)(np.float32([np.zeros(6), np.eye(6)[4]]))
        return rewards, raised - rewards

    rewards, chances = jax.jit(lambda keys: jax.lax.map(draw, keys))(jax.random.split(KEY, 4000))
    law, concentration = learned.posterior
    # The standard errors are at most 0.5/√4000 = 0.008 for a mean, and 0.0025 for a tail.
    np.testing.assert_allclose(rewards.mean(0), law.mean(), atol=0.025)
    np.testing.assert_allclose(
        chances.mean(0), concentration[..., 4] / concentration.sum(-1), atol=0.025
    )
    np.testing.assert_allclose((rewards < learned.reward_intervals.lower).mean(0), 0.025, atol=0.01)
    above = chances > learned.transition_intervals.upper[..., 4]
    np.testing.assert_allclose(above.mean(0), 0.025, atol=0.01)


def test_a_selectors_tables_are_in_the_numbers_of_each_model():
    run = js.simulate(RIVER, SELECTOR, KEY, 95)
    plain, coded = beliefs(run, 0), beliefs(run)
    assert (plain.model, coded.model, beliefs(run, "<b>&").model) == (0, 1, 1)
    assert coded.states.tolist() == [0, 3, 4, 10, 11, 50]  # of the world's states 5 to 0
    np.testing.assert_array_equal(coded.counts, plain.counts[::-1, :, ::-1])
    np.testing.assert_array_equal(coded.policy, run.final_state.agent.plan.policy)
    assert coded.counts.sum() == 95
    assert coded.bias is coded.reward_intervals is coded.transition_intervals is None
    assert beliefs(js.simulate(RIVER, SELECTOR, KEY, 5), 1).policy is None

    assert "Model 0, not in play" in repr(plain)
    assert f"Optimal gain: {RIVER.gain:.4g}" in repr(coded)
    assert "in play: &lt;b&gt;&amp;<br>" in coded._repr_html_()
    with pytest.raises(ValueError, match="model is 2"):
        beliefs(run, 2)
    with pytest.raises(ValueError, match="no longer knows its world and agent"):
        beliefs(jax.device_get(run))


def test_what_is_too_large_or_not_known_is_refused():
    run = js.simulate(RIVER, js.agents.ucrl2(), KEY, 1000)
    with mock.patch.object(module, "MAX_DENSE", 71), pytest.raises(ValueError, match="sparse rows"):
        _ = beliefs(run).counts
    with pytest.raises(ValueError, match="this agent is no selector"):
        beliefs(run, 0)
    copied = beliefs(jax.device_get(run))
    np.testing.assert_array_equal(copied.values, beliefs(run).values)
    with pytest.raises(AttributeError, match="no longer knows its world and agent"):
        _ = copied.counts


def test_a_random_policy_is_shown_with_its_mean_gap():
    policy = np.array([0.25, 0, 0.75])
    assert (_choice(policy), _gap(np.array([2, np.inf, 0]), policy)) == ("2: 75%, 0: 25%", "0.5")
