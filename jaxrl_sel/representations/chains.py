"""The product of a finite world's states and the memories of all the models, as one chain.

With it a selector's step is a few table lookups, however many models it has.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.internal.chains import MAX_SLOTS, Chain
from jaxrl_sel.core.internal.outcomes import outcomes_of
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.ops.precision import is_wide
from jaxrl_sel.representations.memories import Product
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.model_stack import by_kind
from jaxrl_sel.representations.numbering import Numbering
from jaxrl_sel.representations.reachable import Graph, TooLargeError, explore

_MAX_NODES = 2**12  # each block of steps looks at them all


@pytree
class _AllMemories(Product):
    """A product with a single state, for when only the memories of its `parts` matter."""

    def index(self, memory: tuple[Any, ...]) -> Array:
        return np.zeros((), np.int32)


def product_chain(
    world: FiniteWorld, models: Sequence[Representation], numbering: Numbering
) -> Chain | None:
    """The chain on the world's state and all the models' memories, batched as in `Machines`.

    It is None if it would be large. Under `wide()` its moves follow the world's `Outcomes`.
    Otherwise they follow its alias tables, so it is also None if a memory reads a random reward.
    """
    alias = None if is_wide() else world.chain()
    if alias is None and not is_wide():
        return None
    joint = Representation(_AllMemories(tuple(model.machine for model in models), ()), 1, "")
    most = _MAX_NODES if alias is None else min(_MAX_NODES, MAX_SLOTS // alias.thresholds[0].size)
    try:
        graph = explore(world, joint, most)
    except TooLargeError:
        return None
    if (moves := _by_alias(world, graph, alias) if alias else _by_outcome(world, graph)) is None:
        return None
    offsets = np.cumsum([0, *(model.size for model in models[:-1])])
    indices = [
        np.broadcast_to(jax.tree.map(np.asarray, model.machine).index(memory), len(graph.states))
        for model, memory in zip(models, graph.memories, strict=True)
    ]
    memories = tuple(
        jax.tree.map(lambda *leaves: np.stack(leaves, 1), *(graph.memories[j] for j in kind))
        for kind in by_kind(models)
    )
    model_states = numbering.numbers[offsets + np.stack(indices, 1).astype(np.int64)]
    return Chain(graph.states.astype(np.int32), memories, *moves, model_states)


def _by_outcome(world: FiniteWorld, graph: Graph) -> tuple[Any, Any, Any]:
    """The thresholds, successors and edges of a chain that follows the world's `Outcomes`."""
    successors = np.zeros((len(graph.states), *outcomes_of(world).rewards.shape[1:]), np.int32)
    successors[graph.sources, graph.actions, graph.outcomes] = graph.targets
    return None, successors, None


def _by_alias(world: FiniteWorld, graph: Graph, alias: Chain) -> tuple[Any, Any, Any] | None:
    """The same from the world's `alias` tables, or None if a next state has several next nodes."""

    def key_of(node: Any, action: Any, next_state: Any) -> np.ndarray:
        return (node.astype(np.int64) * world.n_actions + action) * world.n_states + next_state

    keys = key_of(graph.sources, graph.actions, graph.states[graph.targets])
    keys, targets = np.unique([keys, graph.targets], axis=1)
    if (keys[1:] == keys[:-1]).any():
        return None
    next_states = np.asarray(alias.successors)[graph.states]
    nodes, actions, *_ = np.indices(next_states.shape, sparse=True)
    # An alias slot may hold an outcome of probability 0. Any node will do for it.
    moves = key_of(nodes, actions, next_states)
    found = keys.searchsorted(moves).clip(max=len(keys) - 1)
    _, firsts, inverse = np.unique(moves, return_index=True, return_inverse=True)
    edges = firsts[inverse].reshape(moves.shape).astype(np.int32)
    return np.asarray(alias.thresholds)[graph.states], targets[found].astype(np.int32), edges
