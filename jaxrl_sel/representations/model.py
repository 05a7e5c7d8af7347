"""What a representation is: a finite-state machine over the history, with a size and a name."""

from collections.abc import Sequence
from typing import Any, Protocol

import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree, static
from jaxrl_sel.core.agent import Transition

MAX_SIZE = 2**24
MAX_MODELS = 4096
UNREADABLE = -1  # the state that a machine gives for what it cannot read


class Machine(Protocol):
    """The workings of a representation.

    Its methods take one JAX value, or a batch of NumPy values along a first axis. Its sizes are
    leaves, so that machines of one kind can be stepped as a batch.
    """

    def init(self, observation: Array) -> Any: ...

    def update(self, memory: Any, step: Transition) -> Any: ...

    def index(self, memory: Any) -> Array: ...


@pytree
class Representation:
    """Sums up the history as one of `size` states. Its methods are pure."""

    machine: Machine
    size: int = static()
    name: str = static()

    def init(self, observation: Any) -> Any:
        """The memory after the first observation."""
        return self.machine.init(jnp.asarray(observation))

    def update(self, memory: Any, step: Transition) -> Any:
        """The memory after `step`."""
        return self.machine.update(memory, Transition(*map(jnp.asarray, step)))

    def index(self, memory: Any) -> Array:
        """The state, from 0 to `size` - 1."""
        return self.machine.index(memory)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.size:,} state{'s' * (self.size != 1)}>"


def named(machine: Machine, size: int, name: str | None, default: str) -> Representation:
    """A representation, if its `size` is within the limit."""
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
    """`state`, or `UNREADABLE` if any of `symbols` is."""
    for each in symbols:
        state = state | (each >> 31)
    return state


def number(digits: Sequence[Array], sizes: Any) -> Array:
    """The state whose digits, each a `symbol` of its size, are `digits`. The last counts least."""
    state = digits[0]
    for i in range(1, len(digits)):
        state = state * sizes[i] + digits[i]
    return unless_unreadable(state, *digits)


def check_model(model: Any) -> Representation:
    if not isinstance(model, Representation):
        raise TypeError(
            f"{model!r} is not a representation; make one with js.representations, "
            "whose `function` and `machine` take your own code"
        )
    return model


def check_models(models: Any) -> tuple[Representation, ...]:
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
