"""Representations from a user's pure functions."""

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
    """Applies `function` to one JAX value, or to each entry of a NumPy batch."""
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
    """A machine of a user's functions. Without `update_fn`, it reads each observation afresh."""

    init_fn: Callable[..., Any] = static()
    update_fn: Callable[..., Any] | None = static()
    index_fn: Callable[..., Any] | None = static()

    def init(self, observation: Array) -> Any:
        return _call(self.init_fn, observation)

    def update(self, memory: Any, step: Transition) -> Any:
        if self.update_fn is None:
            return self.init(step.next_observation)
        return _call(self.update_fn, memory, step)

    def index(self, memory: Any) -> Array:
        return memory if self.index_fn is None else _call(self.index_fn, memory)


def function(state: Callable[[Array], Any], size: int, name: str | None = None) -> Representation:
    """Takes any function of the latest observation as the state.

    Args:
      state: a pure JAX function from an observation to an integer from 0 to `size` - 1.
      size: the number of states.
      name: its name in tables and legends. By default it is the function's name.

    Returns:
      The representation.

    Example:
      >>> js.representations.function(lambda x: x % 2, size=2, name="odd")
      <odd: 2 states>
    """
    return _checked(Custom(state, None, None), size, name, getattr(state, "__name__", "function"))


def machine(
    init: Callable[[Array], Any],
    update: Callable[[Any, Transition], Any],
    size: int,
    index: Callable[[Any], Any] | None = None,
    name: str | None = None,
) -> Representation:
    """Takes any function of the history as the state, given as updates of a memory.

    Args:
      init: a pure JAX function from the first observation to a memory, any pytree of arrays.
      update: a pure JAX function from the memory and a `Transition` to the next memory.
      size: the number of states.
      index: maps the memory to a state from 0 to `size` - 1. By default the memory is the state.
      name: its name in tables and legends.

    Returns:
      The representation.

    Example:
      >>> def update(steps, step):  # counts the steps since the last reward, up to 4
      ...     return jnp.where(step.reward > 0, 0, jnp.minimum(steps + 1, 4))
      >>> js.representations.machine(lambda observation: 0, update, size=5, name="wait")
      <wait: 5 states>
    """
    return _checked(Custom(init, update, index), size, name, "machine")


def _checked(custom: Custom, size: int, name: str | None, default: str) -> Representation:
    for part in (custom.init_fn, *filter(None, [custom.update_fn, custom.index_fn])):
        if not callable(part):
            raise TypeError(f"{part!r} is not a function")
    return named(custom, whole("size", size, 1, MAX_SIZE), name, default.strip("<>"))
