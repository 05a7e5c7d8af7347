"""Several representations, stepped together."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.protocols import Spec, Transition
from jaxrl_sel.core.tables import gather
from jaxrl_sel.core.trees import Array, is_concrete, pytree, static
from jaxrl_sel.representations.model import Machine, Representation, symbol
from jaxrl_sel.representations.numbering import Numbering


def by_kind(models: Sequence[Representation]) -> list[list[int]]:
    """The places of the models, grouped by the structure and shapes of their machines."""
    kinds = defaultdict(list)
    for j, model in enumerate(models):
        leaves, structure = jax.tree.flatten(model.machine)
        kinds[structure, *map(np.shape, leaves)].append(j)
    return list(kinds.values())


@pytree
class Machines:
    """J machines, in batches of one kind, so that the program does not grow with J.

    Attributes:
      batches: machines whose leaves have one more axis.
      order: [J] where each is, in all the batches end to end.
      lengths: of the batches.
    """

    batches: tuple[Machine, ...]
    order: Array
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
        return self._each(lambda machine, own: machine.update(own, step), memory)

    def index(self, memory: Any) -> Array:
        """[J] each machine's state."""
        return gather(jnp.concatenate(self._each(lambda m, own: m.index(own), memory)), self.order)


class Memory(NamedTuple):
    """Where a bank stands.

    Attributes:
      machines: their own memories.
      states: [J] the number of each model's state.
      numbering: of the states seen so far, unless the bank's is complete.
      misread: [J] steps at which each gave a state outside its size.
    """

    machines: Any
    states: Array
    numbering: Numbering | None
    misread: Array


@pytree
class Bank:
    """The `View` of J representations.

    Attributes:
      machines: their workings.
      sizes: [J] their declared sizes.
      offsets: [J] where each begins in the numbering.
      numbering: of every reachable state if it is `complete`, and otherwise of none.
    """

    machines: Machines
    sizes: Array
    offsets: Array
    numbering: Numbering
    spec: Spec
    capacities: tuple[int, ...] = static()
    buckets: int = static()
    smallest: int = static()
    complete: bool = static()

    def init(self, observation: Array) -> Memory:
        numbering = None if self.complete else self.numbering
        misread = jnp.zeros(len(self.sizes), np.int32)
        return self._numbered(self.machines.init(observation), numbering, misread)

    def update(self, memory: Memory, step: Transition) -> Memory:
        own = self.machines.update(memory.machines, step)
        return self._numbered(own, memory.numbering, memory.misread)

    def _numbered(self, own: Any, numbering: Numbering | None, misread: Array) -> Memory:
        states = self.machines.index(own)
        if numbering is not None:  # a complete bank's states were all checked beforehand
            states = symbol(states, self.sizes)
            misread, states = misread + (states < 0), jnp.maximum(states, 0)
            capacities = np.array(self.capacities, np.int32)
            numbering = numbering.including(states, self.offsets, capacities)
        numbers = (numbering or self.numbering).numbers
        return Memory(own, gather(numbers, self.offsets + states), numbering, misread)

    def states(self, memory: Memory, observation: Array) -> Array:
        return memory.states

    def n_states(self, memory: Memory) -> Array:
        return (memory.numbering or self.numbering).counts

    def indices(self, memory: Memory) -> Array:
        return (memory.numbering or self.numbering).indices

    def faults(self, memory: Memory) -> dict[str, Array]:
        if memory.numbering is None:
            return {}
        return {"misread": memory.misread, "unnumbered": memory.numbering.unnumbered}

    def only(self, model: int) -> "Bank":
        """The view of one model. Its shapes are the same for all, so they share a program."""
        one, numbering = slice(model, model + 1), self.numbering
        return dataclasses.replace(
            self,
            machines=dataclasses.replace(self.machines, order=self.machines.order[one]),
            sizes=self.sizes[one],
            offsets=self.offsets[one],
            numbering=dataclasses.replace(
                numbering, indices=numbering.indices[one], counts=numbering.counts[one]
            ),
            capacities=(self.spec.capacity,),
        )
