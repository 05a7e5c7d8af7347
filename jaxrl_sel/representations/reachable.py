"""Which states of a representation can occur in a finite world."""

from typing import NamedTuple

import numpy as np

from jaxrl_sel.core.protocols import Representation, Transition
from jaxrl_sel.core.trees import Array
from jaxrl_sel.envs.finite import MAX_ENTRIES, FiniteWorld


class Reachable(NamedTuple):
    """What a representation can do in a world.

    Attributes:
      mask: [size] whether each of its states can occur.
      branching: the most next states of any of its pairs.
    """

    mask: np.ndarray
    branching: int


def reachable(world: FiniteWorld, model: Representation) -> Reachable:
    """Search the product of the world's states and the model's memories, on the host."""
    n_states, n_actions, width = world.successors.shape
    shown = np.arange(n_states) if world.observations is None else world.observations
    states = np.flatnonzero(world.start)
    nodes = np.asarray(model.init(shown[states]), np.int64) * n_states + states
    seen: set[int] = set()
    mask, moves = np.zeros(model.size, bool), []
    while frontier := set(nodes.tolist()) - seen:
        seen |= frontier
        if len(seen) * n_actions * width > MAX_ENTRIES:
            raise ValueError(f"{model.name!r} reaches too many states here: over {len(seen):,}")
        memories, states = np.divmod(np.fromiter(frontier, np.int64), n_states)
        node, action, reward, following = _steps_from(world, states)
        step = Transition(shown[states[node]], action, reward, shown[following])
        updated = np.asarray(model.update(memories[node], step), np.int64)
        before, after = _index(model, memories), _index(model, updated)
        mask[before] = True
        moves.append(np.unique((before[node] * n_actions + action) * model.size + after))
        nodes = updated * n_states + following
    _, widths = np.unique(np.unique(np.concatenate(moves)) // model.size, return_counts=True)
    return Reachable(mask, int(widths.max()))


def _steps_from(world: FiniteWorld, states: np.ndarray) -> tuple[Array, ...]:
    """Every possible step: its place in `states`, its action, its reward and its next state."""
    successors, means = world.successors[states], world.rewards[states][..., None]
    rewards, possible = means, np.ones_like(means, bool)
    if world.noise == "bernoulli":
        rewards = np.zeros_like(means) + np.arange(2)
        possible = np.concatenate([means < 1, means > 0], -1)
    node, action, paid, slot = np.nonzero(possible[..., None] & (successors >= 0)[:, :, None])
    return node, action, rewards[node, action, paid], successors[node, action, slot]


def _index(model: Representation, memories: np.ndarray) -> np.ndarray:
    index = np.asarray(model.index(memories), np.int64)
    if len(outside := index[(index < 0) | (index >= model.size)]):
        raise ValueError(f"{model.name!r} gave state {outside[0]}, but its size is {model.size}")
    return index
