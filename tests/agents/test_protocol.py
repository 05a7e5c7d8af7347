"""One suite for every agent."""

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import Transition
from jaxrl_sel.engine.adapter import as_agent
from tests.support import assert_schedules_agree, only, sweep

RIVER = js.envs.river_swim(4, noise="bernoulli")
ENV = js.problems.markov_order(2, 2)
MODELS = ENV.models
CASES = {
    "uniform": (RIVER, js.agents.uniform()),
    "optimal": (RIVER, js.agents.optimal(RIVER)),
    "ucrl2": (RIVER, js.agents.ucrl2()),
    "c_ucrl2": (RIVER, js.agents.c_ucrl2(*js.equivalence.of(RIVER)[:2])),
    "c_ucrl2 that learns": (RIVER, js.agents.c_ucrl2()),
    "the printed test": (RIVER, js.agents.c_ucrl2(stopping="replan", as_published=True)),
    "tight_ucrl": (
        RIVER,
        js.agents.tight_ucrl(js.equivalence.of(RIVER).classes, None, 0.1, "replan"),
    ),
    "psrl": (RIVER, js.agents.psrl()),
    "kl_ucrl": (RIVER, js.agents.kl_ucrl()),
    "ucrl2b": (RIVER, js.agents.ucrl2b()),
    "ucrl3": (RIVER, js.agents.ucrl3()),
    "imed_rl": (RIVER, js.agents.imed_rl()),
    "q_learning": (RIVER, js.agents.q_learning()),
    "actor_critic": (RIVER, js.agents.actor_critic("adam", 0.01)),
    "select": (ENV, js.agents.select(MODELS)),
    "on": (ENV, js.agents.on(MODELS[2], js.agents.ucrl2())),
    "blb": (ENV, js.agents.blb(MODELS)),
    "blb as published": (ENV, js.agents.blb(MODELS, as_published=True)),
}
every_agent = pytest.mark.parametrize(("env", "agent"), CASES.values(), ids=CASES)


@pytest.mark.parametrize("kind", ["uniform", "ucrl2", "c_ucrl2", "psrl", "q_learning", "blb"])
def test_a_seed_is_one_run_in_a_sweep_and_under_jit_and_vmap(kind):
    env, agent = CASES[kind]
    swept = only(sweep(env, agent, 2000, [5, 17]).agents).curves
    keys = jax.vmap(jax.random.key)(np.array([5, 17]))
    runs = jax.jit(jax.vmap(lambda a, key: js.simulate(env, a, key, 2000), (None, 0)))(agent, keys)
    assert runs.status.ok.all()
    np.testing.assert_array_equal(runs.episodes, swept["episodes"])
    for name in ("regret", "realised_regret", "gap_regret", "reward"):
        np.testing.assert_allclose(getattr(runs, name), swept[name], 1e-6, 1e-6)
    assert (swept["reward"][0] != swept["reward"][1]).any()


@every_agent
@pytest.mark.slow
def test_both_schedules_give_the_same_runs(env, agent):
    assert_schedules_agree(env, agent, 3000)


@every_agent
@pytest.mark.parametrize("x64", [False, True])
def test_the_state_keeps_its_shapes_and_types(env, agent, x64):
    def states(key, zero):
        learner = as_agent(agent, env)
        first = learner.init(env.spec, zero, key)
        planned = learner.plan(first, key, zero)
        step = Transition(zero, learner.act(planned, zero, key), zero.astype(np.float32), zero)
        return first, planned, learner.update(planned, step)[0]

    with jax.enable_x64(x64):
        shapes = jax.eval_shape(states, js.key(0), np.int32(0))
        if x64:
            jax.eval_shape(lambda agent, key: js.simulate(env, agent, key, 10), agent, js.key(0))
            jax.eval_shape(lambda k: js.simulate(env, agent, k, 10, schedule="batched"), js.key(0))
    first, *later = (
        jax.tree.flatten(jax.tree.map(lambda x: (x.shape, x.dtype), s)) for s in shapes
    )
    assert later == [first, first]


def test_the_fixed_agents_earn_what_their_chains_predict():
    agents = {"uniform": js.agents.uniform(), "optimal": js.agents.optimal(RIVER)}
    results = sweep(RIVER, agents, 10**5, 20)
    table = RIVER.table()
    chain = sum(table.chain(np.full(4, action)).toarray() for action in range(2)) / 2
    expected = np.linalg.matrix_power(chain, 1000)[0] @ RIVER.rewards.mean(1)
    assert results.reward["uniform"][:, -1].mean() / 10**5 == pytest.approx(expected, rel=0.02)
    assert results.reward["optimal"][:, -1].mean() / 10**5 == pytest.approx(RIVER.gain, rel=0.002)
    assert not results.gap_regret["optimal"].any()
