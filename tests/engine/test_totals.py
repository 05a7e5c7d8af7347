"""Rewards and regrets are exact in the user's units, whatever is never paid."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings

import jaxrl_sel as js
from jaxrl_sel.accounting.accounts import digits_of, scales_for
from jaxrl_sel.core import Sum
from jaxrl_sel.representations import constant, identity
from tests.support import generators, only, random_rows, small_programs, sweep

CURVES = ("reward", "regret", "realised_regret", "gap_regret")
CYCLE = [[[0, 1]] * 2, [[1, 0]] * 2]


def cycle(other, **options):
    """Action 0 pays 0.3 and 0.8 in turn."""
    return js.envs.tabular(CYCLE, [[0.3, other], [0.8, other]], **options)


def always(n_states):
    """An agent that plays action 0."""
    return js.agents.optimal(js.envs.tabular(np.eye(n_states)[:, None], np.zeros(n_states)))


def finals(results):
    return [only(results.curves(name))[0, -1] for name in CURVES]


@pytest.mark.parametrize("penalty", [-1e7, -1e9, -1e30])
@pytest.mark.filterwarnings("ignore:.* has a huge penalty")
def test_an_unplayed_penalty_changes_no_total(penalty):
    env = cycle(penalty)
    assert (env.gain, env.units.ends) == (0.55, [penalty, 0.8])
    results = sweep(env, js.agents.optimal(env), 10**6, 1, checkpoints=1)
    np.testing.assert_allclose(finals(results), [550_000, 0, 0, 0], rtol=0, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.* has a huge penalty")
def test_nor_does_an_unplayed_jackpot_in_one_run():
    run = js.simulate(cycle(1e9), always(2), js.key(0), 10**6)
    assert (run.reward[-1], run.regret[-1]) == pytest.approx((550_000, 1e15), rel=2e-7)
    run = js.simulate(cycle(-1e9), always(2), js.key(0), 10**6)
    np.testing.assert_allclose(run.regret, 0.25 * (run.times % 2), rtol=0, atol=1e-4)


def test_a_huge_gap_hides_no_small_one():
    P = [[[1, 0], [1, 0], [0, 1]], [[1e-9, 1 - 1e-9]] * 3]
    env = js.envs.tabular(P, [[0.5, 0.9, 0], [0, 0, 0]])
    results = sweep(env, always(2), 10**5, 1, checkpoints=1)
    np.testing.assert_allclose(finals(results), [50_000, 40_000, 40_000, 40_000], rtol=2**-25)


def test_a_function_world_adds_up_the_rewards_that_it_was_given():
    def step(state, action, key):
        return 1 - state, 1 - state, jnp.where(action, -1e30, jnp.where(state, 0.8, 0.3))

    paid = float(np.float32(0.3)) / 2 + float(np.float32(0.8)) / 2
    env = js.envs.from_function(
        lambda key: (0, 0), step, 2, n_states=2, reward_range=(-1e30, 0.8), gain=paid
    )
    with small_programs():
        for schedule in ("sequential", "batched"):
            results = sweep(env, always(2), 10**4, 1, checkpoints=1, schedule=schedule)
            np.testing.assert_allclose(finals(results), [10**4 * paid, 0, 0, 0], rtol=0, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.* has a huge penalty")
def test_a_hidden_worlds_gain_and_verdicts_ignore_a_penalty():
    env = js.envs.pomdp(CYCLE, [[0.3, -1e30], [0.8, -1e30]], np.eye(2))
    problem = js.problem(env, [constant(), identity(2)])
    assert (problem.markov, problem.gain, problem.has_gaps) == ((False, True), 0.55, True)
    results = sweep(js.problem(env, [identity(2)], gain=0.75), always(2), 1000, 1, checkpoints=1)
    np.testing.assert_allclose(finals(results), [550, 200, 200, 200], rtol=1e-12)


@pytest.mark.parametrize("noise", ["none", "bernoulli"])
def test_both_schedules_add_up_what_each_step_paid(noise):
    rng = np.random.default_rng(0)
    P, R = random_rows(rng, (4, 2), 4, 4), 1e9 + rng.random((4, 2, 4))
    env, agent = js.envs.tabular(P, R, noise=noise), js.agents.uniform()
    with small_programs():
        s, a, paid, y = jax.device_get(js.trajectory(env, agent, js.key(0), 500))
        ours, theirs = (
            finals(sweep(env, agent, 500, 1, schedule=x)) for x in ("sequential", "batched")
        )
    paid = R[s, a, y] if noise == "none" else np.where(paid, R[P > 0].max(), R[P > 0].min())
    regrets = env.gain - env.rewards[s, a], env.gain - paid, env.gaps[s, a]
    assert ours == theirs
    np.testing.assert_allclose(ours, np.sum([paid, *regrets], 1), rtol=1e-12)


@given(generators)
@settings(max_examples=20)
def test_digits_and_their_carries_keep_the_number(rng):
    term, scales = rng.normal() * 10.0 ** rng.integers(-9, 9), scales_for(1e10, 5)
    times = np.int32([rng.integers(2 * 10**9)])
    total = Sum.repeated_units(digits_of(term, scales), times).carried()
    words = np.asarray(total.high, object) * 2**32 + np.asarray(total.low, object)
    value = sum(word * Fraction(scale) for word, scale in zip(words, scales, strict=True)) / 2**30
    assert value == Fraction(term) * int(times[0])
    assert abs(words[1:]).max() <= 2**29
