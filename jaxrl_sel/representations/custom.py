"""Representations from a user's own pure functions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.checks import whole
from jaxrl_sel._util.pytrees import Array, narrow, pytree, static
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.representations.model import MAX_SIZE, Representation, named

_CHUNK = 1024  # one size of batch, so that a search on the host compiles once


@partial(jax.jit, static_argnums=0)
def _on_chunk(function: Callable[..., Any], *arguments: Any) -> Any:
    return jax.vmap(partial(_call, function))(*arguments)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function` of one JAX value, or of each entry of a NumPy batch."""
    first = jax.tree.leaves(arguments)[0]
    if isinstance(first, jax.Array):
        return narrow(function(*arguments))

    def chunk(begin: int) -> Any:
        rows = np.arange(begin, begin + _CHUNK) % len(first)
        return _on_chunk(function, *jax.tree.map(lambda x: x[rows], arguments))

    with jax.ensure_compile_time_eval():
        chunks = [chunk(begin) for begin in range(0, len(first), _CHUNK)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(first)], *chunks)


@pytree
class Custom:
    """Without an `advance`, it has no memory of earlier steps."""

    begin: Callable[..., Any] = static()
    advance: Callable[..., Any] | None = static()
    read: Callable[..., Any] | None = static()

    def init(self, observation: Array) -> Any:
        return _call(self.begin, observation)

    def update(self, memory: Any, step: Transition) -> Any:
        if self.advance is None:
            return self.init(step.next_observation)
        return _call(self.advance, memory, step)

    def index(self, memory: Any) -> Array:
        return memory if self.read is None else _call(self.read, memory)


def function(state: Callable[[Array], Any], size: int, name: str | None = None) -> Representation:
    """The state is `state(observation)`, a pure JAX function with values from 0 to `size` - 1."""
    return _own(Custom(state, None, None), size, name, getattr(state, "__name__", "function"))


def machine(
    init: Callable[[Array], Any],
    update: Callable[[Any, Transition], Any],
    size: int,
    index: Callable[[Any], Any] | None = None,
    name: str | None = None,
) -> Representation:
    """Any function of the history, as pure JAX functions that keep a memory of it.

    Args:
      init: maps the first observation to a memory, which is any pytree of arrays.
      update: maps the memory and a `Transition` to the next memory.
      size: the number of states.
      index: maps the memory to a state from 0 to `size` - 1. By default it is the memory.
      name: for labels.
    """
    return _own(Custom(init, update, index), size, name, "machine")


def _own(custom: Custom, size: int, name: str | None, default: str) -> Representation:
    for part in (custom.begin, custom.advance or abs, custom.read or abs):
        if not callable(part):
            raise TypeError(f"{part!r} is not a function")
    return named(custom, whole("size", size, 1, MAX_SIZE), name, default.strip("<>"))
