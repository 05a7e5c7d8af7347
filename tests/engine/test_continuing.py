import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core.internal.origin import origin_of
from tests.agents.test_episodes import DoublingOrSeven, InTurn
from tests.support import small_programs

RIVER, UCRL2, KEY = js.envs.river_swim(6), js.agents.ucrl2(), js.key(3)


def assert_same(ours, theirs):
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), ours, theirs)


def test_a_run_that_is_carried_on_twice_is_the_longer_run():
    run = js.simulate(RIVER, UCRL2, KEY, 777)  # which ends between two checkpoints
    for horizon in (1000, 20_000):
        run = js.simulate(js.envs.river_swim(6), js.agents.ucrl2(), KEY, horizon, resume=run)
        assert_same(run, js.simulate(RIVER, UCRL2, KEY, horizon))


def test_only_the_further_steps_are_taken():
    run = js.simulate(RIVER, UCRL2, KEY, 1000)
    marked = jax.tree.map(lambda x: x, run)
    marked.final_state.totals["reward"] += marked.final_state.totals["reward"]
    longer = [js.simulate(RIVER, UCRL2, KEY, 2000, resume=x).reward[-1] for x in (run, marked)]
    assert longer[1] - longer[0] == pytest.approx(float(run.reward[-1]), rel=1e-4)


def test_a_batch_of_runs_is_carried_on_under_vmap_on_the_batched_schedule():
    def runs(horizon, earlier=None):
        def one(key, run):
            agent = js.agents.q_learning()
            return js.simulate(RIVER, agent, key, horizon, schedule="batched", resume=run)

        return jax.vmap(one)(jax.random.split(KEY, 3), earlier)

    with small_programs():
        assert_same(runs(900, first := runs(333)), runs(900))
    with pytest.raises(ValueError, match="resume is a batch of runs"):
        js.simulate(RIVER, UCRL2, KEY, 900, resume=first)


@pytest.mark.slow
def test_a_selectors_tables_that_must_grow_after_the_first_horizon_do_so():
    def step(t, action, key):  # it has one state for longer than any pilot run, and then 30
        return t + 1, jnp.where(t < 40_000, 0, t % 30), jnp.float32(action)

    env = js.envs.from_function(lambda key: (0, 0), step, 2)
    agent = InTurn([js.representations.identity(100)] * 2, DoublingOrSeven())
    run, growths = js.simulate(env, agent, KEY, 1000), []
    for horizon in (41_000, 42_000):
        growths.append(origin_of(run).growth.states)
        run = js.simulate(env, agent, KEY, horizon, resume=run)
        assert_same(run, js.simulate(env, agent, KEY, horizon))
    assert growths == [1, 2]
    assert run.status.ok


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": js.envs.river_swim(6, large_reward=0.9)}, "another world"),
        ({"agent": js.agents.ucrl2(0.1)}, "another agent"),
        ({"agent": js.agents.ucrl2(radii="jaksch")}, "another agent"),
        ({"key": js.key(4)}, "another key"),
        ({"coverage": True}, "other values of coverage"),
        ({"horizon": 1000}, "has taken 1,000 steps already"),
        ({"checkpoints": 3}, "no checkpoint at 667"),
    ],
)
def test_another_experiment_is_refused(changes, message):
    given = {"env": RIVER, "agent": UCRL2, "key": KEY, "horizon": 2000}
    with pytest.raises(ValueError, match=message):
        js.simulate(**given | changes, resume=js.simulate(RIVER, UCRL2, KEY, 1000))


def test_code_counts_by_its_content_and_a_copy_keeps_only_arrays():
    table, agent = {"shift": 1}, js.agents.uniform()
    run = js.simulate(RIVER, agent, KEY, 10, record=lambda state: table["shift"])
    table["shift"] = 2
    with pytest.raises(ValueError, match="has changed since"):
        js.simulate(RIVER, agent, KEY, 20, record=lambda state: table["shift"], resume=run)
    with pytest.raises(ValueError, match="does not have the tables of this world and agent"):
        js.simulate(RIVER, agent, KEY, 20, resume=copy.deepcopy(run))
    with pytest.raises(TypeError, match="must be a Run"):
        js.simulate(RIVER, agent, KEY, 20, resume="folder")
