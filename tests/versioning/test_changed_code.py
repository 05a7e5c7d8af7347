"""After a change to anything that a user's code reads, the next call runs the new code."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.core import Outcome, PerStep, Plan, Spec, StepBudget, pytree
from jaxrl_sel.engine.adapter import as_agent
from tests.support import compilations, only, small_programs, sweep

PAY, ACTION = 0.25, 0
TRACES = []
UNIFORM, KEY = js.agents.uniform(), js.key(0)


@pytest.fixture(autouse=True)
def quick_to_compile():
    with small_programs():
        yield


@pytest.fixture
def change(monkeypatch):
    return lambda name, value: monkeypatch.setattr(sys.modules[__name__], name, value)


def init(key):
    return 0, 0


@jax.jit
def step(state, action, key):
    TRACES.append(state)
    return state, state, PAY


def world():
    return js.envs.from_function(init, step, 2, n_states=1)


@pytree
class Constant(PerStep):
    def init(self, spec, observation, key):
        return ()

    def act(self, state, observation, key):
        return jnp.int32(ACTION)

    def update(self, state, step):
        return state, False


@pytree
class ConstantPlanner:
    def init(self, spec):
        return ()

    def plan(self, state, counts, key, t):
        return state, Plan(jnp.full(counts.visits.shape[0], ACTION), (StepBudget(100),))


def swept(env, **options):
    return only(sweep(env, UNIFORM, 4, 2, **options).reward)[0, -1] / 4


@pytest.mark.parametrize(
    "paid",
    [
        lambda env: js.simulate(env, UNIFORM, KEY, 4).reward[-1] / 4,
        lambda env: js.trajectory(env, UNIFORM, KEY, 4).reward[0],
        lambda env: next(js.replay(env, UNIFORM, KEY, 4)).step.reward,
        swept,
        lambda env: swept(env, schedule="batched"),
    ],
)
def test_a_changed_global_is_used_and_unchanged_code_is_not_traced_again(paid, change):
    env = world()
    assert paid(env) == 0.25
    change("PAY", 0.75)
    assert paid(env) == 0.75
    change("PAY", 0.25)
    TRACES.clear()
    with compilations() as names:
        assert paid(world()) == 0.25
    assert names == TRACES == []


@pytest.mark.parametrize("schedule", ["sequential", "batched"])
def test_a_vmap_around_a_users_jit_traces_the_new_code(schedule, change):
    env, agent = js.envs.tabular(np.ones((1, 2, 1)), [[0, 1]]), ConstantPlanner()
    keys = jax.random.split(KEY, 2)
    for action in (0, 1):
        change("ACTION", action)
        run = jax.jit(lambda key: js.simulate(env, agent, key, 4, schedule=schedule).reward[-1])
        assert jax.vmap(run)(keys).tolist() == [4 * action] * 2


def test_an_agent_stepped_by_hand_follows_its_code(change):
    agent = js.by_hand(Constant(), 1, 2)
    state = agent.plan(agent.init(0, KEY))
    assert agent.act(state) == 0
    change("ACTION", 1)
    assert agent.act(state) == 1


def test_the_checks_see_a_changed_class_attribute_or_global(change):
    @pytree
    class Paying:
        spec, gain, gap_scale, pay = Spec(1, 2, 1), None, 1.0, 0.5

        def init(self, key):
            return jnp.int32(0), jnp.int32(0)

        def step(self, state, action, key):
            return state, Outcome(state, *jnp.float32([self.pay, self.pay, 0]))

    js.check_env(Paying())
    js.check_agent(Constant(), Paying())
    change("ACTION", 2)
    with pytest.raises(ValueError, match="gave the action 2"):
        js.check_agent(Constant(), Paying())
    Paying.pay = 3.0
    with pytest.raises(ValueError, match="gave the reward 3"):
        js.check_env(Paying())


def test_a_representation_is_tested_and_fitted_again():
    river, states = js.envs.river_swim(3), np.arange(3)
    model = js.representations.function(lambda seen: jnp.asarray(states)[seen], 3)
    agent = js.agents.on(model, ConstantPlanner())

    def found():
        fitted = as_agent(agent, river)
        return js.problem(river, [model]).markov, fitted.state_map.capacities

    assert found() == ((True,), (3,))
    states[2] = 1
    assert found() == ((False,), (2,))


def test_a_users_agent_does_not_recompile_the_others_of_its_sweep(change):
    env = js.envs.tabular(np.ones((1, 2, 1)), [[0, 1]])
    agents = {"uniform": UNIFORM, "mine": Constant()}
    assert sweep(env, agents, 4, 1).reward["mine"][0, -1] == 0
    change("ACTION", 1)
    with compilations() as names:
        assert sweep(env, agents, 4, 1).reward["mine"][0, -1] == 4
    assert names.count("jit(_advance)") == 1


# These come last, since they clear JAX's caches.
def test_an_array_that_record_reads_may_change_in_place():
    table, env = np.zeros(1), world()

    def record(state):
        return table

    for value in (1, 2):
        table[0] = value
        results = sweep(env, UNIFORM, 4, 1, record=record)
        assert only(results.agents).curves["record"][0, -1] == value


def test_an_array_whose_earlier_values_jax_will_not_drop_is_refused():
    table = np.zeros(2)
    held = jax.make_jaxpr(lambda: table)()
    table[0] = 1
    with pytest.raises(ValueError, match=r"of shape \(2,\) that was changed in place"):
        js.envs.from_function(init, lambda state, *_: (state, state, jnp.sum(table)), 2)
    del held
