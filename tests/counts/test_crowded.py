import dataclasses

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.confidence import Estimate, laplace
from jaxrl_sel.counts.crowded import CrowdedRows
from jaxrl_sel.equivalence.pooling import LearnedPooling
from tests.support import assert_schedules_agree, counts_of, dense, only, sweep

RIVER = js.envs.river_swim(16)
P = dense(RIVER)
P[3, 1] = 1 / 16
ENV = js.envs.tabular(P, RIVER.rewards)


@pytest.mark.slow
def test_keeping_a_restart_apart_changes_no_run():
    assert (ENV.crowding.states.tolist(), ENV.crowding.others) == ([3], 3)
    ours, plain = (
        only(sweep(env, js.agents.tight_ucrl(), 20_000, 20, coverage=True).agents).curves
        for env in (ENV, dataclasses.replace(ENV, crowding=None))
    )
    assert (ours["reward"] == plain["reward"]).all(1).sum() >= 19
    assert ours["covered"].all()
    np.testing.assert_array_equal(ours["overflowed"], 0)


@pytest.mark.slow
@pytest.mark.parametrize("make", [js.agents.optimistic_sampling, js.agents.imed_rl])
def test_nor_does_it_change_those_of_other_learners(make):
    ours, plain = (
        only(sweep(env, make(), 2000, 20).reward)
        for env in (ENV, dataclasses.replace(ENV, crowding=None))
    )
    assert (ours == plain).all(1).sum() >= 19


def test_pooling_the_likeliest_states_finds_the_same_clusters_and_is_no_less_hopeful():
    rng = np.random.default_rng(0)
    table = rng.multinomial(rng.integers(3000, 6000, (16, 2)), P)
    counts, sparse = (counts_of(table, 0 * P[..., 0], k) for k in (None, 3))
    crowded = CrowdedRows.empty(np.array([3]), 16, 2)
    split = dataclasses.replace(
        sparse,
        transitions=sparse.transitions * (np.arange(16) != 3)[:, None, None],
        crowded=dataclasses.replace(crowded, table=np.vstack([table[3], np.zeros(16, int)])),
        totals=counts.visits,
    )
    whole, cut = Estimate.of(counts, 1), Estimate.of(split, 1)
    np.testing.assert_array_equal(cut.transitions, -np.sort(-table)[..., :3])
    np.testing.assert_array_equal(table[3, 1, cut.successors[3, 1]], cut.transitions[3, 1])

    @jax.jit
    def pooled(own, bias):
        estimate = LearnedPooling(None, False)(own, 0.05, None)
        return estimate.classes, laplace(estimate, 0.05).transitions(bias)

    bias = rng.normal(size=16)
    (classes, ours), (same, exact) = pooled(cut, bias), pooled(whole, bias)
    np.testing.assert_array_equal(classes, same)
    assert (classes == classes[3, 1]).sum() == 1 < (classes == classes[3, 0]).sum()
    np.testing.assert_array_equal(np.argwhere(abs(ours - exact) > 1e-5), [[3, 1]])
    assert ours[3, 1] > exact[3, 1]


@pytest.mark.slow
@pytest.mark.parametrize("told", [1, 2], ids=["classes", "profiles too"])
def test_classes_still_help_and_their_sets_still_hold(told):
    agent = js.agents.tight_ucrl(*js.equivalence.of(ENV)[:told])
    curves = only(sweep(ENV, agent, 20_000, 20, coverage=True).agents).curves
    alone = only(sweep(ENV, js.agents.tight_ucrl(), 20_000, 20, coverage=True).regret)
    assert curves["covered"].all()
    assert curves["regret"][:, -1].mean() < 0.8 * alone[:, -1].mean()


@pytest.mark.slow
def test_both_schedules_keep_it_apart():
    assert_schedules_agree(ENV, js.agents.ucrl2(), 3000)
