"""The exact Markov test, and what a problem makes of it."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings

import jaxrl_sel as js
from jaxrl_sel.representations import constant, identity, lookup, reward, window
from tests.support import generators, only, random_rows, sweep

# A coin is tossed anew at each step, and a right guess earns 1.
GUESS = np.full((2, 2, 2), 0.5), np.eye(2)


def test_a_hidden_coin_that_is_never_observed_leaves_a_model_markov_at_a_lower_gain():
    problem = js.problem(js.envs.tabular(*GUESS, [0.5, 0.5], observations=[0, 0]), [constant()])
    assert (problem.markov, problem.gain) == ((True,), pytest.approx(0.5))
    results = sweep(problem, js.agents.uniform(), 1000, 20)
    np.testing.assert_allclose(only(results.gap_regret), only(results.regret), atol=1e-6)
    np.testing.assert_allclose(only(results.regret), results.times / 2 - only(results.reward))


def test_a_noisy_observation_of_the_coin_is_markov_and_ignoring_it_is_not():
    env = js.envs.pomdp(*GUESS, [[0.8, 0.2], [0.2, 0.8]], start=[0.5, 0.5])
    problem = js.problem(env, [constant(), identity(2), window(2, 2)])
    assert (problem.markov, problem.gain) == ((False, True, True), pytest.approx(0.8))


def test_an_observation_may_depend_on_the_action():
    Z = [np.full((2, 2), 0.5), np.eye(2)]  # only action 1 shows the next coin
    env = js.envs.pomdp(*GUESS, Z, observations=[[0.5, 7], [1.5, 7]])
    _, actions, earned, seen = map(
        np.asarray, js.trajectory(env, js.agents.uniform(), js.key(0), 2000)
    )
    right = (earned[1:] == 1) == (actions[1:] == (seen[:-1, 0] > 1))
    assert right[actions[:-1] == 1].all()
    assert right[actions[:-1] == 0].mean() == pytest.approx(0.5, abs=0.06)


def by_enumeration(P, R, observations, model, depth=5):
    """Whether the law of the next step, given each history up to `depth`, is that of its state."""
    laws, histories = {}, [(np.eye(len(P))[0], (observations[0],) * 2)]
    for _ in range(depth):
        longer = []
        for (belief, last), action in product(histories, range(2)):
            law = np.zeros((2, 4))
            for earned, seen in product(range(2), repeat=2):
                next_belief = (
                    belief * (R[:, action] == earned) @ P[:, action] * (observations == seen)
                )
                law[earned, model((last[1], seen))] += next_belief.sum()
                if next_belief.any():
                    longer.append((next_belief / next_belief.sum(), (last[1], seen)))
            if not np.allclose(laws.setdefault((model(last), action), law), law):
                return False
        histories = longer
    return True


@given(generators)
@settings(max_examples=40)
def test_the_verdict_is_that_of_enumerating_histories(rng):
    observations, R = rng.permutation([0, 1, 1]), rng.integers(2, size=(3, 2)) * rng.integers(2)
    P = random_rows(rng, (3, 2), 3, rng.integers(1, 3))
    plain = [lambda last: 0, lambda last: last[1], lambda last: 2 * last[0] + last[1]]
    problem = js.problem(
        js.envs.tabular(P, R, observations=observations), js.representations.orders(2, 2)
    )
    assert problem.markov == tuple(by_enumeration(P, R, observations, model) for model in plain)


def test_the_last_reward_can_be_the_state():
    P = np.array([[[0, 1]], [[1, 0]]])
    problem = js.problem(
        js.envs.tabular(P, [[1], [0]], observations=[0, 0]), [constant(), reward()]
    )
    assert (problem.markov, problem.gain) == ((False, True), pytest.approx(0.5))


def test_without_a_markov_model_or_a_gain_there_is_no_regret(tmp_path):
    river, halves = js.envs.river_swim(4), lookup([0, 0, 1, 1])
    problem = js.problem(river, [halves])
    assert problem.gain is None
    assert js.simulate(problem, js.agents.uniform(), js.key(0), 100).regret is None
    sweep(problem, js.agents.uniform(), 100, 3).save(tmp_path / "r.npz")
    results = js.load(tmp_path / "r.npz")
    row = only(results.summary())
    assert row.mean == pytest.approx(only(results.reward)[:, -1].mean() / 100)
    assert row.still_losing is None
    assert results.plot().get_ylabel().startswith("Average reward")
    with pytest.raises(KeyError, match="no regret"):
        results.regret["uniform"]
    with pytest.raises(ValueError, match="no regret"):
        results.summary("gap_regret")
    given_gain = sweep(js.problem(river, [halves], gain=0.25), js.agents.uniform(), 100, 3)
    np.testing.assert_allclose(
        only(given_gain.realised_regret), results.times / 4 - only(results.reward)
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: js.envs.pomdp(*GUESS, [[1, 0]]), r"Z has shape \(1, 2\)"),
        (lambda: js.envs.pomdp(*GUESS, [[1, 0], [0.5, 0.4]]), r"Z\[1\] sums to 0.9"),
        (lambda: js.envs.tabular(*GUESS, observations=[0]), "for each state"),
        (lambda: js.envs.from_function(lambda k: 0, lambda s, a, k: (0, 0, 0), 2), "must give"),
        (lambda: js.envs.from_function(lambda k: (0, 0), lambda s, a, k: (0.5, 0, 0), 2), "int32"),
        (lambda: js.problem(js.envs.river_swim(), [constant()], gain=2), "gain is 2"),
    ],
)
def test_bad_worlds_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
