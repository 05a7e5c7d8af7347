"""Finds every state that a representation can reach in a finite world, by a search on the host."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.internal.outcomes import Outcomes, outcomes_of
from jaxrl_sel.envs.finite import MAX_ENTRIES, FiniteWorld
from jaxrl_sel.representations.model import Representation, out_of_range
from jaxrl_sel.versioning.context import runs_code_of

MAX_NODES = 2**20


class TooLargeError(ValueError):
    """A search reached more nodes than it may hold."""


class Graph(NamedTuple):
    """The N reachable nodes, each a world state with a memory, and the E available steps.

    Attributes:
      states: the world's state at each node.
      indices: the model's state at each node.
      start: the probability of starting at each node.
      sources: the node that each step leaves, in increasing order.
      actions: each step's action.
      outcomes: the number of each step's outcome among its pair's `Outcomes`.
      rewards: each step's reward, in [0, 1].
      means: the mean of that reward in the user's units, given the next state too.
      probabilities: each step's probability, given its node and action.
      targets: the node that each step enters.
      memories: the model's memory at each node, as a pytree with a first axis of length N.
    """

    states: Int[np.ndarray, " N"]
    indices: Int[np.ndarray, " N"]
    start: Float[np.ndarray, " N"]
    sources: Int[np.ndarray, " E"]
    actions: Int[np.ndarray, " E"]
    outcomes: Int[np.ndarray, " E"]
    rewards: Float[np.ndarray, " E"]
    means: Float[np.ndarray, " E"]
    probabilities: Float[np.ndarray, " E"]
    targets: Int[np.ndarray, " E"]
    memories: Any

    @property
    def branching(self) -> int:
        """The largest number of next states of any of the model's pairs."""
        size = self.indices.max() + 1
        pairs = self.indices[self.sources] * (self.actions.max() + 1) + self.actions
        moves = np.unique(pairs * size + self.indices[self.targets])
        return int(np.unique(moves // size, return_counts=True)[1].max())


def first_observation(world: Any) -> Any:
    """The shape and the type of the world's observations."""
    key = jax.eval_shape(jax.random.key, 0)  # a real one would be compiled for and hashed
    return jax.eval_shape(lambda world, key: world.init(key)[1], world, key)


def is_searchable(world: object, model: Representation) -> bool:
    """Whether `explore` applies: the world is finite, and the model's memory holds no floats.

    Gaussian rewards cannot be listed, so where they are the model must not read them either.
    """
    if not isinstance(world, FiniteWorld):
        return False
    memory = jax.eval_shape(lambda m, x: m.init(x), model, first_observation(world))
    if any(leaf.dtype.kind == "f" for leaf in jax.tree.leaves(memory)):
        return False
    return world.noise != "gaussian" or not _reads_rewards(world, model)


def _reads_rewards(world: FiniteWorld, model: Representation) -> bool:
    """Whether any operation of the model's update takes the reward."""

    def update(reward: Any, seen: Any, model: Representation) -> Any:
        return model.update(
            model.init(seen), Transition(seen, np.zeros((), np.int32), reward, seen)
        )

    program = jax.make_jaxpr(update)(np.float32(0), first_observation(world), model).jaxpr
    return any(x is program.invars[0] for equation in program.eqns for x in equation.invars)


@runs_code_of("model")
def explore(world: FiniteWorld, model: Representation, max_nodes: int = MAX_NODES) -> Graph:
    """Search the product of the world's states and the model's memories, breadth first."""
    world, machine = jax.tree.map(np.asarray, (world, model.machine))
    observations = np.arange(world.n_states) if world.observations is None else world.observations
    states, outcomes = np.flatnonzero(world.start), outcomes_of(world)
    start, memory = world.start[states], machine.init(observations[states])
    numbers: dict[int, int] = {}  # each node's number, by its hash
    nodes, memories, steps, targets = [], [], [], []
    while len(states):
        memory = _batch(memory, len(states))
        first = len(numbers)
        found, new = _identify(numbers, [states, *jax.tree.leaves(memory)])
        states, memory = jax.tree.map(lambda x, new=new: x[new], (states, memory))
        targets.append(found)
        if not len(states):
            break
        if len(numbers) > min(max_nodes, MAX_ENTRIES // world.successors[0].size):
            raise TooLargeError(
                f"{model.name!r} is too large to hold: with this world's own states, "
                f"it reaches over {first:,} combinations"
            )
        indices = _batch(machine.index(memory), len(states))
        for wrong in np.flatnonzero(
            ~((indices >= 0) & (indices < model.size) & (indices % 1 == 0))
        ):
            raise out_of_range(model, indices[wrong], observations[states[wrong]])
        nodes.append((states, indices.astype(np.int64)))
        memories.append(memory)
        node, action, number, outcome = _steps_from(world, outcomes, states)
        probability, next_state, reward, mean = outcome
        steps.append((first + node, action, number, reward, mean, probability))
        step = Transition(
            observations[states[node]], action, reward.astype(np.float32), observations[next_state]
        )
        states = next_state
        memory = machine.update(jax.tree.map(lambda x, node=node: x[node], memory), step)
    states, indices = map(np.concatenate, zip(*nodes, strict=True))
    by_step: Any = map(np.concatenate, zip(*steps, strict=True))
    start, ends = np.bincount(targets[0], start, len(numbers)), np.concatenate(targets[1:])
    memory = jax.tree.map(lambda *leaves: np.concatenate(leaves), *memories)
    return Graph._make((states, indices, start, *by_step, ends, memory))


def _batch(tree: Any, length: int) -> Any:
    """`tree`, with each leaf that is one number repeated `length` times."""
    return jax.tree.map(lambda x: x if np.ndim(x) else np.full(length, x), tree)


def _identify(numbers: dict[int, int], tables: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Numbers the rows of `tables`, and adds those not seen before to `numbers`.

    It gives each row's number, and the index of the first occurrence of each new row.
    """
    rows = np.column_stack([table.reshape(len(table), -1) for table in tables]).astype(np.uint64)
    # Rows are compared by a 64-bit hash, which is far faster than sorting them.
    factors = np.random.default_rng(0).integers(2**63, size=rows.shape[1], dtype=np.uint64) * 2 + 1
    hashes, firsts, inverse = np.unique(rows @ factors, return_index=True, return_inverse=True)
    known = len(numbers)
    found = np.array([numbers.setdefault(each, len(numbers)) for each in hashes.tolist()])
    return found[inverse], firsts[found >= known]


def _steps_from(world: FiniteWorld, outcomes: Outcomes, states: np.ndarray) -> tuple[Any, ...]:
    """Each step's index in `states`, its action, the number of its outcome, and that outcome."""
    possible = outcomes.probabilities[states] > 0
    if world.available is not None:
        possible &= np.asarray(world.available)[states][..., None]
    node, action, number = possible.nonzero()
    found = Outcomes(*(table[states[node], action, number] for table in outcomes))
    return node, action.astype(np.int32), number, found
