"""Representations that are built from others: windows, automata and products."""

import math
from typing import Any

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, numbers, whole
from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.representations.model import (
    Machine,
    Representation,
    check_models,
    mixed_radix,
    named,
    symbol,
    unless_unreadable,
)
from jaxrl_sel.representations.readers import constant, identity


def _as_representation(of: Representation | int) -> Representation:
    """`of` if it is a representation, or else the observation, which takes `of` values."""
    return of if isinstance(of, Representation) else identity(of)


class _Fold:
    """A machine that reads the states of an `inner` machine as symbols.

    Its memory is the inner memory and its state. Subclasses give the state after the first symbol,
    in `begin`, and after each later one, in `advance`.
    """

    inner: Machine

    def begin(self, first: Array) -> Array:
        raise NotImplementedError

    def advance(self, state: Array, latest: Array) -> Array:
        raise NotImplementedError

    def init(self, observation: Array) -> tuple[Any, Array]:
        inner = self.inner.init(observation)
        return inner, self.begin(self.inner.index(inner))

    def update(self, memory: tuple[Any, Array], step: Transition) -> tuple[Any, Array]:
        inner = self.inner.update(memory[0], step)
        return inner, self.advance(memory[1], self.inner.index(inner))

    def index(self, memory: tuple[Any, Array]) -> Array:
        return memory[1]


@pytree
class Window(_Fold):
    """The last L symbols, as the digits of a number whose last digit is the newest.

    Attributes:
      inner: the machine that gives the symbols.
      base: the number of symbols.
      oldest: base**(L - 1), the weight of the oldest digit.
      ones: the number whose L digits are all 1.
    """

    inner: Machine
    base: Number
    oldest: np.uint32
    ones: Number

    def begin(self, first: Array) -> Array:
        digit = symbol(first, self.base)
        return unless_unreadable(digit * self.ones, digit)

    def advance(self, state: Array, latest: Array) -> Array:
        digit = symbol(latest, self.base)
        kept = (state.astype(np.uint32) % self.oldest).astype(np.int32)
        return unless_unreadable(kept * self.base + digit, digit)


def window(length: int, of: Representation | int, name: str | None = None) -> Representation:
    """Takes the last `length` observations, or states of another representation, as the state.

    They are read as the digits of one number, newest last. Until `length` of them have been seen,
    the first one also fills the earlier positions.

    Args:
      length: how many to keep. 0 gives a single state.
      of: the number of different observations, or a representation such as `action(3)`.
      name: its name in tables and legends.

    Returns:
      A representation with n**`length` states, where n is `of` or its size.

    Example:
      >>> js.representations.window(3, of=2)
      <last 3 observations: 8 states>
    """
    length, inner = whole("length", length, 0, 64), _as_representation(of)
    plain = inner.name in ("observation", "action", "reward")
    label = f"last {length} " + (inner.name + "s" * (length != 1) if plain else f"of {inner.name}")
    model = named(constant().machine, inner.size**length, name, label)
    if length == 0:
        return model
    powers = [inner.size**i for i in range(length)]
    machine = Window(
        inner.machine, np.int32(inner.size), np.uint32(powers[-1]), np.int32(sum(powers))
    )
    return Representation(machine, model.size, model.name)


@pytree
class Automaton(_Fold):
    inner: Machine
    table: Int[Array, "Q X"]
    start: Any

    def begin(self, first: Array) -> Array:
        return self.advance(self.start, first)

    def advance(self, state: Array, latest: Array) -> Array:
        column = symbol(latest, self.table.shape[1])
        return unless_unreadable(numpy_for(column).asarray(self.table)[state, column], column)


def automaton(
    table: ArrayLike, of: Representation | None = None, start: int = 0, name: str | None = None
) -> Representation:
    """Takes the state of a finite automaton that reads every observation, the first included.

    Unlike a `window`, it can remember an event for ever.

    Args:
      table: of shape [Q, X], where `table[q, x]` is the state after reading symbol x in state q.
      of: a representation whose states are the symbols, in place of the observations.
      start: the state before the first symbol.
      name: its name in tables and legends.

    Returns:
      A representation with Q states.

    Example:
      >>> js.representations.automaton([[0, 1], [1, 0]], name="parity")
      <parity: 2 states>
    """
    transitions = numbers("table", table, int)
    if transitions.ndim != 2 or not transitions.size:
        raise ValueError(f"table has shape {transitions.shape}; it must be [states, symbols]")
    size, n_symbols = transitions.shape
    check_entries(
        "table",
        transitions,
        (transitions >= 0) & (transitions < size),
        f"a state from 0 to {size - 1}",
    )
    inner = _as_representation(n_symbols if of is None else of)
    if inner.size != n_symbols:
        raise ValueError(
            f"table has {n_symbols} columns, but {inner.name!r} has {inner.size} states"
        )
    first = np.int32(whole("start", start, 0, size - 1))
    return named(
        Automaton(inner.machine, transitions.astype(np.int32), first), size, name, "automaton"
    )


@pytree
class Product:
    parts: tuple[Machine, ...]
    sizes: tuple[Number, ...]

    def init(self, observation: Array) -> tuple[Any, ...]:
        return tuple(part.init(observation) for part in self.parts)

    def update(self, memory: tuple[Any, ...], step: Transition) -> tuple[Any, ...]:
        return tuple(
            part.update(part_memory, step)
            for part, part_memory in zip(self.parts, memory, strict=True)
        )

    def index(self, memory: tuple[Any, ...]) -> Array:
        triples = zip(self.parts, memory, self.sizes, strict=True)
        digits = [symbol(part.index(part_memory), size) for part, part_memory, size in triples]
        return mixed_radix(digits, self.sizes)


def product(*models: Representation, name: str | None = None) -> Representation:
    """Takes the states of several representations together as the state.

    Args:
      *models: the representations. Their states are read as the digits of one number, of which the
        last is the least significant.
      name: its name in tables and legends.

    Returns:
      A representation whose size is the product of their sizes.

    Example:
      >>> r = js.representations
      >>> r.product(r.identity(5), r.action(3))
      <observation and action: 15 states>
    """
    models = check_models(models)
    machine = Product(tuple(m.machine for m in models), tuple(np.int32(m.size) for m in models))
    return named(
        machine, math.prod(m.size for m in models), name, " and ".join(m.name for m in models)
    )
