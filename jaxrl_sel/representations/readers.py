"""Representations of the latest step alone."""

import math
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import check_entries, numbers, whole
from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.representations.model import (
    MAX_SIZE,
    UNREADABLE,
    Representation,
    named,
    number,
    symbol,
    unless_unreadable,
)

_MAX_EDGES = 4096


class _Reader:
    """A machine whose memory is its state, which `init` reads from an observation."""

    def init(self, observation: Array) -> Array:
        raise NotImplementedError

    def update(self, memory: Array, step: Transition) -> Array:
        return self.init(step.next_observation)

    def index(self, memory: Array) -> Array:
        return memory


@pytree
class Constant(_Reader):
    def init(self, observation: Array) -> Array:
        return numpy_for(observation).zeros((), np.int32)


def constant(name: str | None = None) -> Representation:
    """One state, whatever has happened."""
    return named(Constant(), 1, name, "constant")


@pytree
class Identity(_Reader):
    size: Number

    def init(self, observation: Array) -> Array:
        return symbol(observation, self.size)


def identity(n_observations: int, name: str | None = None) -> Representation:
    """The observation, which is a number from 0 to `n_observations` - 1."""
    size = whole("n_observations", n_observations, 1, MAX_SIZE)
    return named(Identity(np.int32(size)), size, name, "observation")


@pytree
class Lookup(_Reader):
    table: Array

    def init(self, observation: Array) -> Array:
        entry = symbol(observation, len(self.table))
        return unless_unreadable(numpy_for(entry).asarray(self.table)[entry], entry)


def lookup(table: Any, name: str | None = None) -> Representation:
    """The state is `table[observation]`, a whole number from 0."""
    states = numbers("table", table, int)
    if states.ndim != 1 or not len(states):
        raise ValueError(f"table has shape {states.shape}; it must list one state an observation")
    check_entries("table", states, (states >= 0) & (states < MAX_SIZE), f"in [0, {MAX_SIZE:,})")
    return named(Lookup(states.astype(np.int32)), int(states.max()) + 1, name, "lookup")


def _number(digits: Array, sizes: Array) -> Array:
    """`number` of `digits` [..., D]."""
    return number([digits[..., i] for i in range(len(sizes))], sizes)


@pytree
class Features(_Reader):
    indices: Array
    sizes: Array

    def init(self, observation: Array) -> Array:
        xp, length = numpy_for(observation), observation.shape[-1]
        values = xp.take(observation, self.indices, -1, mode="clip")
        return _number(symbol(values, self.sizes * (self.indices < length)), self.sizes)


def features(indices: Any, sizes: Any = 2, name: str | None = None) -> Representation:
    """Some entries of a vector observation, read as the digits of the state.

    Args:
      indices: which entries, from 0. None at all gives `constant`.
      sizes: how many values, from 0, each takes: one number, or one for each of `indices`.
      name: for labels.
    """
    chosen, values = numbers("indices", indices, int).ravel(), numbers("sizes", sizes, int)
    check_entries("indices", chosen, (chosen >= 0) & (chosen < 2**31), "at least 0")
    check_entries("sizes", values, values >= 1, "at least 1")
    if values.shape not in ((), chosen.shape):
        raise ValueError(f"sizes must be one number, or one for each of the {len(chosen)} indices")
    if not len(chosen):
        return constant(name)
    values = np.broadcast_to(values, chosen.shape)
    machine = Features(chosen.astype(np.int32), values.astype(np.int32))
    label = f"feature{'s' * (len(chosen) > 1)} {', '.join(map(str, chosen))}"
    return named(machine, math.prod(values.tolist()), name, label)


def _coordinates(observation: Array, shape: tuple[int, ...]) -> Array:
    """[..., D] an observation of `shape`, which is () or (D,), in float32."""
    if shape and observation.shape[-1:] != shape:
        raise ValueError(f"it is laid over {shape[0]} coordinates")
    return (observation if shape else observation[..., None]).astype(np.float32)


@pytree
class Grid(_Reader):
    cells: Array
    low: Array
    scale: Array

    def init(self, observation: Array) -> Array:
        xp, x = numpy_for(observation), _coordinates(observation, self.cells.shape)
        cell = xp.clip((x - self.low) * self.scale, 0, (self.cells - 1).astype(np.float32))
        return _number(xp.where(x == x, cell, UNREADABLE).astype(np.int32), self.cells.ravel())


def grid(cells: Any, low: Any = 0.0, high: Any = 1.0, name: str | None = None) -> Representation:
    """The cell of a uniform grid that a continuous observation is in. The end cells are unbounded.

    Args:
      cells: how many. For a vector observation, this, `low` or `high` has an entry a coordinate.
        A coordinate with one cell is ignored.
      low: where the first cell begins.
      high: where the last one ends.
      name: for labels.
    """
    given = numbers("cells", cells, int), numbers("low", low), numbers("high", high)
    if len({table.shape for table in given} - {()}) > 1 or any(table.ndim > 1 for table in given):
        raise ValueError("cells, low and high must be numbers, or lists of one length")
    counts, low, high = np.broadcast_arrays(*given)
    check_entries("cells", counts, counts >= 1, "at least 1")
    check_entries("high", high, (low < high) & np.isfinite(high - low), "finite and above low")
    scale = np.asarray(counts / (high - low), np.float32)
    machine = Grid(counts.astype(np.int32), low.astype(np.float32), scale)
    return named(machine, math.prod(counts.ravel().tolist()), name, _cells(counts))


def _cells(counts: Any) -> str:
    return "×".join(map(str, np.ravel(counts))) + " cell" + "s" * int(np.max(counts) > 1)


@pytree
class Bins(_Reader):
    """`edges` is [E] or [D, E], padded with NaN."""

    edges: Array
    cells: Array

    def init(self, observation: Array) -> Array:
        x = _coordinates(observation, self.edges.shape[:-1])
        cell = (x[..., None] >= self.edges).sum(-1, dtype=np.int32)
        return _number(numpy_for(x).where(x == x, cell, np.int32(UNREADABLE)), self.cells)


def bins(edges: Any, name: str | None = None) -> Representation:
    """The cell of your own grid that a continuous observation is in.

    Args:
      edges: the increasing boundaries between cells, so E of them make E + 1 cells. A value on a
        boundary is in the upper cell. For a vector observation, one such list a coordinate.
      name: for labels.
    """
    nested = np.iterable(edges) and any(map(np.iterable, edges))
    axes = [numbers("edges", axis) for axis in (edges if nested else [edges])]
    if any(a.ndim != 1 or not np.isfinite(a).all() or (np.diff(a) <= 0).any() for a in axes):
        raise ValueError("edges must be an increasing list, or one such list for each coordinate")
    longest = whole("the number of edges", max(map(len, axes)), 0, _MAX_EDGES)
    table = np.array([[*axis, *[np.nan] * (longest - len(axis))] for axis in axes], np.float32)
    cells = [len(axis) + 1 for axis in axes]
    machine = Bins(table if nested else table[0], np.array(cells, np.int32))
    return named(machine, math.prod(cells), name, _cells(cells))


@pytree
class LastAction(_Reader):
    first: Number

    def init(self, observation: Array) -> Array:
        return numpy_for(observation).asarray(self.first)

    def update(self, memory: Array, step: Transition) -> Array:
        return step.action.astype(np.int32)


def action(n_actions: int, first: int = 0, name: str | None = None) -> Representation:
    """The last action, which is taken to be `first` before any is played."""
    size = whole("n_actions", n_actions, 1, MAX_SIZE)
    return named(LastAction(np.int32(whole("first", first, 0, size - 1))), size, name, "action")


@pytree
class LastReward(_Reader):
    levels: Any

    def init(self, observation: Array) -> Array:
        return self.levels.init(numpy_for(observation).zeros((), np.float32))

    def update(self, memory: Array, step: Transition) -> Array:
        return self.levels.init(step.reward)


def reward(edges: Any = (0.5,), name: str | None = None) -> Representation:
    """The level of the last reward, between `edges` as in `bins`. At first it is that of 0."""
    levels = bins(numbers("edges", edges).ravel())
    return named(LastReward(levels.machine), levels.size, name, "reward")
