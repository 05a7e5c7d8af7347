"""Steps all the candidate representations together, and numbers their states for a planner."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array, is_concrete, pytree, static, tree_index
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.core.world import Spec
from jaxrl_sel.ops.indexing import at, gather
from jaxrl_sel.representations.model import Machine, Representation, symbol
from jaxrl_sel.representations.numbering import Numbering


def by_kind(models: Sequence[Representation]) -> list[list[int]]:
    """The indices of the models, in groups whose machines have one structure and shape."""
    kinds = defaultdict(list)
    for j, model in enumerate(models):
        leaves, structure = jax.tree.flatten(model.machine)
        kinds[structure, *map(np.shape, leaves)].append(j)
    return list(kinds.values())


@pytree
class Machines:
    """J machines, in batches of one kind, so that the compiled program does not grow with J.

    Attributes:
      batches: for each kind, one machine whose leaves have a first axis over its batch.
      order: each model's position in the concatenated batches.
      lengths: the length of each batch.
    """

    batches: tuple[Machine, ...]
    order: Int[Array, " J"]
    lengths: tuple[int, ...] = static()

    @classmethod
    def of(cls, models: Sequence[Representation]) -> Self:
        kinds, stack = by_kind(models), np.stack if is_concrete(models) else jnp.stack
        batches = [
            jax.tree.map(lambda *leaves: stack(leaves), *(models[j].machine for j in kind))
            for kind in kinds
        ]
        order = np.argsort(np.concatenate(kinds)).astype(np.int32)
        return cls(tuple(batches), order, tuple(map(len, kinds)))

    def _each(self, function: Callable[..., Any], *memories: Any) -> tuple[Any, ...]:
        batches = zip(self.lengths, self.batches, *memories, strict=True)
        return tuple(jax.vmap(function, axis_size=length)(*batch) for length, *batch in batches)

    def init(self, observation: Array) -> Any:
        return self._each(lambda machine: machine.init(jnp.asarray(observation)))

    def update(self, memory: Any, step: Transition) -> Any:
        return self._each(
            lambda machine, machine_memory: machine.update(machine_memory, step), memory
        )

    def index(self, memory: Any, model: Array | None = None) -> Array:
        """[J] each machine's state, or that of one `model`."""
        states = jnp.concatenate(
            self._each(lambda machine, machine_memory: machine.index(machine_memory), memory)
        )
        return gather(states, self.order) if model is None else at(states, at(self.order, model))


class Memory(NamedTuple):
    """The state of a `ModelStack` during a run.

    Attributes:
      machines: the machines' memories.
      states: the number of each model's current state.
      numbering: that of the states seen so far, or None if all were numbered before the run.
      misread: for each model, the steps at which it gave a state outside its size.
      observation: the latest one, if the states' actions are found as they are seen.
      lost_action: in that case, whether the last step took an action from some model's state.
      actionless: in that case, for each model, the steps that left its state without any.
    """

    machines: Any
    states: Int[Array, " J"]
    numbering: Numbering | None
    misread: Int[Array, " J"]
    observation: Int[Array, ""] | None = None
    lost_action: Bool[Array, ""] | None = None
    actionless: Int[Array, " J"] | None = None


@pytree
class ModelStack:
    """J representations, fitted to one world. `StateMap` describes its methods and static fields.

    Attributes:
      machines: the models' machines.
      sizes: their declared numbers of states.
      offsets: where each model's states begin in `Numbering.numbers`.
      numbering: that of every reachable state if it is `complete`, and otherwise empty.
      chain: the product of a finite world and the machines, if that is small.
      world_actions: the world's `Spec.available`, unless `numbering` is complete.
    """

    machines: Machines
    sizes: Int[Array, " J"]
    offsets: Int[Array, " J"]
    numbering: Numbering
    chain: Chain | None
    spec: Spec
    capacities: tuple[int, ...] = static()
    buckets: int = static()
    smallest: int = static()
    complete: bool = static()
    world_actions: Bool[Array, "O A"] | None = None

    def init(self, observation: Array) -> Memory:
        numbering = None if self.complete else self.numbering
        zeros = jnp.zeros(len(self.sizes), np.int32)
        memory = Memory(None, zeros, numbering, zeros)
        if self.world_actions is not None:
            memory = memory._replace(actionless=zeros)
        return self.commit(memory, self._joined(self.machines.init(observation), observation))

    def update(self, memory: Memory, step: Transition) -> Memory:
        return self.commit(memory, self.move(self.carried(memory), step))

    def carried(self, memory: Memory) -> Any:
        return self._joined(memory.machines, memory.observation)

    def move(self, carried: Any, step: Transition) -> Any:
        machines = self.machines.update(self._split(carried)[0], step)
        return self._joined(machines, step.next_observation)

    def _joined(self, machines: Any, observation: Any) -> Any:
        """The carried part. It has the observation only if the available actions are needed."""
        return machines if self.world_actions is None else (machines, jnp.int32(observation))

    def _split(self, carried: Any) -> tuple[Any, Any]:
        """The machines' memories, and the observation or None."""
        return (carried, None) if self.world_actions is None else carried

    def state_of(self, memory: Memory, carried: Any, observation: Array, model: Array) -> Array:
        position = at(self.offsets, model) + self.machines.index(self._split(carried)[0], model)
        return at((memory.numbering or self.numbering).numbers, position)

    def lookahead(self, memory: Memory, carried: Any, observation: Array) -> tuple[Array, Array]:
        if memory.numbering is None:
            return self.commit(memory, carried).states, jnp.bool(False)
        states = symbol(self.machines.index(self._split(carried)[0]), self.sizes)
        numbers = gather(memory.numbering.numbers, self.offsets + jnp.maximum(states, 0))
        unused = jnp.minimum(memory.numbering.counts, np.array(self.capacities, np.int32) - 1)
        found, changes = jnp.where(numbers < 0, unused, numbers), jnp.any((states | numbers) < 0)
        if self.world_actions is not None:
            changes |= (
                memory.numbering.offered(found) & ~at(self.world_actions, observation)
            ).any()
        return found, changes

    def commit(self, memory: Memory, carried: Any) -> Memory:
        carried, observation = self._split(carried)
        states, numbering, misread = self.machines.index(carried), memory.numbering, memory.misread
        if numbering is not None:  # otherwise every state was checked before the run
            states = symbol(states, self.sizes)
            misread, states = misread + (states < 0), jnp.maximum(states, 0)
            capacities = np.array(self.capacities, np.int32)
            numbering = numbering.including(states, self.offsets, capacities)
        numbers = (numbering or self.numbering).numbers
        numbers = gather(numbers, self.offsets + states)
        memory = Memory(carried, numbers, numbering, misread, observation, None, memory.actionless)
        if self.world_actions is None:
            return memory
        return _with_only(memory, at(self.world_actions, observation))

    def at_node(self, memory: Memory, node: Array) -> Memory:
        """The memory at a node of the `chain`."""
        assert self.chain is not None
        found = tree_index((self.chain.memories, self.chain.model_states), node)
        machines, states = jax.tree.map(lambda x, like: x.astype(like.dtype), found, memory[:2])
        return memory._replace(machines=machines, states=states)

    def states(self, memory: Memory, observation: Array) -> Array:
        return memory.states

    def n_states(self, memory: Memory) -> Array:
        return (memory.numbering or self.numbering).counts

    def available(self, memory: Memory | None) -> Array | None:
        return ((memory and memory.numbering) or self.numbering).available

    def lost_action(self, memory: Memory) -> Array | None:
        return memory.lost_action

    def indices(self, memory: Memory) -> Array:
        return (memory.numbering or self.numbering).indices

    def faults(self, memory: Memory) -> dict[str, Array]:
        if memory.numbering is None:
            return {}
        faults = {"misread": memory.misread, "unnumbered": memory.numbering.unnumbered}
        if (actionless := memory.actionless) is None:
            return faults
        return faults | {"misread": memory.misread + actionless, "actionless": actionless}

    def only(self, model: int) -> "ModelStack":
        """The stack of one model. Its shapes are the same for all, so one compilation serves."""
        one, numbering, chain = slice(model, model + 1), self.numbering, self.chain
        if chain is not None and chain.model_states is not None:
            chain = dataclasses.replace(chain, model_states=chain.model_states[:, one])
        return dataclasses.replace(
            self,
            machines=dataclasses.replace(self.machines, order=self.machines.order[one]),
            sizes=self.sizes[one],
            offsets=self.offsets[one],
            numbering=dataclasses.replace(
                numbering,
                indices=numbering.indices[one],
                counts=numbering.counts[one],
                available=None if numbering.available is None else numbering.available[one],
            ),
            chain=chain,
            capacities=(self.spec.capacity,),
        )


def _with_only(memory: Memory, actions: Bool[Array, " A"]) -> Memory:
    """`memory`, where each model's present state has lost those that are not among `actions`.

    A state that would be left with none takes `actions`, and the run is refused when it ends. That
    is no fault of the model if its table is full, so that several states share the last row.
    """
    assert memory.numbering is not None and memory.actionless is not None
    before = memory.numbering.offered(memory.states)
    none = ~jnp.any(before & actions, 1)
    return memory._replace(
        numbering=memory.numbering.offering(memory.states, (before | none[:, None]) & actions),
        lost_action=jnp.any(before & ~actions),
        actionless=memory.actionless + (none & (memory.numbering.unnumbered == 0)),
    )
