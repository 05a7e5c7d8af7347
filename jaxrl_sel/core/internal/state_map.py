"""How the engine gets, at each step, the state of every representation."""

from typing import Any, NamedTuple, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.core.world import Spec


class TableGrowth(NamedTuple):
    """By how much to enlarge tables whose size was a guess, after a run has outgrown them.

    Attributes:
      states: The factor on the number of states.
      slots: The factor on the number of next states of a pair.
    """

    states: int = 1
    slots: int = 1


class StateMap(Protocol):
    """J representations, or models, fitted to one world and stepped together.

    Their `memory` is all that they keep of the history. A model's states are numbered from 0, so
    that they can index tables: beforehand in a finite world, and otherwise as they are first seen.
    A step changes only a small part of the memory, the `carried` part, so the batched schedule
    simulates a block of steps on that alone and then calls `commit`.
    """

    @property
    def spec(self) -> Spec:
        """Sizes that hold every model."""

    @property
    def capacities(self) -> tuple[int, ...]:
        """An upper bound on each model's number of states."""

    @property
    def buckets(self) -> int:
        """The size of the hash table of joint counts. It can change a run, so it never grows."""

    @property
    def smallest(self) -> int | None:
        """The fewest states that a model may have, or None if they all fill the tables."""

    @property
    def complete(self) -> bool:
        """Whether all states are numbered beforehand. If not, its sizes are a guess."""

    @property
    def chain(self) -> Chain | None:
        """The world's state and the carried part as one finite chain, if that is known."""

    def init(self, observation: Array) -> Any:
        """The memory after the first observation."""

    def update(self, memory: Any, step: Transition) -> Any:
        """The memory after `step`."""

    def carried(self, memory: Any) -> Any:
        """The part of the memory that each step changes."""

    def move(self, carried: Any, step: Transition) -> Any:
        """That part after `step`."""

    def state_of(self, memory: Any, carried: Any, observation: Array, model: Any) -> Int[Array, ""]:
        """The state of one `model` with this carried part, if that state has a number yet."""

    def lookahead(
        self, memory: Any, carried: Any, observation: Array
    ) -> tuple[Int[Array, " J"], Bool[Array, ""]]:
        """What `states` would give after `commit`, and whether that would change the tables."""

    def commit(self, memory: Any, carried: Any) -> Any:
        """The whole memory, with this carried part."""

    def at_node(self, memory: Any, node: Array) -> Any:
        """The whole memory at a node of the `chain`."""

    def states(self, memory: Any, observation: Array) -> Int[Array, " J"]:
        """The number of each model's state."""

    def n_states(self, memory: Any) -> Int[Array, " J"]:
        """How many of each model's states have a number."""

    def available(self, memory: Any) -> Bool[Array, "J S A"] | None:
        """The actions that each model's states offer, or None if the world has them all everywhere.

        A state offers those that all the world's states behind it have. Unless the map is
        `complete`, that is of the ones seen so far, or of none yet if `memory` is None.
        """

    def lost_action(self, memory: Any) -> Bool[Array, ""] | None:
        """Whether the last step took an action from a model's state. None if no step can."""

    def indices(self, memory: Any) -> Int[Array, "J S"]:
        """The state that has each number, as its model calls it, or -1."""

    def faults(self, memory: Any) -> dict[str, Array]:
        """Counts of what went wrong, by their names in `Status`."""


@pytree
class IdentityMap:
    """The `StateMap` of a plain planner: one model, whose state is the observation."""

    spec: Spec
    buckets, smallest, complete, chain = 1, None, True, None

    @property
    def capacities(self) -> tuple[int, ...]:
        return (self.spec.capacity,)

    def init(self, observation: Array) -> None:
        return None

    def update(self, memory: None, step: Any) -> None:
        return None

    move = commit = at_node = update

    def carried(self, memory: None) -> None:
        return None

    def state_of(self, memory: None, carried: None, observation: Array, model: Array) -> Array:
        return observation

    def lookahead(self, memory: None, carried: None, observation: Array) -> tuple[Array, Array]:
        return self.states(memory, observation), jnp.bool(False)

    def states(self, memory: None, observation: Array) -> Array:
        return observation[None]

    def n_states(self, memory: None) -> Array:
        return np.array(self.capacities, np.int32)

    def available(self, memory: None) -> Array | None:
        return None if self.spec.available is None else self.spec.available[None]

    def lost_action(self, memory: None) -> None:
        return None

    def indices(self, memory: None) -> Array:
        return np.arange(self.spec.capacity, dtype=np.int32)[None]

    def faults(self, memory: None) -> dict[str, Array]:
        return {}
