"""Worlds from gymnax's environments."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import flag, numbers, one_of, optional, whole
from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.envs.functions import FunctionWorld, from_function

# The range of each task's rewards, and what to pay at its end if every step would pay the same.
_CLASSIC = {
    "CartPole-v1": ((0, 1), 0.0),
    "MountainCar-v0": ((-1, 0), 0.0),
    "Acrobot-v1": ((-1, 0), None),
    "Pendulum-v1": ((-16.3, 0), None),
}
# The tasks whose episodes end without a time limit. In others the limit may be the only end.
_SELF_ENDING = (
    *("CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"),
    *("Asterix-MinAtar", "Breakout-MinAtar", "Seaquest-MinAtar", "SpaceInvaders-MinAtar"),
    *("Catch-bsuite", "DeepSea-bsuite", "MemoryChain-bsuite", "UmbrellaChain-bsuite"),
    *("MNISTBandit-bsuite", "SimpleBandit-bsuite"),
    *("FourRooms-misc", "FrozenLake-misc", "Pong-misc", "Snake-misc"),
)
_LIMIT, _NO_LIMIT = "max_steps_in_episode", 2**31 - 1


def from_gymnax(
    id: Any,
    params: Any = None,
    *,
    actions: Any = None,
    reward_range: Any = None,
    end_reward: float | None = None,
    time_limit: bool | None = None,
) -> FunctionWorld:
    """A gymnax environment, which restarts whenever an episode ends. It needs representations.

    Args:
      id: a name such as "CartPole-v1", or an environment.
      params: its parameters, or a dict of those to change. By default its own.
      actions: a list of the actions to offer, if its own are continuous.
      reward_range: its lowest and highest reward. That of the classic control tasks is known.
      end_reward: paid in place of the reward of a step that ends an episode. By default it is 0 in
        CartPole and MountainCar, where every policy would otherwise earn the same.
      time_limit: whether to restart after `max_steps_in_episode` steps, which the observations
        may not show. By default it does, except in classic control and in those of gymnax's tasks
        that end by themselves. A limit that is set in `params` is always kept.
    """
    gymnax = optional("gymnax")
    env = (
        gymnax.make(one_of("environment", id, gymnax.registered_envs))[0]
        if isinstance(id, str)
        else id
    )
    params = _parameters(env, params, time_limit)
    usual_range, usual_end = _CLASSIC.get(env.name, (None, None))
    if reward_range is None and usual_range is None:
        raise ValueError(f"give the reward_range of {env.name}")
    end_reward = usual_end if end_reward is None else end_reward
    n_actions = getattr(env.action_space(params), "n", 0)
    if actions is None and not n_actions:
        raise ValueError(f"{env.name} has continuous actions; list some, as in actions=[-1, 0, 1]")
    offered = np.arange(n_actions) if actions is None else numbers("actions", actions)

    def init(key: jax.Array) -> tuple[Any, Array]:
        return env.reset(key, params)[::-1]

    def step(state: Any, action: Array, key: jax.Array) -> tuple[Any, Array, Array]:
        played = jnp.asarray(offered, np.int32 if n_actions else np.float32)[action]
        observation, state, reward, ended, timed_out, _ = env.step(key, state, played, params)
        if env.name not in _SELF_ENDING:
            ended = jnp.logical_or(ended, timed_out)
        return (
            state,
            observation,
            reward if end_reward is None else jnp.where(ended, end_reward, reward),
        )

    name = env.name + ("" if end_reward is None else f", paying {end_reward:g} at its end")
    ends = usual_range if reward_range is None else reward_range
    return from_function(init, step, len(offered), name, reward_range=ends)


def _parameters(env: Any, given: Any, time_limit: bool | None) -> Any:
    """The parameters of `env`, from the `params` and `time_limit` of `from_gymnax`."""
    if given is None or isinstance(given, dict):
        params, is_set = env.default_params.replace(**given or {}), _LIMIT in (given or {})
    else:
        params, is_set = given, getattr(given, _LIMIT) != getattr(env.default_params, _LIMIT)
    if time_limit is None:
        time_limit = bool(is_set) or env.name not in (*_CLASSIC, *_SELF_ENDING)
    if is_set:
        whole(_LIMIT, np.asarray(getattr(params, _LIMIT)).item(), 1, _NO_LIMIT)
    if flag("time_limit", time_limit):
        return params
    if is_set:
        raise ValueError(f"params sets {_LIMIT}, which time_limit=False would remove; drop one")
    return params.replace(**{_LIMIT: _NO_LIMIT})
