from functools import cache, partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxrl_sel as js
from jaxrl_sel.equivalence.balls import Balls, radii_at
from jaxrl_sel.equivalence.leaders import clusters_around_leaders
from jaxrl_sel.ops.vectorised import vectorised
from tests import reference_equivalence as reference
from tests.support import generators


@cache
def clustering(known_rewards, as_published):
    options = {"known_rewards": known_rewards, "as_published": as_published}
    return jax.jit(jax.vmap(partial(js.equivalence.cluster, **options), (0, 0, None, None)))


def as_sets(labels):
    return {frozenset(np.flatnonzero(labels == label).tolist()) for label in np.unique(labels)}


@pytest.mark.parametrize("as_published", [False, True])
@pytest.mark.parametrize(("known_rewards", "width"), [(False, 3), (True, 10)])
@settings(max_examples=15)
@given(rng=generators)
def test_it_finds_the_clusters_of_a_plain_version(known_rewards, width, as_published, rng):
    kinds = rng.integers(4, size=(2, 24))
    rows = rng.dirichlet(np.ones(width) / 2, 4)[kinds] * 0.85
    rows += rng.dirichlet(np.ones(width), (2, 24)) * 0.15  # near misses make merges fail
    visits = (10 ** rng.uniform(int(as_published), 4.5, (2, 24))).astype(int) * (
        rng.random((2, 24)) > 0.1
    )
    counts = rng.permuted(rng.multinomial(visits, rows), axis=-1)
    rewards = np.array([0.3, 0.3, 0.4, 0.7])[kinds]
    if not known_rewards:
        rewards = rng.binomial(visits, rewards) / np.maximum(visits, 1)
    find = clustering(known_rewards, as_published)
    found = find(counts.reshape(2, 8, 3, -1), rewards.reshape(2, 8, 3), width, 0.3)
    plain = reference.cluster if as_published else reference.around_leaders
    for i in range(2):
        assert as_sets(found[i]) == plain(counts[i], rewards[i], width, 0.3, known_rewards)


@pytest.mark.parametrize("is_vectorised", [False, True])
@pytest.mark.parametrize("max_rounds", [3, 6, 99])
def test_the_rounds_go_to_the_most_visited_pairs_of_each_band(is_vectorised, max_rounds):
    # Each of two bands has seven rewards, with two pairs each. The later pairs have more visits.
    visits = np.r_[20:34, 300:314].astype(np.int32)
    rewards = np.arange(28) // 2 % 7
    with vectorised(is_vectorised):
        labels = limited(visits, rewards, max_rounds)
    has_leader = rewards >= 7 - max_rounds
    np.testing.assert_array_equal(labels, np.arange(28) | has_leader)


@jax.jit
def limited(visits, rewards, max_rounds):
    pairs = Balls.of(visits[None], visits, rewards, radii_at(0.05, 2, known_rewards=True))
    return clusters_around_leaders(pairs, visits, max_rounds)


@pytest.mark.parametrize("as_published", [False, True])
def test_lemma_3_enough_samples_give_the_true_classes(as_published):
    env, delta = js.envs.two_rooms(5), 0.05
    rows, truth = env.probabilities.reshape(84, -1), js.equivalence.of(env).classes
    distances = abs(rows[:, None] - rows).sum(-1)
    separation, n = distances[distances > 1e-9].min(), 1
    while 4 * reference.weissman(n, 4, delta / ((2 if as_published else 3) * 84)) >= separation:
        n += 1 + n // 10
    rng = np.random.default_rng(0)
    counts = rng.multinomial(rng.integers(n, 2 * n, (50, 21, 4)), env.probabilities)
    found = clustering(True, as_published)(counts, np.tile(env.rewards, (50, 1, 1)), 4, delta)
    assert np.mean([as_sets(labels) == as_sets(truth) for labels in found]) >= 1 - delta
