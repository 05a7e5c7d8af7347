"""Tiny worlds in which a single state offers a choice, between two loops.

In the other states the two actions are the same.
"""

import numpy as np

from jaxrl_sel._util.checks import fixed_fraction
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.envs.inputs import start_of
from jaxrl_sel.exact.table import Table, sparse_rows


def three_state(
    delta: float = 0.005, *, noise: str = "none", show_unreachable: bool = False
) -> FiniteWorld:
    """Makes Fruit's three-state world, whose diameter is about 1/δ while its span is about 1.

    The states earn 0, 1/3 and 2/3. State 0, the start, leads to state 1 with probability δ, and
    otherwise to state 2. State 1 leads to state 0. In state 2, action 1 stays, and action 0 leads
    to state 1 with probability δ and otherwise to state 0. An optimistic agent loses much by trying
    to reach state 1, unless it knows a bound on the span.

    The source is `Toy3D_1` in RonanFR/UCRL. States 0 and 1 have one action there, and two equal
    ones here.

    Args:
      delta: the probability δ. If it is 0, state 1 cannot be reached.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.
      show_unreachable: whether agents plan for state 1 even if it cannot be reached.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.three_state(0.005)
      >>> print(f"{env.gain:.3f} {env.span:.3f} {js.diameter(env):.0f}")
      0.667 1.005 200
    """
    delta = fixed_fraction("delta", delta)
    successors = np.array([[[2, 1], [2, 1]], [[0, 0], [0, 0]], [[0, 1], [2, 2]]])
    rewards = np.arange(3)[:, None].repeat(2, 1) / 3
    table = Table(sparse_rows(successors, np.array([1 - delta, delta])), rewards, start_of(0, 3))
    return finite_world(
        table, "three-state", noise, {"delta": delta}, show_unreachable=show_unreachable
    )


def two_loops(*, noise: str = "none") -> FiniteWorld:
    """Makes two deterministic loops of five steps, of which the better one pays later.

    In state 0, action 0 earns 1 and leads through states 1 to 4. Action 1 leads through states 5 to
    8, and leaving state 8 earns 2. Both loops end in state 0, so every policy has period 5. A
    discounted learner prefers the worse loop unless γ⁴ > 1/2. The first state is uniform.

    The source is `TwoChoiceMDP` in abhisheknaik96/average-reward-methods.

    Args:
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.two_loops()
      >>> print(env, f"{env.gain:.3f}")
      <two loops: 9 states, 2 actions> 0.400
    """
    successors = np.array([1, 2, 3, 4, 0, 6, 7, 8, 0])[:, None, None].repeat(2, 1)
    successors[0, 1] = 5
    rewards = np.zeros((9, 2))
    rewards[0, 0], rewards[8] = 1, 2
    table = Table(sparse_rows(successors, np.ones(1)), rewards, np.full(9, 1 / 9))
    return finite_world(table, "two loops", noise)


def nasty(epsilon: float = 0.05, *, delta: float = 0.005, noise: str = "none") -> FiniteWorld:
    """Makes Nasty, whose two branches are the same but for a small difference in their rewards.

    State 0, the start, earns nothing. From there, action 0 leads to state 1 and action 1 to
    state 4. State 1 leads back to state 0, or round the loop 1, 2, 3, 1, equally often. States 4, 5
    and 6 move likewise. States 1 to 3 earn 0.99, and states 4 to 6 earn 0.99 - ε.

    The source is StatisticalRL/environments, and the defaults are those that it registers.

    Args:
      epsilon: the difference ε, at most 0.99.
      delta: the probability of staying in state 0, under either action.
      noise: "none" gives the mean reward, and "bernoulli" a random one, as in `tabular`.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.nasty()
      >>> print(env, f"{env.gain:.4f}")
      <Nasty: 7 states, 2 actions> 0.7912
    """
    epsilon, delta = fixed_fraction("epsilon", epsilon), fixed_fraction("delta", delta)
    if epsilon > 0.99:
        raise ValueError(f"epsilon is {epsilon:g}; the most is 0.99, where a branch earns nothing")
    ends = np.array([[0, 1], [0, 2], [3, 3], [1, 1], [0, 5], [6, 6], [4, 4]])
    successors, probabilities = ends[:, None].repeat(2, 1), np.full((7, 2, 2), 0.5)
    successors[0, 1], probabilities[0] = (0, 4), (delta, 1 - delta)
    rewards = np.repeat([0, 0.99, 0.99 - epsilon], [1, 3, 3])[:, None].repeat(2, 1)
    table = Table(sparse_rows(successors, probabilities), rewards, start_of(0, 7))
    return finite_world(table, "Nasty", noise, {"epsilon": epsilon, "delta": delta})
