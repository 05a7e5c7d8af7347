"""A table world and an agent's memory of it, as one finite chain."""

from typing import Any

from jaxrl_sel._util.pytrees import Array, pytree

MAX_SLOTS = 2**19  # M·A·W, so that a slot's number and 12 bits of its threshold fit in one word


@pytree
class Chain:
    """M nodes, each a state of the world with a memory, and the moves between them.

    A step's random word w picks slot w mod W of its node and action, as in an alias table.

    Attributes:
      states: [M] the world's state at each node.
      memories: [M] the moving part of the agent's state there, or None if it has none.
      thresholds: [M, A, W] uint32.
      successors: [M, A, W, 2] the next node if the word is below the threshold, and if it is not.
    """

    states: Array
    memories: Any
    thresholds: Array
    successors: Array
