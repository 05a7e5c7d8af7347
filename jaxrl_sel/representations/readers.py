"""Representations whose state depends on the latest step alone."""

import math
from typing import Any

import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, numbers, whole
from jaxrl_sel._util.pytrees import Array, Number, numpy_for, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.representations.model import (
    MAX_SIZE,
    UNREADABLE,
    Machine,
    Representation,
    mixed_radix,
    named,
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
    """Has a single state, so that a learner treats the world as a bandit.

    Args:
      name: its name in tables and legends.

    Returns:
      A representation whose state is always 0.

    Example:
      >>> js.representations.constant()
      <constant: 1 state>
    """
    return named(Constant(), 1, name, "constant")


@pytree
class Identity(_Reader):
    size: Number

    def init(self, observation: Array) -> Array:
        return symbol(observation, self.size)


def identity(n_observations: int, name: str | None = None) -> Representation:
    """Takes the observation as the state.

    Args:
      n_observations: O, where observations are integers from 0 to O - 1.
      name: its name in tables and legends.

    Returns:
      A representation with O states.

    Example:
      >>> js.representations.identity(6)
      <observation: 6 states>
    """
    size = whole("n_observations", n_observations, 1, MAX_SIZE)
    return named(Identity(np.int32(size)), size, name, "observation")


@pytree
class Lookup(_Reader):
    table: Int[Array, " O"]

    def init(self, observation: Array) -> Array:
        entry = symbol(observation, len(self.table))
        return unless_unreadable(numpy_for(entry).asarray(self.table)[entry], entry)


def lookup(table: ArrayLike, name: str | None = None) -> Representation:
    """Takes `table[observation]` as the state, which aggregates observations.

    Args:
      table: the state of each observation, as a list of integers from 0.
      name: its name in tables and legends.

    Returns:
      A representation with max(`table`) + 1 states.

    Example:
      >>> js.representations.lookup([0, 0, 0, 1, 1, 1], name="halves")
      <halves: 2 states>
    """
    states = numbers("table", table, int)
    if states.ndim != 1 or not len(states):
        raise ValueError(f"table has shape {states.shape}; it must list one state an observation")
    check_entries("table", states, (states >= 0) & (states < MAX_SIZE), f"in [0, {MAX_SIZE:,})")
    return named(Lookup(states.astype(np.int32)), int(states.max()) + 1, name, "lookup")


def _combined(digits: Array, sizes: Array) -> Array:
    """`mixed_radix` of `digits` [..., D]."""
    return mixed_radix([digits[..., i] for i in range(len(sizes))], sizes)


@pytree
class Features(_Reader):
    indices: Int[Array, " D"]
    sizes: Int[Array, " D"]

    def init(self, observation: Array) -> Array:
        xp, length = numpy_for(observation), observation.shape[-1]
        values = xp.take(observation, self.indices, -1, mode="clip")
        return _combined(symbol(values, self.sizes * (self.indices < length)), self.sizes)


def features(
    indices: ArrayLike, sizes: int | ArrayLike = 2, name: str | None = None
) -> Representation:
    """Takes some entries of a vector observation as the state.

    They are read as the digits of one number, of which the last is the least significant.

    Args:
      indices: which entries to read, counted from 0. An empty list gives `constant`.
      sizes: how many values, from 0, an entry takes: one number, or one for each of `indices`.
      name: its name in tables and legends.

    Returns:
      A representation with a state for each combination of values.

    Example:
      >>> js.representations.features([2, 4], sizes=[2, 3])
      <features 2, 4: 6 states>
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
    """A coordinate's cell is (x - `low`) · `scale`, rounded down and clipped to its `cells`."""

    cells: Array
    low: Array
    scale: Array

    def init(self, observation: Array) -> Array:
        xp, x = numpy_for(observation), _coordinates(observation, self.cells.shape)
        cell = xp.clip((x - self.low) * self.scale, 0, (self.cells - 1).astype(np.float32))
        return _combined(xp.where(x == x, cell, UNREADABLE).astype(np.int32), self.cells.ravel())


def grid(
    cells: ArrayLike,
    low: float | ArrayLike = 0.0,
    high: float | ArrayLike = 1.0,
    name: str | None = None,
) -> Representation:
    """Takes the cell of a continuous observation in a uniform grid as the state.

    The cell of x is ⌊cells · (x - low) / (high - low)⌋. Values past either end are in the end cell.
    For a vector observation, at least one of `cells`, `low` and `high` lists an entry for each
    coordinate.

    Args:
      cells: the number of cells. A coordinate with one cell is ignored.
      low: where the first cell begins.
      high: where the last cell ends.
      name: its name in tables and legends.

    Returns:
      A representation with a state for each cell.

    Example:
      >>> js.representations.grid([4, 3], low=[-1, 0], high=[1, 10])
      <4×3 cells: 12 states>
    """
    given = numbers("cells", cells, int), numbers("low", low), numbers("high", high)
    if len({table.shape for table in given} - {()}) > 1 or any(table.ndim > 1 for table in given):
        raise ValueError("cells, low and high must be numbers, or lists of one length")
    counts, low, high = np.broadcast_arrays(*given)
    check_entries("cells", counts, counts >= 1, "at least 1")
    check_entries("high", high, (low < high) & np.isfinite(high - low), "finite and above low")
    scale = np.asarray(counts / (high - low), np.float32)
    machine = Grid(counts.astype(np.int32), low.astype(np.float32), scale)
    return named(machine, math.prod(counts.ravel().tolist()), name, _grid_name(counts))


def _grid_name(counts: ArrayLike) -> str:
    return "×".join(map(str, np.ravel(counts))) + " cell" + "s" * int(np.max(counts) > 1)


@pytree
class Bins(_Reader):
    """`edges` is [E] or [D, E], padded with NaN."""

    edges: Array
    cells: Array

    def init(self, observation: Array) -> Array:
        x = _coordinates(observation, self.edges.shape[:-1])
        cell = (x[..., None] >= self.edges).sum(-1, dtype=np.int32)
        return _combined(numpy_for(x).where(x == x, cell, np.int32(UNREADABLE)), self.cells)


def bins(edges: Any, name: str | None = None) -> Representation:
    """Takes the cell of a continuous observation between given edges as the state.

    Args:
      edges: the increasing boundaries between cells, so E edges make E + 1 cells. A value on a
        boundary is in the upper cell. For a vector observation, give one list for each coordinate.
      name: its name in tables and legends.

    Returns:
      A representation with a state for each cell.

    Example:
      >>> js.representations.bins([-0.1, 0.0, 0.1])
      <4 cells: 4 states>
    """
    nested = np.iterable(edges) and any(map(np.iterable, edges))
    axes = [numbers("edges", axis) for axis in (edges if nested else [edges])]
    if any(a.ndim != 1 or not np.isfinite(a).all() or (np.diff(a) <= 0).any() for a in axes):
        raise ValueError("edges must be an increasing list, or one such list for each coordinate")
    longest = whole("the number of edges", max(map(len, axes)), 0, _MAX_EDGES)
    table = np.array([[*axis, *[np.nan] * (longest - len(axis))] for axis in axes], np.float32)
    cells = [len(axis) + 1 for axis in axes]
    machine = Bins(table if nested else table[0], np.array(cells, np.int32))
    return named(machine, math.prod(cells), name, _grid_name(cells))


@pytree
class LastAction(_Reader):
    first: Number

    def init(self, observation: Array) -> Array:
        return numpy_for(observation).asarray(self.first)

    def update(self, memory: Array, step: Transition) -> Array:
        return step.action.astype(np.int32)


def action(n_actions: int, first: int = 0, name: str | None = None) -> Representation:
    """Takes the last action as the state.

    Args:
      n_actions: the number of actions, A.
      first: the state before any action is played.
      name: its name in tables and legends.

    Returns:
      A representation with A states.

    Example:
      >>> js.representations.window(2, js.representations.action(3))
      <last 2 actions: 9 states>
    """
    size = whole("n_actions", n_actions, 1, MAX_SIZE)
    return named(LastAction(np.int32(whole("first", first, 0, size - 1))), size, name, "action")


@pytree
class LastReward(_Reader):
    levels: Machine

    def init(self, observation: Array) -> Array:
        return self.levels.init(numpy_for(observation).zeros((), np.float32))

    def update(self, memory: Array, step: Transition) -> Array:
        return self.levels.init(step.reward)


def reward(edges: ArrayLike = (0.5,), name: str | None = None) -> Representation:
    """Takes the level of the last reward as the state.

    The reward is the one that agents see, in [0, 1]. Before the first step it is taken to be 0.

    Args:
      edges: the increasing boundaries between levels, as in `bins`.
      name: its name in tables and legends.

    Returns:
      A representation with one state more than there are edges.

    Example:
      >>> js.representations.reward([0.25, 0.75])
      <reward: 3 states>
    """
    levels = bins(numbers("edges", edges).ravel())
    return named(LastReward(levels.machine), levels.size, name, "reward")
