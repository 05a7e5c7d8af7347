"""RiverSwim: a chain of states whose large reward lies upstream, against the current."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy import sparse

from jaxrl_sel._util.checks import fixed_fraction, one_of, whole
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld
from jaxrl_sel.exact.table import Table, sparse_rows

_MAX_JUMP_STATES = 1000  # every pair can lead to every state

# The published rivers, as the arguments in which they differ from the default `river_swim`.
_OSBAND = {"forward": 0.35, "first_forward": 0.6, "last_back": 0.4, "small_reward": 0.005}
_BOUREL = {"forward": 0.4, "small_reward": 0.005}
_BOONE = {"forward": 0.35, "first_forward": 0.4, "large_reward": 0.95, "noise": "bernoulli"}
_PUBLISHED: dict[str, dict[str, Any]] = {
    "osband": _OSBAND,
    "ucrl3": _BOUREL,
    "ucrl3_drawn": {**_OSBAND, "small_reward": 0.05},
    "statisticalrl_25": {**_BOUREL, "n_states": 25, "large_reward": 0.99},
    "c_ucrl": {**_BOUREL, "n_states": 25},
    "c_ucrl_ergodic": {**_BOUREL, "n_states": 25, "drift_up": 0.1},
    "boone": {**_BOONE, "n_states": 5},
    "lyu": {"forward": 0.4, "last_back": 0.4},
}


def river_swim(
    n_states: int = 6,
    *,
    forward: float = 0.6,
    back: float = 0.05,
    first_forward: float | None = None,
    last_back: float | None = None,
    drift: float = 0.0,
    drift_up: float = 0.0,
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
      drift_up: a further probability that floating moves one state up. It does not apply in the
        last state.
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
    if drift_up := fixed_fraction("drift_up", drift_up):
        parameters["drift_up"] = drift_up
    totals = {"forward and back": forward + back, "drift and drift_up": drift + drift_up}
    for names, total in totals.items():
        if total > 1 + 1e-12:
            raise ValueError(f"{names} add up to {total:g}; the most is 1")

    probabilities = np.empty((n_states, 2, 3))  # down, stay, up
    probabilities[:, 0] = 1 - drift, drift / 2, drift / 2
    probabilities[:-1, 0] += -min(drift_up, probabilities[0, 0, 0]), 0, drift_up
    probabilities[:, 1] = back, max(0, 1 - back - forward), forward
    probabilities[0, 1] = 0, 1 - parameters["first_forward"], parameters["first_forward"]
    probabilities[-1, 1] = parameters["last_back"], 1 - parameters["last_back"], 0
    table = _river(probabilities, small_reward, large_reward)
    return finite_world(table, f"RiverSwim-{n_states}", noise, parameters)


def _river(
    probabilities: Float[np.ndarray, "S 2 3"], small_reward: float, large_reward: float
) -> Table:
    """The river in which each pair moves down, stays and moves up with these `probabilities`."""
    states = np.arange(len(probabilities))
    successors = np.clip(states[:, None, None] + [[-1, 0, 1]] * 2, 0, states[-1])
    rewards = np.zeros((len(states), 2))
    rewards[0, 0], rewards[-1, 1] = small_reward, large_reward
    return Table(sparse_rows(successors, probabilities), rewards, (states == 0).astype(float))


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


def published_river(
    variant: str, n_states: int | None = None, *, noise: str | None = None
) -> FiniteWorld:
    """Makes the RiverSwim of a paper, since papers differ in its probabilities and rewards.

    The variants, with their usual numbers of states, are:

    - "osband" (6): the river of Osband, Russo and Van Roy (2013), as coded in RonanFR/UCRL.
    - "ucrl3" (6) and "c_ucrl" (25): the river in HippolyteBourel/UCRL_implementation, the code of
      both algorithms.
    - "c_ucrl_ergodic" (25): that code's ergodic river, in which floating may move up.
    - "ucrl3_drawn" (6): Figure 2 of Bourel, Maillard and Talebi (2020), which is not their code's.
    - "statisticalrl_25" (25): "ucrl3" with a large reward of 0.99, from StatisticalRL/environments.
    - "boone" (5): section 7.D.1 of Boone's thesis (2024), with Bernoulli rewards.
    - "lyu" (6): the river in YunlianLyu/ModelFreeRLEquivalence.

    Args:
      variant: one of the names above.
      n_states: the length of the river, S, if it is not the usual one.
      noise: "none" or "bernoulli", if it is not that of the source.

    Returns:
      The solved world, whose `describe()` gives its arguments of `river_swim`.

    Example:
      >>> env = js.envs.published_river("c_ucrl_ergodic", 50)
      >>> print(env, f"{env.gain:.3f}")
      <RiverSwim-50 (c_ucrl_ergodic): 50 states, 2 actions> 0.875
    """
    options = _PUBLISHED[one_of("variant", variant, _PUBLISHED)]
    given: dict[str, Any] = {"n_states": n_states, "noise": noise}
    world = river_swim(**options | {key: x for key, x in given.items() if x is not None})
    return dataclasses.replace(world, name=f"{world.name} ({variant})")


def jump_river_swim(n_states: int = 6, *, jump: float = 0.01, noise: str = "none") -> FiniteWorld:
    """Makes JumpRiverSwim, an ergodic river in which any step may jump to a random state.

    Action 0 floats one state down, and earns 0.2 in state 0. Action 1 swims: it moves up with
    probability 0.3 and down with 0.1. In the last state it earns 1, and moves down with
    probability 0.7. The probability of a jump is taken from that of the intended move.

    The source is bahh723/model-free-rl-algos, the code of Wei et al. (2020), whose rewards are
    these minus 1.

    Args:
      n_states: the length of the river, S, at most 1,000.
      jump: the probability of a jump, at most 0.3. It lands on each state equally often.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.jump_river_swim()
      >>> print(env, f"{env.gain:.4f}")
      <JumpRiverSwim-6: 6 states, 2 actions> 0.2096
    """
    n_states = whole("n_states", n_states, 2, _MAX_JUMP_STATES)
    if (jump := fixed_fraction("jump", jump)) > 0.3:
        raise ValueError(f"jump is {jump:g}; the most is 0.3, the probability of swimming up")
    probabilities = np.tile([[1 - jump, 0, 0], [0.1, 0.6, 0.3 - jump]], (n_states, 1, 1))
    probabilities[-1, 1] = 0.7, 0.3 - jump, 0
    table = _river(probabilities, 0.2, 1)
    rows = sparse.csr_array(table.transitions.toarray() + jump / n_states)
    name = f"JumpRiverSwim-{n_states}"
    return finite_world(table._replace(transitions=rows), name, noise, {"jump": jump})
