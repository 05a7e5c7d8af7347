"""The product of a finite world's states and the memories of all the models."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.internal.chains import MAX_SLOTS, Chain
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.representations.bank import by_kind
from jaxrl_sel.representations.model import Machine, Representation
from jaxrl_sel.representations.reachable import TooLargeError, explore

_MAX_NODES = 2**12  # each block of steps looks at them all


@pytree
class _SideBySide:
    """A machine whose memory is those of its `parts`. It tells no states apart."""

    parts: tuple[Machine, ...]

    def init(self, observation: Array) -> tuple[Any, ...]:
        return tuple(part.init(observation) for part in self.parts)

    def update(self, memory: tuple[Any, ...], step: Transition) -> tuple[Any, ...]:
        return tuple(part.update(x, step) for part, x in zip(self.parts, memory, strict=True))

    def index(self, memory: tuple[Any, ...]) -> Array:
        return np.zeros((), np.int32)


def product_chain(world: FiniteWorld, models: Sequence[Representation]) -> Chain | None:
    """The chain of all that `models` can remember together, with memories as `Machines` has them.

    It is None if it is large, or if a memory depends on a random reward.
    """
    if (alone := world.chain()) is None:
        return None
    together = Representation(_SideBySide(tuple(model.machine for model in models)), 1, "")
    try:
        graph = explore(world, together, min(_MAX_NODES, MAX_SLOTS // alone.thresholds[0].size))
    except TooLargeError:
        return None

    def move(node: Any, action: Any, next_state: Any) -> np.ndarray:
        return (node.astype(np.int64) * world.n_actions + action) * world.n_states + next_state

    moves = move(graph.sources, graph.actions, graph.states[graph.targets])
    moves, targets = np.unique([moves, graph.targets], axis=1)
    if (moves[1:] == moves[:-1]).any():
        return None
    next_states = np.asarray(alone.successors)[graph.states]
    nodes, actions, *_ = np.indices(next_states.shape, sparse=True)
    # A slot's unused side may name a move that never happens. Any node will do for it.
    found = moves.searchsorted(move(nodes, actions, next_states)).clip(max=len(moves) - 1)
    memories = tuple(
        jax.tree.map(lambda *leaves: np.stack(leaves, 1), *(graph.memories[j] for j in kind))
        for kind in by_kind(models)
    )
    return Chain(
        graph.states.astype(np.int32),
        memories,
        np.asarray(alone.thresholds)[graph.states],
        targets[found].astype(np.int32),
    )
