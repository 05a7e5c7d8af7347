"""When the episodes of gymnax's tasks end."""

import jax
import numpy as np
import pytest

import jaxrl_sel as js
from jaxrl_sel.envs import control

gymnax = pytest.importorskip("gymnax")


def played(env, horizon):
    """The episode's clock and the reward after each step of playing action 0."""

    def step(state, key):
        state, outcome = env.step(state, np.int32(0), key)
        return state, (state.time, outcome.reward)

    keys = jax.random.split(jax.random.key(0), horizon)
    times, rewards = jax.device_get(jax.lax.scan(step, env.init(keys[0])[0], keys)[1])
    return times, env.units.restored(rewards)


def test_episodes_that_end_only_at_the_limit_restart():
    env = js.envs.from_gymnax("DiscountingChain-bsuite", reward_range=(0, 1.1))
    run = js.simulate(env, js.agents.uniform(), js.key(0), 20_000)
    # Each of 200 episodes earns 1, or with probability 0.2 earns 1.1: a deviation of 0.57 in all.
    assert float(run.reward[-1]) == pytest.approx(204, abs=2.5)


def test_end_reward_is_given_where_the_limit_is_the_only_end():
    env = js.envs.from_gymnax("DiscountingChain-bsuite", reward_range=(0, 2), end_reward=2)
    assert np.flatnonzero(played(env, 250)[1] == 2).tolist() == [99, 199]


@pytest.mark.parametrize(
    ("options", "longest"),
    [
        ({}, 300),
        ({"params": gymnax.make("MountainCar-v0")[1]}, 300),
        ({"time_limit": True}, 199),
        ({"params": {"max_steps_in_episode": 200}}, 199),
        ({"params": gymnax.make("MountainCar-v0")[1].replace(max_steps_in_episode=7)}, 6),
    ],
)
def test_a_limit_is_kept_if_it_is_asked_for(options, longest):
    times, rewards = played(js.envs.from_gymnax("MountainCar-v0", **options), 300)
    assert times.max() == longest and (rewards == -1).all()


def test_a_limit_that_cannot_be_kept_is_refused():
    with pytest.raises(ValueError, match="time_limit=False would remove"):
        js.envs.from_gymnax("CartPole-v1", {"max_steps_in_episode": 9}, time_limit=False)
    with pytest.raises(ValueError, match="max_steps_in_episode"):
        js.envs.from_gymnax("CartPole-v1", {"max_steps_in_episode": 0})


def test_the_tasks_are_listed_by_gymnaxs_names():
    for name in set(control._SELF_ENDING) - {"MNISTBandit-bsuite"}:  # which downloads its data
        assert gymnax.make(name)[0].name == name
