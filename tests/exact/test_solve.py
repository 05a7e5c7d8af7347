import itertools

import numpy as np
import pytest
from hypothesis import given

import jaxrl_sel as js
from tests import reference_worlds
from tests.support import SHARED_WORLDS, dense, generators, needs_shared, random_rows, shared_world


def chains(transitions):
    """Every deterministic policy, with its chain."""
    n_states, n_actions, _ = transitions.shape
    for policy in itertools.product(range(n_actions), repeat=n_states):
        yield policy, transitions[range(n_states), policy]


def gains_of(chain, rewards):
    limit = (np.eye(len(chain)) + chain) / 2
    for _ in range(50):
        limit = limit @ limit
        limit /= limit.sum(1, keepdims=True)
    return limit @ rewards


@given(generators)
def test_the_gain_is_the_best_of_all_policies_in_any_small_world(rng):
    n = rng.integers(1, 6)  # sparse rows make periodic worlds and traps common
    transitions, rewards = random_rows(rng, (n, 2), n, rng.integers(1, 3)), rng.random((n, 2))
    start = random_rows(rng, (), n, 2)
    every = {p: gains_of(chain, rewards[range(n), p]) for p, chain in chains(transitions)}
    best = np.max(list(every.values()), 0)
    optimum = js.solve(js.envs.tabular(transitions, rewards, start))
    assert optimum.gain == pytest.approx(start @ best, abs=1e-9)
    np.testing.assert_allclose(optimum.gains, best, atol=1e-9)
    np.testing.assert_allclose(every[tuple(optimum.policy)], best, atol=1e-9)


@given(generators)
def test_the_bias_solves_bellmans_equation(rng):
    env = js.envs.garnet(rng.integers(3, 40), 3, rng.integers(1, 4), rng.integers(10**6))
    gain, bias, *_ = js.solve(env)
    values = env.rewards + dense(env) @ bias
    np.testing.assert_allclose(values.max(1), gain + bias, rtol=0, atol=1e-8)
    np.testing.assert_allclose(env.gaps, gain + bias[:, None] - values, rtol=1e-6, atol=1e-8)


@given(generators)
def test_the_diameter_is_the_best_of_all_policies(rng):
    env, worst = js.envs.garnet(4, 2, rng.integers(1, 3), rng.integers(10**6)), 0
    for target in range(4):
        away, best = np.delete(np.arange(4), target), np.inf
        for _, chain in chains(dense(env)):
            inside = chain[np.ix_(away, away)]
            if np.abs(np.linalg.eigvals(inside)).max() < 1 - 1e-12:
                best = np.minimum(best, np.linalg.solve(np.eye(3) - inside, np.ones(3)))
        worst = max(worst, best.max())
    assert js.diameter(env) == pytest.approx(worst, rel=1e-9)


def test_a_long_cycle():
    transitions, rewards = np.roll(np.eye(300), 1, 1)[:, None], np.eye(300)[:, :1]
    env = js.envs.tabular(transitions, rewards)
    assert js.solve(env).gain == pytest.approx(1 / 300, abs=1e-12)
    assert js.diameter(env) == pytest.approx(299, abs=1e-8)


def test_the_gain_is_the_one_that_the_start_can_reach():
    transitions, rewards = np.eye(2)[:, None], [[0.2], [0.9]]
    gains = [js.envs.tabular(transitions, rewards, start).gain for start in (0, 1, [0.5, 0.5])]
    assert gains == pytest.approx([0.2, 0.9, 0.55])
    assert js.diameter(js.envs.tabular(transitions, rewards)) == np.inf


def test_a_long_river_matches_its_birth_and_death_formula():
    weights = (0.05 / 0.6) ** np.arange(2000)
    assert js.envs.river_swim(2000).gain == pytest.approx(1 / weights.sum(), abs=1e-10)


@pytest.mark.parametrize("name", reference_worlds.WORLDS)
def test_the_gain_and_the_classes_of_larger_worlds(name):
    tables = reference_worlds.WORLDS[name]
    env = js.envs.tabular(*tables)
    assert js.solve(env).gain == pytest.approx(reference_worlds.gain(*tables[:2]), abs=1e-8)
    assert js.equivalence.of(env).n_classes == reference_worlds.n_classes(*tables[:2])


@pytest.mark.parametrize("name", ["river-25", "four-rooms-7-teleport", "ladder", "needle"])
def test_the_diameter_of_larger_worlds(name):
    tables = reference_worlds.WORLDS[name]
    expected = reference_worlds.diameter(tables.transitions)
    assert js.diameter(js.envs.tabular(*tables)) == pytest.approx(expected, abs=1e-8)


@needs_shared
@pytest.mark.parametrize("name", sorted(path.stem for path in SHARED_WORLDS.glob("*.json")))
def test_the_reference_worlds(name):
    env, facts = shared_world(name)
    found = {
        "gain": js.solve(env).gain,
        "diameter": js.diameter(env),
        "n_classes": js.equivalence.of(env).n_classes,
    }
    for key in found.keys() & facts.keys():
        assert found[key] == pytest.approx(facts[key], abs=1e-8), key
