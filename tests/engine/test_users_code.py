"""Users' own worlds, agents and numbers are read as they were meant, or refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.core import Outcome, PerStep, Spec, pytree
from tests.support import only, small_programs, sweep

KEY, UNIFORM = js.key(0), js.agents.uniform()
NAMES = """units unit_gain trap definition observe n_states crowding unjudged outside traits
    accounts fixed_rewards binary_rewards bounded_rewards describe is_markov""".split()  # noqa: SIM905


@pytree
class Coin:
    pay: float = 0.5
    spec, gain, gap_scale = Spec(2, 2, 2), 0.5, 1.0

    def init(self, key):
        return (), jnp.int32(0)

    def step(self, state, action, key):
        paid = jnp.float32(self.pay * action)
        return (), Outcome(jnp.int32(jax.random.bernoulli(key)), paid, paid, 0.5 - paid)


@pytree
class Playing(PerStep):
    action: float

    def init(self, spec, observation, key):
        return None

    def act(self, state, observation, key):
        return self.action

    def update(self, state, step):
        return None, False


def world(first=0, seen=0, reward=0.0, **options):
    def step(state, action, key):
        return state, seen, reward

    return js.envs.from_function(lambda key: (0, first), step, 2, n_states=3, **options)


def test_a_worlds_fields_may_have_any_names():
    fields = {"__annotations__": dict.fromkeys(NAMES, int), **dict.fromkeys(NAMES, 1)}
    named = pytree(type("Coin", (Coin,), fields))
    ours, plain = (js.simulate(kind(), js.agents.ucrl2(), KEY, 300) for kind in (named, Coin))
    np.testing.assert_equal(*jax.device_get([(x.reward, x.regret) for x in (ours, plain)]))
    assert js.problem(named(), [js.representations.constant()]).gain == 0.5


def test_a_world_with_units_has_its_results_in_them():
    env = pytree(type("Priced", (Coin,), {"units": Units(10, 4), "gain": 12.0}))(0.25)
    run = js.simulate(env, Playing(1), KEY, 100)
    assert (run.reward[-1], run.regret[-1], run.gap_regret[-1]) == (1100, 100, 100)


def test_worlds_and_agents_may_draw_from_poisson():
    def serve(state, action, key):
        return state, 0, jax.random.poisson(key, 2.0) * action

    @pytree
    class Keeping(Playing):
        """It draws from the key that it was given at the start."""

        def init(self, spec, observation, key):
            return key

        def act(self, state, observation, key):
            return jnp.minimum(jax.random.poisson(state, 30.0), 1)

        def update(self, state, step):
            return state, False

    env = js.envs.from_function(lambda key: (0, 0), serve, 2, n_states=1, reward_range=(0, 50))
    with small_programs():
        js.check_env(env)
        reward = only(sweep(env, Keeping(0), 2000, 1).reward)[0, -1]
    assert abs(reward - 4000) < 5 * 4000**0.5


def test_code_that_takes_the_fast_keys_keeps_them():
    assert js.simulate(Coin(), Playing(1), KEY, 10).final_state.true_threefry == (False, False)


@pytest.mark.parametrize(
    ("env", "message", "named"),
    [
        (world(first=3), "gave an observation outside", "init gave the observation 3"),
        (world(seen=-1), "gave an observation outside", "step gave the observation -1"),
        (
            world(reward=12.5, reward_range=(-3, 7)),
            "paid a reward outside",
            "step gave the reward 12.5; it must be from -3 to 7",
        ),
        (
            pytree(type("Wide", (Coin,), {"gap_scale": 0.125}))(),
            "a gap larger than its gap_scale",
            "step gave the gap 0.5",
        ),
    ],
)
def test_what_a_world_gives_out_of_range_is_named(env, message, named):
    with pytest.raises(ValueError, match=message):
        js.simulate(env, UNIFORM, KEY, 10)
    with pytest.raises(ValueError, match=named):
        js.check_env(env)


@pytest.mark.parametrize("action", [2.0, -1.0, 0.9, np.nan])
def test_an_action_that_the_world_lacks_is_refused(action):
    for run in (js.simulate, js.trajectory, lambda *arguments: list(js.replay(*arguments))):
        with pytest.raises(ValueError, match="the agent chose an action"):
            run(js.envs.river_swim(), Playing(action), KEY, 10)


def test_the_ends_of_a_range_are_in_it():
    def step(state, action, key):
        return 1 - state, 0, jnp.where(state, 98.6, 99.9)

    env = js.envs.from_function(lambda key: (0, 0), step, 1, reward_range=(98.6, 99.9))
    assert js.simulate(env, UNIFORM, KEY, 10).reward[-1] == pytest.approx(992.5)
    table = js.envs.tabular([[[1], [1]]], np.float32([[98.6, 99.9]]), reward_range=(98.6, 99.9))
    np.testing.assert_allclose(table.unit_rewards, [[0, 1]])


MASKED = np.ma.array([-5.0, 0.0], mask=[0, 1])


@pytest.mark.parametrize(
    "changes",
    [
        {"available": MASKED[None]},
        {"available": [MASKED]},
        {"available": [list(MASKED)]},
        {"start": np.ma.array(0, mask=True)},
        {"reward_range": MASKED},
    ],
)
def test_masked_entries_are_refused(changes):
    with pytest.raises(ValueError, match="has masked entries"):
        js.envs.tabular(**{"P": [[[1], [1]]], "R": [[-5, 0]]} | changes)


@pytest.mark.parametrize(("n", "entry"), [(30, 0.033), (60, 0.017), (300, 0.0033)])
def test_wide_rows_may_be_rounded(n, entry):
    env = js.envs.tabular(np.full((n, 1, n), entry, np.float32), np.arange(n) == 0)
    assert env.gain == pytest.approx(1 / n)


@pytest.mark.parametrize(("n", "entry"), [(4, 0.2475), (30, 0.032), (30, 0.0331)])
def test_rows_that_no_rounding_explains_are_refused(n, entry):
    with pytest.raises(ValueError, match="it must sum to 1"):
        js.envs.tabular(np.full((n, 1, n), entry), np.zeros(n))


def test_classes_are_not_made_of_masked_entries():
    rows, rewards = np.ma.array(np.ones((1, 2, 1)), mask=[[[0], [1]]]), np.zeros((1, 2))
    with pytest.raises(ValueError, match="rows has masked entries"):
        js.equivalence.partition(rows, rewards)
    with pytest.raises(ValueError, match="transitions has masked entries"):
        js.equivalence.cluster(rows, rewards, 1, 0.05)
