import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Estimate
from jaxrl_sel.equivalence import known_pooling, pool
from jaxrl_sel.equivalence.pooling import LearnedPooling
from tests.support import counts_of, dense, sweep

RIVER = js.envs.river_swim(4)
TRUTH = js.equivalence.of(RIVER)


@pytest.mark.parametrize(
    ("env", "n_pairs"),
    [(js.envs.two_rooms(5, goal="teleport"), 84), (js.envs.four_rooms(15, goal="teleport"), 800)],
)
def test_the_papers_figures_3_and_4_have_six_classes(env, n_pairs):
    truth = js.equivalence.of(env)
    assert (truth.classes.size, truth.n_classes) == (n_pairs, 6)


def shuffled_world(n_states, width):
    """Two rows, whose states are shuffled for each pair."""
    rng = np.random.default_rng(0)
    rows = np.pad(rng.dirichlet(np.ones(width), 2), ((0, 0), (0, n_states - width)))
    transitions = rng.permuted(np.tile(rows, (n_states, 1, 1)), axis=-1)
    return js.envs.tabular(transitions, np.tile([0.2, 0.6], (n_states, 1)))


@pytest.mark.parametrize("width", [3, 12], ids=["sparse", "dense"])
def test_the_samples_of_one_state_teach_every_state(width):
    env = shuffled_world(12, width)
    truth, seen = js.equivalence.of(env), np.eye(12)[5, :, None] * 10**6
    counts = js.Counts.from_dense(np.rint(dense(env) * seen[..., None]), env.rewards * seen)
    pooled = known_pooling(*truth[:2])(Estimate.of(counts, 1), 0.05, None)
    expected = dense(env)
    if pooled.successors is not None:
        expected = np.take_along_axis(expected, truth.profiles, -1)
    assert pooled.n_groups == truth.n_classes == 2
    np.testing.assert_allclose(pooled.probabilities, expected, atol=1e-5)
    np.testing.assert_allclose(pooled.rewards, env.rewards, atol=1e-5)


@pytest.mark.parametrize("sparse", [False, True])
def test_estimated_profiles_send_the_ranks_that_a_pair_lacks_to_any_unseen_state(sparse):
    table = np.zeros((5, 1, 5), int)
    table[0, 0, [4, 2, 0]], table[1, 0, 2] = [30, 20, 10], 40
    counts = counts_of(table, np.zeros((5, 1)), 3 if sparse else None)

    @jax.jit
    def by_state(key):
        pooled = pool(Estimate.of(counts, 1), np.zeros((5, 1), int), key=key)
        return js.confidence.Rows(pooled.transitions, pooled.successors).at(
            np.arange(5)[None, None]
        )

    first = [[10, 0, 20, 0, 70], [20, 10, 70, 0, 0], [70, 20, 10, 0, 0]]
    assert by_state(None)[:3, 0].tolist() == first
    rows = np.asarray(jax.vmap(by_state)(jax.random.split(js.key(0), 4000)))[:, :, 0]
    assert (np.sort(rows) == [0, 0, 10, 20, 70]).all()
    expected = [first[0], [7.5, 7.5, 70, 7.5, 7.5], [20] * 5]
    np.testing.assert_allclose(rows.mean(0)[:3], expected, atol=1.5)


@pytest.mark.parametrize("sparse", [False, True])
def test_over_learned_clusters_a_pair_takes_only_the_ranks_that_it_has_seen(sparse):
    table = np.zeros((5, 1, 5), int)
    table[0, 0, [4, 2, 0]], table[1, 0, 2], table[2, 0, [1, 3]] = [40, 15, 5], 40, 10
    table[3, 0, 0] = 5  # in a lower band than the others
    own = Estimate.of(counts_of(table, np.zeros((5, 1)), 3 if sparse else None), 1)

    @jax.jit
    def by_state(key):
        pooled = LearnedPooling(None, as_published=False)(own, 0.05, key)
        return pooled.rows.dense(5)[:, 0], pooled.visits[:, 0]

    rows, visits = jax.vmap(by_state)(jax.random.split(js.key(0), 400))
    np.testing.assert_array_equal(visits, np.tile([120, 90, 115, 5, 0], (400, 1)))
    certain = [[5, 0, 25, 0, 90], [0, 0, 90, 0, 0], [5, 0, 0, 0, 0], [0] * 5]
    assert (np.delete(rows, 2, 1) == certain).all()
    assert (np.sort(rows[:, 2, 1::2]) == [25, 90]).all()
    assert 0.4 < np.mean(rows[:, 2, 1] == 90) < 0.6  # four standard errors


def changed(index, value):
    profiles = TRUTH.profiles.copy()
    profiles[index] = value
    return profiles


@pytest.mark.parametrize(
    ("classes", "profiles", "message"),
    [
        (TRUTH.classes[:3], TRUTH.profiles, r"must be \[S, A\] and \[S, A, K\]"),
        (TRUTH.classes, changed((1, 1, 0), 9), r"profiles\[1, 1, 0\] is 9"),
        (TRUTH.classes, changed((1, 1), 2), r"profiles\[1, 1\] names a state twice"),
        (TRUTH.classes, changed((2, 1, 2), -1), "differs in length"),
        (*js.equivalence.of(js.envs.river_swim(5))[:2], r"classes has shape \(5, 2\)"),
        (TRUTH.classes.T, None, r"classes has shape \(2, 4\), but there are \(4, 2\)"),
        (TRUTH.classes.ravel(), None, r"must be \[S, A\]"),
        (TRUTH.classes + 0.5, None, "must be whole"),
        (None, TRUTH.profiles, "profiles need classes"),
        (TRUTH, None, r"pass its \.classes"),
    ],
)
@pytest.mark.parametrize("make", [js.agents.c_ucrl2, js.agents.tight_ucrl])
def test_bad_structure_is_named(make, classes, profiles, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(RIVER, make(classes, profiles), 10, 1)
