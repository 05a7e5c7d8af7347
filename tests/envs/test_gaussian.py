"""Gaussian rewards, and function worlds that declare their means."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_sel as js
from jaxrl_sel import confidence
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.ops.fixed_point import Sum
from tests.support import only, random_rows, small_programs, sweep

P = 0.8 * random_rows(np.random.default_rng(5), (3, 2), 3, 2) + 0.2 / 3
R, SCALES = np.array([[-4, 1], [0, 6], [3, 2.0]]), np.array([[20, 0], [5, 10], [1, 30.0]])
ENV = js.envs.tabular(P, R, noise="gaussian", noise_scale=SCALES)
KEY, UCRL2, r = js.key(0), js.agents.ucrl2(), js.representations


def test_rewards_are_normal_and_the_three_regrets_are_their_sums():
    steps = jax.device_get(js.trajectory(ENV, js.agents.uniform(), KEY, 20_000))
    pairs, rewards = (
        (steps.observation, steps.action),
        ENV.units.restored(steps.reward.astype(float)),
    )
    noisy = SCALES[pairs] > 0
    deviations = (rewards - R[pairs])[noisy] / SCALES[pairs][noisy]
    assert stats.kstest(deviations, "norm").pvalue > 1e-3
    assert stats.kstest(deviations.clip(-2, 2), "norm").pvalue < 1e-3
    np.testing.assert_allclose(rewards[~noisy], 1, atol=1e-6)
    best = 20_000 * ENV.gain
    expected = best - R[pairs].sum(), best - rewards.sum(), js.solve(ENV).gaps[pairs].sum()
    assert np.diff(np.sort(expected)).min() > 1
    run = js.simulate(ENV, js.agents.uniform(), KEY, 20_000)
    found = run.regret[-1], run.realised_regret[-1], run.gap_regret[-1]
    np.testing.assert_allclose(found, expected, atol=0.01)


@pytest.mark.slow
def test_runs_depend_on_neither_the_units_nor_the_schedule():
    moved = js.envs.tabular(P, R / 16 + 0.5, noise="gaussian", noise_scale=SCALES / 16)
    ours, theirs = (js.simulate(env, UCRL2, KEY, 3000) for env in (ENV, moved))
    with small_programs():
        batched = js.simulate(ENV, UCRL2, KEY, 3000, schedule="batched")
    for name in ("regret", "realised_regret", "gap_regret"):
        np.testing.assert_allclose(getattr(ours, name), 16 * getattr(theirs, name), 1e-5, 1e-3)
        np.testing.assert_allclose(getattr(ours, name), getattr(batched, name), 1e-6, 1e-4)
    for run in (ours, batched):  # the agent's sums hold rewards far outside [0, 1]
        estimate = confidence.Estimate.of(run.final_state.agent.counts, 1)
        total = (estimate.visits * ENV.units.restored(estimate.rewards)).sum()
        assert float(total) == pytest.approx(float(run.reward[-1]), rel=1e-5)
        often = np.asarray(estimate.visits > 200)
        np.testing.assert_allclose(10 * estimate.variances[often] ** 0.5, SCALES[often], 0.2, 0.01)


def test_sums_take_terms_of_any_size_in_any_order():
    terms = np.random.default_rng(0).normal(0, [[1e-9], [1], [1e4]], (3, 500)).astype(np.float32)
    rows = np.arange(3).repeat(500)

    def both(terms, rows):
        add = lambda total, term: (total.add_any_at(*term), None)  # noqa: E731
        one_by_one = jax.lax.scan(add, Sum.zeros((3,)), (terms, rows))[0]
        return one_by_one, Sum.zeros((3,)).add_any_at(terms, rows)

    first, second = (total.precise_value() for total in jax.jit(both)(terms.ravel(), rows))
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, terms.sum(1, dtype=float), rtol=0, atol=1e-5)


def with_tight(estimate, delta):
    return confidence.Tight()(estimate, delta, confidence.Tight().init(js.core.Spec(1, 1, 1)))[0]


SETS = [confidence.laplace, confidence.remark_4, confidence.jaksch, confidence.kl_balls]


@pytest.mark.parametrize("make", [*SETS, confidence.ucrl3_set, with_tight])
def test_reward_bounds_hold_at_all_times(make):
    """Each of 1,000 rows is one run's only pair, whose mean is 1/2, at 60 sample sizes."""
    sigma, delta, sizes = 8.0, 0.1, np.unique(np.geomspace(1, 10**5, 60).astype(int))
    steps = np.diff(sizes, prepend=0)[:, None, None]
    draws = np.random.default_rng(0).normal(0, sigma * steps**0.5, (len(sizes), 1000, 1))
    means = 0.5 + draws.cumsum(0) / sizes[:, None, None]

    def bounds(n, mean, scale):
        visits, scale = jnp.full(mean.shape, n), jnp.full(mean.shape, scale)
        sizes = {"n_states": 1, "n_groups": 1, "t": n + 1, "n_actions": 1, "noise_scale": scale}
        estimate = confidence.Estimate(visits, mean, mean, visits[..., None], None, **sizes)
        return make(estimate, delta).rewards

    at_all_sizes = jax.jit(jax.vmap(bounds, (0, 0, None)))
    valid, too_narrow = (at_all_sizes(sizes, means, scale) for scale in (sigma, 0.5))
    assert (np.asarray(valid) < 0.5).any(0).mean() <= delta
    assert (np.asarray(too_narrow) < 0.5).any(0).mean() > 5 * delta
    np.testing.assert_allclose(valid - means, 2 * sigma * (too_narrow - means), 1e-3)


@pytest.mark.slow
def test_the_true_world_stays_in_an_agents_set():
    world = js.envs.tabular(P, R, 0, "gaussian", noise_scale=SCALES, available=R >= 0)
    lied = world.gaussian._replace(declared=world.gaussian.declared / 10)
    valid, understated = (
        only(sweep(env, js.agents.tight_ucrl(), 3000, 200, coverage=True).agents).curves["covered"]
        for env in (world, dataclasses.replace(world, gaussian=lied))
    )
    assert valid[:, -1].mean() >= 0.95 > 0.5 > understated[:, -1].mean()


def test_the_declared_scale_covers_means_that_the_agent_cannot_see():
    by_outcome = js.envs.tabular(P, np.tile([0, 6, 10], (3, 2, 1)), 0, "gaussian", noise_scale=12)
    np.testing.assert_allclose(by_outcome.spec.noise_scale, np.full((3, 2), 1.3))
    hidden = js.envs.pomdp(P, R, np.ones((3, 1)), 0, "gaussian", noise_scale=12)
    on_model = as_agent(js.agents.on(r.constant(), UCRL2), ENV).state_map.spec
    assert (hidden.spec.noise_scale, on_model.noise_scale) == pytest.approx((1.3, np.hypot(3, 0.5)))


def test_sampling_draws_from_the_normal_posterior():
    visits, total, sigma = np.array([[0, 3, 500]]), np.array([[0, -7.0, 200]]), 2.0
    counts = js.Counts(visits[..., None], None, Sum.of(total), Sum.of(0 * total))
    counts = dataclasses.replace(counts, noise_scale=np.float32(sigma))

    def draw(key):
        return js.agents.psrl("flat").draw(counts, key)[0](jnp.zeros(1))[0]

    drawn = jax.jit(jax.vmap(draw))(jax.random.split(KEY, 4000))
    precision = 4 + visits / sigma**2
    deviations = (drawn - (2 + total / sigma**2) / precision) * precision**0.5
    assert all(stats.kstest(pair, "norm").pvalue > 1e-3 for pair in np.asarray(deviations).T)
    assert abs(np.corrcoef(deviations.T) - np.eye(3)).max() < 4 / 4000**0.5


@js.core.pytree
class Impatient(js.selection.Selector):
    def choose(self, state, history, key, t):
        return state, js.selection.Turn(0, (js.core.RewardTest(0.5, 10),))


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        (js.agents.ucrl2b(), "UCRL2B"),
        (js.agents.imed_rl(), "IMED-RL"),
        (js.agents.blb([r.constant()]), "BLB"),
        (js.agents.select([r.constant()]), "select"),
        (Impatient([r.constant()], UCRL2), "RewardTest"),
    ],
)
def test_agents_that_need_bounded_rewards_refuse(agent, name):
    with pytest.raises(ValueError, match=f"{name}.* has no form for Gaussian noise"):
        sweep(ENV, agent, 10, 1)


def test_the_markov_test_compares_the_noise_too():
    models, coin = [r.constant(), r.reward()], np.full((2, 1, 2), 0.5)
    for scales, markov in (([[1], [1]], True), ([[1], [2]], False)):
        env = js.envs.tabular(coin, [3, 3], noise="gaussian", noise_scale=scales)
        assert js.problem(env, models).markov == (markov, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "gaussian"}, "needs a noise_scale"),
        ({"noise_scale": 1}, "would go unused"),
        ({"noise": "gaussian", "noise_scale": -SCALES}, r"noise_scale\[0, 0\] is -20"),
        ({"noise": "gaussian", "noise_scale": 0}, "For no noise"),
        ({"noise": "gaussian", "noise_scale": SCALES.T}, r"one number, or \[S, A\]"),
        ({"noise": "gaussian", "noise_scale": 1e6}, "10,000 times the range"),
    ],
)
def test_bad_scales_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        js.envs.tabular(P, R, **options)


def arms(noise_scale=3.0, mean_reward=lambda state, action: 10.0 + action, **options):
    def step(state, action, key):
        return 0, 0, 10 + action + 3 * jax.random.normal(key)

    options |= {"noise": "gaussian", "noise_scale": noise_scale, "mean_reward": mean_reward}
    ranges = {"n_states": 1, "reward_range": (10, 11), "gain": 11}
    return js.envs.from_function(lambda key: (0, 0), step, 2, **ranges, **options)


def test_a_declared_mean_separates_the_regrets():
    env, agent = arms(), js.agents.uniform()
    js.check_env(env)
    steps = jax.device_get(js.trajectory(env, agent, KEY, 1000))
    curves = only(sweep(env, agent, 1000, 1).agents).curves
    assert curves["regret"][0, -1] == curves["gap_regret"][0, -1] == (steps.action == 0).sum()
    assert curves["realised_regret"][0, -1] == pytest.approx((1.0 - steps.reward).sum(), abs=0.01)
    assert "coincide" in repr(arms(mean_reward=None)) and "coincide" not in repr(env)
    with pytest.raises(ValueError, match="far over its noise_scale"):
        sweep(arms(noise_scale=0.3), agent, 1000, 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise_scale": 1.5}, r"is \d.\d times their noise_scale"),
        ({"mean_reward": lambda state, action: 11.0}, r"rewards average 10.\d+, but mean_rew"),
        ({"mean_reward": lambda state, action: 12.0}, "mean_reward gave 12.0"),
    ],
)
def test_check_env_finds_a_false_declaration(changes, message):
    with pytest.raises(ValueError, match=message):
        js.check_env(arms(**changes))
