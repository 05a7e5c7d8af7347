"""What a representation is: a finite-state machine over the history, with a size and a name."""

from collections.abc import Sequence
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree, static
from jaxrl_sel.core.agent import Transition

MAX_SIZE = 2**24
MAX_MODELS = 4096
UNREADABLE = -1  # the state that a machine gives for what it cannot read


class Machine(Protocol):
    """How a representation computes its state. See `Representation` for the three methods.

    They take one JAX value, or a batch of NumPy values along a first axis, for searches on the
    host. A machine's sizes are pytree leaves, so that machines of one class can be stepped by one
    `jax.vmap`.
    """

    def init(self, observation: Array) -> Any: ...

    def update(self, memory: Any, step: Transition) -> Any: ...

    def index(self, memory: Any) -> Array: ...


@pytree
class Representation:
    """A map from the history to one of `size` states, computed step by step.

    It keeps a memory of the history, from which it reads the state. Its methods are pure, so they
    work under `jax.jit`. The factories of `js.representations` make these.

    Attributes:
      machine: the code and the tables that compute the state.
      size: the number of states.
      name: its name in tables and legends.

    Example:
      >>> model = js.representations.window(2, 10)  # the last two digits
      >>> memory = model.init(4)
      >>> memory = model.update(memory, js.core.Transition(4, 0, 0.0, 7))
      >>> int(model.index(memory))
      47
    """

    machine: Machine
    size: int = static()
    name: str = static()

    def init(self, observation: ArrayLike) -> Any:
        """Starts a history.

        Args:
          observation: the first observation.

        Returns:
          The memory, a pytree of arrays.
        """
        return self.machine.init(jnp.asarray(observation))

    def update(self, memory: Any, step: Transition) -> Any:
        """Extends the history by one step.

        Args:
          memory: the memory before the step.
          step: its observation, action, reward in [0, 1] and next observation.

        Returns:
          The memory after the step.
        """
        return self.machine.update(memory, Transition(*map(jnp.asarray, step)))

    def index(self, memory: Any) -> Int[Array, ""]:
        """Reads the state from the memory.

        Args:
          memory: the result of `init` or `update`.

        Returns:
          The state, from 0 to `size` - 1. The built-in representations give -1 for an observation
          that they cannot read.
        """
        return self.machine.index(memory)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.size:,} state{'s' * (self.size != 1)}>"


def named(machine: Machine, size: int, name: str | None, default: str) -> Representation:
    """Makes a representation called `name`, or else `default`. Refuses too large a `size`."""
    name = default if name is None else str(name)
    if size > MAX_SIZE:
        raise ValueError(f"{name!r} has {size:,} states; the limit is {MAX_SIZE:,}")
    return Representation(machine, size, name)


def symbol(value: Array, size: Number) -> Array:
    """`value` as an int32 if it is a whole number from 0 to `size` - 1, and else `UNREADABLE`."""
    whole = value.astype(np.int32)
    valid = (whole >= 0) & (whole < size) & (whole == value)
    return numpy_for(value).where(valid, whole, np.int32(UNREADABLE))


def unless_unreadable(state: Array, *symbols: Array) -> Array:
    """`state`, or `UNREADABLE` if any of `symbols` is. The sign bit sets all the others."""
    for each in symbols:
        state = state | (each >> 31)
    return state


def mixed_radix(digits: Sequence[Array], sizes: Any) -> Array:
    """Combines `digits`, each a `symbol` of its size, into one state. The last counts least."""
    state = digits[0]
    for i in range(1, len(digits)):
        state = state * sizes[i] + digits[i]
    return unless_unreadable(state, *digits)


def check_model(model: object) -> Representation:
    if not isinstance(model, Representation):
        raise TypeError(
            f"{model!r} is not a representation; make one with js.representations, "
            "whose `function` and `machine` take your own code"
        )
    return model


def check_models(models: object) -> tuple[Representation, ...]:
    """`models` as a tuple of at least one representation."""
    if not isinstance(models, Sequence) or not models:
        raise ValueError("models must be a list of at least one representation")
    check_count(len(models))
    return tuple(map(check_model, models))


def check_count(count: int) -> None:
    if count > MAX_MODELS:
        raise ValueError(f"there are {count:,} models; the limit is {MAX_MODELS:,}")


def out_of_range(model: Representation, state: int, observation: Array) -> ValueError:
    """The error for a `state` that `model` should not have given."""
    if state == UNREADABLE:
        return ValueError(
            f"{model.name!r} has no state for the observation {observation}: "
            "it, or a part of it, met a value outside its size"
        )
    return ValueError(
        f"{model.name!r} gave state {state} on the observation {observation}, "
        f"but its size is {model.size}, so states run from 0 to {model.size - 1}"
    )
