"""Representations that are built from others: windows, automata and products."""

import math
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import check_entries, numbers, whole
from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.representations.model import (
    Machine,
    Representation,
    check_models,
    named,
    number,
    symbol,
    unless_unreadable,
)
from jaxrl_sel.representations.readers import constant, identity


def source(of: Any) -> Representation:
    """`of` if it is a representation, or else the observation, which takes `of` values."""
    return of if isinstance(of, Representation) else identity(of)


class _Fold:
    """A machine that folds the states of an `inner` one into its own. Its memory holds both."""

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
    """Digits in `base`, newest last. The oldest counts `oldest`, and `ones` has a 1 in each."""

    inner: Machine
    base: Number
    oldest: Number
    ones: Number

    def begin(self, first: Array) -> Array:
        digit = symbol(first, self.base)
        return unless_unreadable(digit * self.ones, digit)

    def advance(self, state: Array, latest: Array) -> Array:
        digit = symbol(latest, self.base)
        kept = (state.astype(np.uint32) % self.oldest).astype(np.int32)
        return unless_unreadable(kept * self.base + digit, digit)


def window(length: int, of: Representation | int, name: str | None = None) -> Representation:
    """The last `length` observations, or the last states of another representation.

    The first of them also stands for those before it.

    Args:
      length: 0 gives a single state.
      of: the number of different observations, or a representation such as `action(3)`.
      name: for labels.
    """
    length, inner = whole("length", length, 0, 64), source(of)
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
    table: Array
    start: Number

    def begin(self, first: Array) -> Array:
        return self.advance(self.start, first)

    def advance(self, state: Array, latest: Array) -> Array:
        column = symbol(latest, self.table.shape[1])
        return unless_unreadable(numpy_for(column).asarray(self.table)[state, column], column)


def automaton(
    table: Any, of: Representation | None = None, start: int = 0, name: str | None = None
) -> Representation:
    """A finite automaton, which reads each observation from the first on.

    Args:
      table: [Q, X] the state after reading symbol x in state q.
      of: a representation whose states are the symbols, in place of the observations.
      start: the state before the first symbol.
      name: for labels.
    """
    moves = numbers("table", table, int)
    if moves.ndim != 2 or not moves.size:
        raise ValueError(f"table has shape {moves.shape}; it must be [states, symbols]")
    size, n_symbols = moves.shape
    check_entries("table", moves, (moves >= 0) & (moves < size), f"a state from 0 to {size - 1}")
    inner = source(n_symbols if of is None else of)
    if inner.size != n_symbols:
        raise ValueError(
            f"table has {n_symbols} columns, but {inner.name!r} has {inner.size} states"
        )
    first = np.int32(whole("start", start, 0, size - 1))
    return named(Automaton(inner.machine, moves.astype(np.int32), first), size, name, "automaton")


@pytree
class Product:
    parts: tuple[Machine, ...]
    sizes: tuple[Number, ...]

    def init(self, observation: Array) -> tuple[Any, ...]:
        return tuple(part.init(observation) for part in self.parts)

    def update(self, memory: tuple[Any, ...], step: Transition) -> tuple[Any, ...]:
        return tuple(part.update(own, step) for part, own in zip(self.parts, memory, strict=True))

    def index(self, memory: tuple[Any, ...]) -> Array:
        triples = zip(self.parts, memory, self.sizes, strict=True)
        digits = [symbol(part.index(own), size) for part, own, size in triples]
        return number(digits, self.sizes)


def product(*models: Representation, name: str | None = None) -> Representation:
    """The states of several representations together, as digits of which the last counts least."""
    models = check_models(models)
    machine = Product(tuple(m.machine for m in models), tuple(np.int32(m.size) for m in models))
    return named(
        machine, math.prod(m.size for m in models), name, " and ".join(m.name for m in models)
    )
