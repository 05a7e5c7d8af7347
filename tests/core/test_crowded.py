import dataclasses

import numpy as np
import pytest

import jaxrl_sel as js
from tests.support import assert_schedules_agree, dense, only, sweep, unoptimised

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
@unoptimised()
def test_nor_does_it_change_those_of_other_learners(make):
    ours, plain = (
        only(sweep(env, make(), 2000, 20).reward)
        for env in (ENV, dataclasses.replace(ENV, crowding=None))
    )
    assert (ours == plain).all(1).sum() >= 19


@pytest.mark.slow
def test_both_schedules_keep_it_apart():
    assert_schedules_agree(ENV, js.agents.ucrl2(), 3000)
