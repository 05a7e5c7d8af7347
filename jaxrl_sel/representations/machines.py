"""Lookups and windows over observations."""

from typing import Any

import numpy as np

from jaxrl_sel.core.checks import check_entries, numbers, whole
from jaxrl_sel.core.protocols import Transition
from jaxrl_sel.core.trees import Array, pytree, static

MAX_SIZE = 2**24


@pytree
class Lookup:
    """The state is `table[observation]`."""

    table: Array
    size: int = static()
    name: str = static()

    @property
    def n_observations(self) -> int:
        return len(self.table)

    def init(self, observation: Array) -> Array:
        return self.table[observation]

    def update(self, memory: Array, step: Transition) -> Array:
        return self.table[step.next_observation]

    def index(self, memory: Array) -> Array:
        return memory


def lookup(table: Any, name: str = "lookup") -> Lookup:
    """The representation whose state is `table[observation]`.

    Args:
      table: a state, from 0, for each observation.
      name: for labels.
    """
    states = numbers("table", table, int)
    if states.ndim != 1 or not len(states):
        raise ValueError(f"table has shape {states.shape}; it must list one state an observation")
    check_entries("table", states, (states >= 0) & (states < MAX_SIZE), f"in [0, {MAX_SIZE:,})")
    return Lookup(states.astype(np.int32), int(states.max()) + 1, str(name))


@pytree
class Window:
    """The state is the last `length` observations, as digits with the newest last."""

    length: int = static()
    n_observations: int = static()

    @property
    def size(self) -> int:
        return self.n_observations**self.length

    @property
    def name(self) -> str:
        return f"last {self.length} observation" + "s" * (self.length != 1)

    def init(self, observation: Array) -> Array:
        return observation * sum(self.n_observations**i for i in range(self.length))

    def update(self, memory: Array, step: Transition) -> Array:
        if self.length == 0:
            return memory
        kept = memory % (self.size // self.n_observations)
        return kept * self.n_observations + step.next_observation

    def index(self, memory: Array) -> Array:
        return memory


def window(length: int, n_observations: int) -> Window:
    """The representation whose state is the last `length` observations.

    The first observation also stands for those before it.

    Args:
      length: 0 gives a single state.
      n_observations: the world's `n_observations`.
    """
    model = Window(
        whole("length", length, 0, 64), whole("n_observations", n_observations, 1, MAX_SIZE)
    )
    if model.size > MAX_SIZE:
        raise ValueError(f"this window has {model.size:,} states; the limit is {MAX_SIZE:,}")
    return model
