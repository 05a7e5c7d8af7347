"""A table world and an agent's memory of it, as one finite chain."""

from typing import Any

from jaxtyping import Int, UInt32

from jaxrl_sel._util.pytrees import Array, pytree

MAX_SLOTS = 2**19  # M·A·W, so that a slot's number and 12 bits of its threshold fit in 32 bits


@pytree
class Chain:
    """M nodes, each a state of the world with a memory, and the moves between them.

    A step's 32 random bits w pick slot w mod W of its node and action, as in an alias table. On
    the leaping schedule there are no `thresholds` or `edges`, and `successors` [M, A, K] gives the
    next node after each of the world's `Outcomes`.

    Attributes:
      states: The world's state at each node.
      memories: The carried part of the agent's state at each node, or None if it has none.
      thresholds: What w is compared with in each slot.
      successors: The next node if w is below the threshold, and if it is not.
      edges: For each of those successors, the flat index of the first that is the same move. It is
        None in the chain of a world alone.
      model_states: The number of each model's state at each node, or None likewise.
    """

    states: Int[Array, " M"]
    memories: Any
    thresholds: UInt32[Array, "M A W"]
    successors: Int[Array, "M A W 2"]
    edges: Int[Array, "M A W 2"] | None = None
    model_states: Int[Array, "M J"] | None = None
