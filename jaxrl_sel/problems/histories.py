"""Problems whose Markov state needs a memory of past observations or actions."""

import numpy as np

from jaxrl_sel._util.checks import whole
from jaxrl_sel.problems.hidden import hidden_world, known_problem
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.representations import action, automaton, constant, identity, orders, product, window


def markov_order(order: int = 3, max_order: int = 7) -> Problem:
    """Makes a stream of bits of unknown Markov order, with g* = 0.74.

    The observation is the latest bit. With probability 0.8 the next bit is the action XOR the
    oldest of the last `order` bits. The reward is Bernoulli, with mean 0.9 if the last two bits
    differ and 0.1 if not. The history starts as zeros.

    Args:
      order: the length of the shortest window that is Markov.
      max_order: the candidates are the windows of 0 to `max_order` bits.

    Returns:
      The problem, with its world, its candidates and its gain.

    Example:
      >>> js.problems.markov_order(order=2, max_order=3)
      Markov order 2, with g* 0.74
        0 <last 0 observations: 1 state>, not Markov
        1 <last 1 observation: 2 states>, not Markov
        2 <last 2 observations: 4 states>, Markov
        3 <last 3 observations: 8 states>, Markov
    """
    order = whole("order", order, 2, 16)
    max_order = whole("max_order", max_order, order, 16)
    history = np.arange(2**order)  # the newest bit is the lowest
    likely = (history[:, None] >> (order - 1)) ^ np.arange(2)
    successors = (2 * history[:, None, None] + np.dstack([likely, 1 - likely])) % 2**order
    rewards = np.where((history ^ history >> 1) & 1, 0.9, 0.1)[:, None]
    env = hidden_world(f"Markov order {order}", successors, [0.8, 0.2], rewards, 0, history & 1)
    return known_problem(env, [(m, k >= order) for k, m in enumerate(orders(max_order, 2))])


def lock(length: int = 4, max_order: int = 5) -> Problem:
    """Makes a combination lock with no observations, with g* = 0.9.

    Rewards are Bernoulli. Action 2 has mean 0.5. Actions 0 and 1 have mean 0.9 if the last `length`
    actions, this one included, are one 1 and otherwise 0s, and 0.1 if not. The history starts as
    2s. A model that is not Markov can predict 0.5 and then earn it, so comparing its rewards with
    its prediction does not expose it.

    Args:
      length: the length of the combination. A window of one action fewer is Markov.
      max_order: the candidates are the windows of 0 to `max_order` actions.

    Returns:
      The problem, with its world, its candidates and its gain.

    Example:
      >>> js.problems.lock(length=4, max_order=4).markov
      (False, False, False, True, True)
    """
    length = whole("length", length, 2, 10)
    max_order = whole("max_order", max_order, length - 1, 12)
    size = 3 ** (length - 1)
    history = 3 * np.arange(size)[:, None] + np.arange(3)  # with the action as its last digit
    rewards = np.where(np.isin(history, 3 ** np.arange(length)), 0.9, [0.1, 0.1, 0.5])
    env = hidden_world(
        f"lock {length}", history[..., None] % size, 1, rewards, size - 1, [0] * size
    )
    models = orders(max_order, action(3, first=2))
    return known_problem(env, [(model, k >= length - 1) for k, model in enumerate(models)])


def load_unload(n_positions: int = 5) -> Problem:
    """Makes a cart that shows its position but not its load, with g* = 0.4 / (`n_positions` - 1).

    Action 0 moves left and action 1 right, each with probability 0.8. The cart is loaded at the
    first position and unloaded at the last. Moving right with a load from the last position but one
    earns a Bernoulli reward with mean 0.8.

    The six candidates are a constant; the position; the last two positions; the position and the
    end that was visited last, which is Markov; and that with the last 2 or 4 actions.

    Args:
      n_positions: the length of the track, at least 4.

    Returns:
      The problem, with its world, its candidates and its gain.

    Example:
      >>> problem = js.problems.load_unload(5)
      >>> problem.models[3], problem.markov[3]
      (<position and last end: 10 states>, True)
    """
    n = whole("n_positions", n_positions, 4, 1000)
    positions = np.arange(n)
    last_end = np.array([positions == n - 1, positions > 0], int)  # by flag and by position
    position, empty = np.divmod(np.arange(2 * n), 2)
    reached = np.clip(position[:, None, None] + [[-1, 0], [1, 0]], 0, n - 1)
    successors = 2 * reached + last_end[empty[:, None, None], reached]
    rewards = 0.8 * np.outer((position == n - 2) & (empty == 0), [0, 1])
    env = hidden_world(f"load and unload {n}", successors, [0.8, 0.2], rewards, 0, position)
    observed = identity(n, "position")
    state = product(observed, automaton(last_end, name="last end"))
    wrong = [constant(), observed, window(2, n, "last 2 positions")]
    longer = [
        product(state, window(k, action(2)), name=f"position, last end and {k} actions")
        for k in (2, 4)
    ]
    return known_problem(env, [(m, False) for m in wrong] + [(m, True) for m in (state, *longer)])
