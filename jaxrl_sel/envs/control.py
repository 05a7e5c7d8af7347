"""Worlds from gymnax's environments."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import flag, numbers, one_of, optional, whole
from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.envs.functions import FunctionWorld, from_function

# Each task's range of rewards, and the reward at its end if all rewards would otherwise be equal.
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
    actions: ArrayLike | None = None,
    reward_range: Sequence[float] | None = None,
    end_reward: float | None = None,
    time_limit: bool | None = None,
) -> FunctionWorld:
    """Makes a continuing world from a gymnax environment, which restarts when an episode ends.

    Its observations are not state numbers, so planners see it through `js.representations`. This
    needs the `gymnax` extra.

    Args:
      id: a name such as "CartPole-v1", or an environment.
      params: the environment's parameters, or a dict of the defaults to change.
      actions: a list of the actions to offer, which is needed if the actions are continuous.
      reward_range: the lowest and the highest reward. It is known for the classic control tasks.
      end_reward: replaces the reward of a step that ends an episode. By default it is 0 in
        CartPole and MountainCar, where every policy would otherwise earn the same.
      time_limit: whether to restart after `max_steps_in_episode` steps, a clock that the
        observations may not show. By default it does, except in classic control and in the tasks
        that end by themselves. A limit that is set in `params` is always kept.

    Returns:
      The world. Its g* is unknown, so results hold rewards and no regret.

    Example:
      >>> js.envs.from_gymnax("Pendulum-v1", actions=[-2, 0, 2])
      <Pendulum-v1: 3 actions>
    """
    gymnax = optional("gymnax")
    env = (
        gymnax.make(one_of("environment", id, gymnax.registered_envs))[0]
        if isinstance(id, str)
        else id
    )
    params = _parameters(env, params, time_limit)
    usual_range, usual_end = _CLASSIC.get(env.name, (None, None))
    reward_range = usual_range if reward_range is None else reward_range
    if reward_range is None:
        raise ValueError(f"give the reward_range of {env.name}")
    end_reward = usual_end if end_reward is None else end_reward
    n_actions = getattr(env.action_space(params), "n", 0)  # only a discrete space has it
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
    return from_function(init, step, len(offered), name, reward_range=reward_range)


def _parameters(env: Any, given: Any, time_limit: bool | None) -> Any:
    """The parameters of `env`, from the `params` and `time_limit` of `from_gymnax`."""
    if given is None or isinstance(given, dict):
        params, is_set = env.default_params.replace(**given or {}), _LIMIT in (given or {})
    else:
        params = given
        is_set = given.max_steps_in_episode != env.default_params.max_steps_in_episode
    if time_limit is None:
        time_limit = bool(is_set) or env.name not in (*_CLASSIC, *_SELF_ENDING)
    if is_set:
        whole(_LIMIT, np.asarray(params.max_steps_in_episode).item(), 1, _NO_LIMIT)
    if flag("time_limit", time_limit):
        return params
    if is_set:
        raise ValueError(f"params sets {_LIMIT}, which time_limit=False would remove; drop one")
    return params.replace(max_steps_in_episode=_NO_LIMIT)
