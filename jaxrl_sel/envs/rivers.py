"""RiverSwim: a chain whose large reward lies upstream."""

from functools import partial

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
    """A river that starts in state 0. Action 0 floats down, and action 1 swims up.

    Args:
      n_states: S.
      forward: the probability that swimming moves up.
      back: the probability that swimming moves down. Otherwise it stays.
      first_forward: `forward` in state 0, if it differs.
      last_back: `back` in the last state, if it differs.
      drift: the probability that floating fails, and then stays or moves up, equally often.
      small_reward: for floating in state 0.
      large_reward: for swimming in the last state.
      noise: as in `tabular`.
    """
    n_states = whole("n_states", n_states, 2, MAX_STATES)
    given = {
        "forward": forward,
        "back": back,
        "first_forward": forward if first_forward is None else first_forward,
        "last_back": back if last_back is None else last_back,
        "drift": drift,
        "small_reward": small_reward,
        "large_reward": large_reward,
    }
    given = {name: fixed_fraction(name, value) for name, value in given.items()}
    if forward + back > 1 + 1e-12:
        raise ValueError(f"forward and back add up to {forward + back:g}; the most is 1")

    moves = np.empty((n_states, 2, 3))  # down, stay, up
    moves[:, 0] = 1 - drift, drift / 2, drift / 2
    moves[:, 1] = back, max(0, 1 - back - forward), forward
    moves[0, 1] = 0, 1 - given["first_forward"], given["first_forward"]
    moves[-1, 1] = given["last_back"], 1 - given["last_back"], 0
    states = np.arange(n_states)
    successors = np.clip(states[:, None, None] + [[-1, 0, 1]] * 2, 0, n_states - 1)
    rewards = np.zeros((n_states, 2))
    rewards[0, 0], rewards[-1, 1] = small_reward, large_reward
    table = Table(sparse_rows(successors, moves), rewards, (states == 0).astype(float))
    return finite_world(table, f"RiverSwim-{n_states}", noise, given)


ergodic_river_swim = partial(river_swim, drift=0.001)
ergodic_river_swim.__doc__ = "`river_swim` with a drift, so that every policy visits every state."
