import jax
import numpy as np
import pytest
from hypothesis import given, settings
from scipy.optimize import linprog

import jaxrl_sel as js
from jaxrl_sel import equivalence
from jaxrl_sel.ops.vectorised import vectorised
from tests.support import dense, generators, random_rows

distance = jax.jit(equivalence.transport_distance)


def test_a_profile_lists_the_likeliest_first():
    rows = np.array([[0.1, 0.6, 0.0, 0.3], [0.25, 0.25, 0.5, 0.0]])
    assert equivalence.profile(rows).tolist() == [[1, 3, 0, 2], [2, 0, 1, 3]]
    np.testing.assert_allclose(equivalence.sorted_rows(rows), -np.sort(-rows))


@settings(max_examples=30)
@given(rng=generators)
def test_the_distance_is_the_cost_of_the_optimal_transport(rng):
    p, q = random_rows(rng, (2,), 5, 5)
    cost = np.argsort(np.argsort(-p))[:, None] != np.argsort(np.argsort(-q))
    margins = np.vstack([np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))])
    program = linprog(cost.ravel(), A_eq=margins, b_eq=[*p, *q])
    assert distance(p, q) == pytest.approx(program.fun, abs=1e-6)


@given(rng=generators)
def test_lemma_2_sorting_brings_an_estimate_no_further(rng):
    p = random_rows(rng, (20,), 12, 12)
    n = rng.integers(1, 50)
    estimate = rng.multinomial(n, p) / n
    assert (2 * distance(p, estimate) <= abs(p - estimate).sum(-1) + 1e-6).all()


def test_similarity_bounds_both_the_profiles_and_the_rewards():
    p, q = np.array([0.8, 0.2]), np.array([0.0, 0.3, 0.7])
    assert equivalence.similar(p, q, 0.5, 0.6, epsilon_p=0.21, epsilon_reward=0.11)
    assert not equivalence.similar(p, q, 0.5, 0.6, epsilon_p=0.19, epsilon_reward=0.11)
    assert not equivalence.similar(p, q, 0.5, 0.6, epsilon_p=0.21, epsilon_reward=0.09)


def test_the_classes_are_those_of_exact_similarity():
    env = js.envs.two_rooms(5)
    rows, rewards = dense(env).reshape(84, -1), env.rewards.ravel()
    alike = equivalence.similar(rows[:, None], rows, rewards[:, None], rewards, epsilon_p=1e-6)
    for classes in (
        equivalence.of(env).classes,
        jax.jit(equivalence.partition)(dense(env), env.rewards),
    ):
        np.testing.assert_array_equal(alike, classes.reshape(-1, 1) == classes.ravel())


@pytest.mark.parametrize("is_vectorised", [False, True])
def test_misassigned_pairs_are_those_outside_their_clusters_majority(is_vectorised):
    clusters, classes = np.array([[0, 0, 0], [4, 4, 5]]), np.array([[1, 1, 0], [0, 2, 0]])
    with vectorised(is_vectorised):
        assert jax.jit(equivalence.misassigned)(clusters, classes) == pytest.approx(2 / 6)


def test_theorem_1_lies_between_the_regret_and_its_simplified_form():
    env = js.envs.river_swim(6)
    truth, diameter = equivalence.of(env), js.diameter(env)
    agent = js.agents.c_ucrl2(*truth[:2], as_published=True, known_rewards=True)
    run, n_classes = js.simulate(env, agent, js.key(0), 10**5), truth.n_classes
    t = np.maximum(run.times, n_classes)
    bound = equivalence.regret_bound(run.times, diameter, n_classes, 6)
    assert (run.regret < bound).all()
    assert (
        bound < 17 * diameter * np.sqrt(n_classes * t * 6 * np.log(n_classes * t**0.5 / 0.05))
    ).all()
    by_hand = (3 * (4 * np.log(2 * 2 * 10 * 6 / 0.1)) ** 0.5 + 2) * (2**0.5 + 1) * 198**0.5
    by_hand += 3 * (200 * np.log(100)) ** 0.5 + 6 * np.log2(396)
    assert equivalence.regret_bound(99, 3, 2, 3, 0.1) == pytest.approx(by_hand, 1e-5)
