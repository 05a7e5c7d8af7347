"""Problems whose state is in the history: of the observations, or of the actions."""

import numpy as np

from jaxrl_sel._util.checks import whole
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.problems.making import hidden_world, known_problem
from jaxrl_sel.representations import action, automaton, constant, identity, orders, product, window


def markov_order(order: int = 3, max_order: int = 7) -> Problem:
    """A stream of bits that depends on its last `order` values, with g* = 0.74.

    With probability 0.8 the next bit is the action XOR the oldest of those bits. A step pays 1 with
    probability 0.9 if the last two bits differ, and 0.1 if not. The history starts as zeros.

    Args:
      order: the shortest window that is Markov.
      max_order: the candidates are the windows of 0 to `max_order` bits.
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
    """A combination lock that shows nothing, with g* = 0.9. A wrong model keeps its promise of 0.5.

    Action 2 pays with probability 0.5. Actions 0 and 1 pay with probability 0.9 if the last
    `length` actions, this one included, are one 1 and otherwise 0s, and with 0.1 if not. The
    history starts as 2s.

    Args:
      length: of the combination. A window of one action fewer is Markov.
      max_order: the candidates are the windows of 0 to `max_order` actions.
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
    """A cart that shows its position but not its load, with g* = 0.4 / (`n_positions` - 1).

    Action 0 moves left and action 1 right, with probability 0.8. The first position loads, and the
    last unloads. A loaded move toward the last from beside it pays 1 with that same probability.

    The candidates are: constant; the position; the last two positions; the position and the end
    that was visited last, which is Markov; and that with the last 2 or 4 actions.
    """
    n = whole("n_positions", n_positions, 4, 1000)
    positions = np.arange(n)
    last_end = np.array([positions == n - 1, positions > 0], int)  # by flag and by position
    position, empty = np.divmod(np.arange(2 * n), 2)
    reached = np.clip(position[:, None, None] + [[-1, 0], [1, 0]], 0, n - 1)
    successors = 2 * reached + last_end[empty[:, None, None], reached]
    rewards = 0.8 * np.outer((position == n - 2) & (empty == 0), [0, 1])
    env = hidden_world(f"load and unload {n}", successors, [0.8, 0.2], rewards, 0, position)
    seen = identity(n, "position")
    state = product(seen, automaton(last_end, name="last end"))
    wrong = [constant(), seen, window(2, n, "last 2 positions")]
    longer = [
        product(state, window(k, action(2)), name=f"position, last end and {k} actions")
        for k in (2, 4)
    ]
    return known_problem(env, [(m, False) for m in wrong] + [(m, True) for m in (state, *longer)])
