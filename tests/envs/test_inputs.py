"""Tables as users bring them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxrl_sel as js
from tests.support import dense, only, random_rows, sweep

RNG = np.random.default_rng(0)
P, R = random_rows(RNG, (4, 3), 4, 3), RNG.uniform(-5, 3, (4, 3, 4))
BY_ACTION = [table.transpose(1, 0, 2) for table in (P, R)]


@pytest.mark.parametrize(
    ("tables", "layout"),
    [
        ((P.tolist(), R.tolist()), "state_first"),
        ((jnp.float32(P), jnp.float32(R)), "state_first"),
        ([sparse.csr_matrix(x.reshape(12, 4)) for x in (P, R)], "state_first"),
        ([sparse.coo_array(x) for x in (P, R)], "state_first"),
        (BY_ACTION, "action_first"),
        ([list(map(sparse.csc_array, x)) for x in BY_ACTION], "action_first"),
    ],
)
def test_every_form_gives_the_same_world(tables, layout):
    env = js.envs.tabular(*tables, layout=layout)
    np.testing.assert_allclose(dense(env), P, atol=1e-7)
    np.testing.assert_allclose(env.rewards, (P * R).sum(2), atol=1e-6)
    assert env.units.ends == pytest.approx([R[P > 0].min(), R[P > 0].max()])


def test_rewards_by_state_and_rounded_rows():
    env = js.envs.tabular(np.full((3, 2, 3), 0.333), [0.2, 0.5, 0.8])
    assert env.gain == pytest.approx(0.5)
    assert env.units.ends == [0, 1]


def test_a_reward_by_next_state_is_that_of_the_state_entered():
    env = js.envs.tabular(P, R)
    s, a, reward, y = map(np.asarray, js.trajectory(env, js.agents.uniform(), js.key(0), 500))
    np.testing.assert_allclose(env.units.restored(reward), R[s, a, y], atol=1e-5)
    assert js.problem(env, [js.representations.identity(4)]).gain == pytest.approx(env.gain)


def test_results_are_in_the_users_units_and_agents_do_not_notice():
    river, agent = js.envs.river_swim(6), js.agents.ucrl2()
    costly = js.envs.tabular(dense(river), 8 * river.rewards - 1024, reward_range=(-1024, -1016))
    assert costly.gain == js.solve(costly).gain == pytest.approx(8 * river.gain - 1024, abs=1e-9)
    ours, plain = (sweep(env, agent, 10**4, 4) for env in (costly, river))
    for name in ("regret", "realised_regret", "gap_regret"):
        np.testing.assert_allclose(only(ours.curves(name)), 8 * only(plain.curves(name)), 1e-6)
    np.testing.assert_allclose(only(ours.reward), 8 * only(plain.reward) - 1024 * ours.times)
    assert only(ours.summary()).still_losing == only(plain.summary()).still_losing
    run = js.simulate(costly, agent, js.key(1), 10**4)
    np.testing.assert_allclose(run.reward, only(ours.reward)[1], 1e-6)
    np.testing.assert_allclose(run.regret, only(ours.regret)[1], 1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"P": BY_ACTION[0]}, 'pass layout="action_first"'),
        ({"P": np.tile([[0.9, 0.5], [0.1, 0.5]], (3, 1, 1)).transpose(1, 0, 2)}, "wrong axis"),
        ({"P": np.full((4, 3, 4), 0.2475)}, r"P\[0, 0\] sums to 0.99; it must sum to 1"),
        (
            {"P": BY_ACTION[0] - np.eye(48)[37].reshape(3, 4, 4) * 2, "layout": "action_first"},
            r"P\[2, 1, 1\] is -",
        ),
        ({"R": np.zeros((3, 4))}, "transpose it"),
        ({"R": [0, np.nan, 0, 0]}, r"R\[1\] is nan"),
        ({"R": [0, 0, 3, 0], "reward_range": (0, 2)}, r"R\[2\] is 3, outside reward_range"),
        ({"reward_range": (1, 1)}, "the lower first"),
        ({"P": np.broadcast_to(0.0, (10**5, 2, 10**5))}, "unless it is sparse"),
    ],
)
def test_a_wrong_entry_is_named_with_its_remedy(changes, message):
    with pytest.raises(ValueError, match=message):
        js.envs.tabular(**{"P": P, "R": R} | changes)


def test_a_trap_is_named_before_the_run_and_in_its_summary():
    env = js.envs.tabular([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [0, 0]])
    with pytest.warns(UserWarning, match="has a trap: from state 1"):
        assert "state 1 is a trap" in str(sweep(env, js.agents.uniform(), 100, 2))
    assert js.envs.tabular([[[0, 1]], [[0, 1]]], [0, 1]).trap == -1


def test_a_function_with_numbered_states_needs_no_representation():
    def step(state, action, key):
        next_state = jnp.where(action == 1, state + 1, 0) % 3
        return next_state, next_state, 10 * (state == 2) - 1

    def world(**options):
        return js.envs.from_function(lambda key: (0, 0), step, 2, gain=7 / 3, **options)

    results = sweep(world(n_states=3, reward_range=(-1, 9)), js.agents.ucrl2(), 10**4, 2)
    assert only(results.agents).late_reward == pytest.approx(7 / 3, abs=0.1)
    np.testing.assert_allclose(
        only(results.regret), 7 / 3 * results.times - only(results.reward), atol=0.01
    )
    for options, message in (
        ({"n_states": 2, "reward_range": (-1, 9)}, "an observation outside 0 to n_states - 1"),
        ({"n_states": 3, "reward_range": (0, 9)}, "outside its reward_range"),
    ):
        with pytest.raises(ValueError, match=message):
            js.simulate(world(**options), js.agents.uniform(), js.key(0), 100)


def test_gymnasiums_tables_restart_and_drop_what_cannot_be_reached():
    gymnasium = pytest.importorskip("gymnasium")
    lake = js.envs.from_gymnasium("FrozenLake-v1", is_slippery=False)
    assert (lake.n_states, lake.gain) == (11, pytest.approx(1 / 6))
    assert set(range(16)) - set(lake.origins) == {5, 7, 11, 12, 15}
    slippery = js.envs.from_gymnasium(gymnasium.make("FrozenLake-v1"))
    np.testing.assert_allclose(dense(slippery)[0, 0, [0, 4]], [2 / 3, 1 / 3])
    cliff = js.envs.from_gymnasium("CliffWalking-v1")
    assert (cliff.name, cliff.gain) == ("CliffWalking-v1, goal reward 100", pytest.approx(87 / 13))
    assert js.envs.from_gymnasium("CliffWalking-v1", goal_reward=0).gain == pytest.approx(-1)
    taxi = js.envs.from_gymnasium(gymnasium.envs.toy_text.TaxiEnv())
    assert (taxi.n_states, taxi.gain) == (400, pytest.approx(7.93 / 13.07))
    with pytest.raises(ValueError, match="has no tables"):
        js.envs.from_gymnasium("CartPole-v1")
    with pytest.raises(ValueError, match="cannot make 'FrozenLak-v1'"):
        js.envs.from_gymnasium("FrozenLak-v1")


def test_a_gymnax_task_earns_less_at_its_end_and_restarts():
    pytest.importorskip("gymnax")
    env = js.envs.from_gymnax("CartPole-v1")
    steps = jax.device_get(js.trajectory(env, js.agents.uniform(), js.key(0), 5000))
    assert 1 / (1 - steps.reward.mean()) == pytest.approx(
        22.2, rel=0.1
    )  # a random episode's length
    assert abs(steps.next_observation[steps.reward == 0]).max() <= 0.05
    with pytest.raises(ValueError, match="has continuous actions"):
        js.envs.from_gymnax("Pendulum-v1")
    js.check_env(js.envs.from_gymnax("Pendulum-v1", actions=[-2, 2]))
