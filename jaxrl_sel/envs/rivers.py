"""RiverSwim: a chain of states whose large reward lies upstream, against the current."""

import numpy as np

from jaxrl_sel._util.checks import fixed_fraction, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld
from jaxrl_sel.exact.table import Table, sparse_rows


def river_swim(
    n_states: int = 6,
    *,
    forward: float = 0.6,
    back: float = 0.05,
    first_forward: float | None = None,
    last_back: float | None = None,
    drift: float = 0.0,
    small_reward: float = 0.05,
    large_reward: float = 1.0,
    noise: str = "none",
) -> FiniteWorld:
    """Makes RiverSwim, the standard test of exploration.

    The swimmer starts in state 0. Action 0 floats downstream, where a small reward is easy to get.
    Action 1 swims upstream, often without success, towards a large reward in the last state.

    Args:
      n_states: the length of the river, S.
      forward: the probability that swimming moves one state up.
      back: the probability that swimming moves one state down. Otherwise the swimmer stays.
      first_forward: `forward` in state 0, if it differs.
      last_back: `back` in the last state, if it differs.
      drift: the probability that floating fails. The swimmer then stays or moves up, equally often.
      small_reward: the reward for floating in state 0.
      large_reward: the reward for swimming in the last state.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.river_swim(6)
      >>> print(env, f"{env.gain:.3f}")
      <RiverSwim-6: 6 states, 2 actions> 0.917
    """
    n_states = whole("n_states", n_states, 2, MAX_STATES)
    parameters = {
        "forward": forward,
        "back": back,
        "first_forward": forward if first_forward is None else first_forward,
        "last_back": back if last_back is None else last_back,
        "drift": drift,
        "small_reward": small_reward,
        "large_reward": large_reward,
    }
    parameters = {name: fixed_fraction(name, value) for name, value in parameters.items()}
    if forward + back > 1 + 1e-12:
        raise ValueError(f"forward and back add up to {forward + back:g}; the most is 1")

    probabilities = np.empty((n_states, 2, 3))  # down, stay, up
    probabilities[:, 0] = 1 - drift, drift / 2, drift / 2
    probabilities[:, 1] = back, max(0, 1 - back - forward), forward
    probabilities[0, 1] = 0, 1 - parameters["first_forward"], parameters["first_forward"]
    probabilities[-1, 1] = parameters["last_back"], 1 - parameters["last_back"], 0
    states = np.arange(n_states)
    successors = np.clip(states[:, None, None] + [[-1, 0, 1]] * 2, 0, n_states - 1)
    rewards = np.zeros((n_states, 2))
    rewards[0, 0], rewards[-1, 1] = small_reward, large_reward
    table = Table(sparse_rows(successors, probabilities), rewards, (states == 0).astype(float))
    return finite_world(table, f"RiverSwim-{n_states}", noise, parameters)


def ergodic_river_swim(
    n_states: int = 6,
    *,
    forward: float = 0.6,
    back: float = 0.05,
    first_forward: float | None = None,
    last_back: float | None = None,
    drift: float = 0.001,
    small_reward: float = 0.05,
    large_reward: float = 1.0,
    noise: str = "none",
) -> FiniteWorld:
    """Makes `river_swim` with a small drift, so that every policy visits every state.

    Args:
      n_states: the length of the river, S.
      forward: the probability that swimming moves one state up.
      back: the probability that swimming moves one state down. Otherwise the swimmer stays.
      first_forward: `forward` in state 0, if it differs.
      last_back: `back` in the last state, if it differs.
      drift: the probability that floating fails. The swimmer then stays or moves up, equally often.
      small_reward: the reward for floating in state 0.
      large_reward: the reward for swimming in the last state.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> js.envs.ergodic_river_swim(6).describe()["drift"]
      0.001
    """
    return river_swim(**locals())
