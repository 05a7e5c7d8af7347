"""Problems whose state is hidden from the agent."""

from typing import NamedTuple

import numpy as np

from jaxrl_sel.core.checks import whole
from jaxrl_sel.core.protocols import Representation
from jaxrl_sel.envs.finite import FiniteWorld, finite_world
from jaxrl_sel.exact.table import Table, sparse_rows
from jaxrl_sel.representations.machines import window


class Problem(NamedTuple):
    """A world, and some guesses at its state.

    Attributes:
      env: the world.
      models: J candidate representations.
      markov: J flags, for which of them are Markov.
    """

    env: FiniteWorld
    models: tuple[Representation, ...]
    markov: tuple[bool, ...]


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
    rewards = np.where((history ^ history >> 1) & 1, 0.9, 0.1)[:, None].repeat(2, 1)
    table = Table(sparse_rows(successors, np.array([0.8, 0.2])), rewards, (history == 0) * 1.0)
    env = finite_world(
        table, f"Markov order {order}", "bernoulli", observations=(history & 1).astype(np.int32)
    )
    lengths = range(max_order + 1)
    return Problem(env, tuple(window(k, 2) for k in lengths), tuple(k >= order for k in lengths))
