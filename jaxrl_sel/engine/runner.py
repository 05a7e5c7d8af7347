"""Compiled batches of runs, on any schedule, in pieces that are short enough to interrupt."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_sel._util.pytrees import Array, is_key, without_keys
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.checkpoints import MAX_HORIZON
from jaxrl_sel.engine.state import Record
from jaxrl_sel.ops.precision import count_type

Setting = tuple[World, Agent]
States = Any
"""A batch's `State`, or the list of its leaves. The first leaf is the clock."""
Saved = Sequence[tuple[np.ndarray, Sequence[np.ndarray]]]
"""Some runs [m] of a batch, each time with the leaves [m] of the states that they go on from."""

_GROWTH = 8


class Piece(NamedTuple):
    """What one call of the compiled program did for n runs, which passed M checkpoints in all.

    Attributes:
      steps: how many they took together.
      runs: [M] whose each checkpoint was.
      columns: [M] which it was.
      records: [M] at those.
      findings: [n] by name in the last piece, and None in the others.
      states: the batch's states, on the device. The next piece overwrites them.
    """

    steps: int
    runs: np.ndarray
    columns: np.ndarray
    records: Record
    findings: dict[str, np.ndarray] | None
    states: States


class Runner:
    """Settings that share one program, compiled for a place.

    Attributes:
      width: the most runs in a batch.
      window: the most checkpoints that a run passes in a piece.
    """

    width: int
    window: int

    def pieces(
        self, variants: np.ndarray, seeds: np.ndarray, times: np.ndarray, saved: Saved = ()
    ) -> Iterator[Piece]:
        """Run up to `width` `seeds`, each in the setting of its variant, through `times`."""
        n, setting = len(seeds), self._setting(_padded(variants, self.width))
        states = self._start(setting, _padded(seeds.astype(np.uint32), self.width))
        states = _with_saved(states, saved) if saved else states
        t, (step_budget, seconds) = _clocks(states)[:n], self._first_budget(n)
        stops = _padded(times.astype(count_type()), len(times) + self.window)
        windows = np.lib.stride_tricks.sliding_window_view(stops, self.window)
        done = times.searchsorted(t, "right")
        while True:
            began, ahead = time.perf_counter(), windows[_padded(done, self.width, -1)]
            states, records, spent = self._advance(setting, states, ahead, step_budget)
            before, t = t, _clocks(states)[:n]
            spent = (t - before).max() if spent is None else np.max(spent)
            step_budget = int(spent * min(_GROWTH, seconds / (time.perf_counter() - began)))
            step_budget = min(max(1, step_budget), MAX_HORIZON)
            reached = times.searchsorted(t, "right")
            runs, slots = np.nonzero(np.arange(self.window) < (reached - done)[:, None])
            passed = jax.tree.map(partial(_entries, runs * self.window + slots), records)
            found = self._findings(setting, states) if reached.min() == len(times) else None
            found = jax.tree.map(lambda table: np.asarray(table)[:n], found)
            yield Piece(sum((t - before).tolist()), runs, done[runs] + slots, passed, found, states)
            if found is not None:
                return
            done = reached

    def _setting(self, variants: np.ndarray) -> Any:
        raise NotImplementedError

    def _start(self, setting: Any, seeds: np.ndarray) -> States:
        raise NotImplementedError

    def _advance(
        self, setting: Any, states: States, times: np.ndarray, step_budget: int
    ) -> tuple[States, Record, Array | None]:
        """The states, the records, and the budget that was spent if that is not the steps kept."""
        raise NotImplementedError

    def _findings(self, setting: Any, states: States) -> dict[str, Array]:
        raise NotImplementedError

    def _first_budget(self, n: int) -> tuple[int, float]:
        """The step budget of the first piece of `n` runs, and the seconds to aim at for each."""
        raise NotImplementedError


def _padded(values: np.ndarray, length: int, filler: int = 0) -> np.ndarray:
    return np.concatenate([values, np.full(length - len(values), filler, values.dtype)])


def _entries(indices: np.ndarray, table: Array) -> np.ndarray:
    return np.asarray(table).reshape(-1, *table.shape[2:]).take(indices, 0)


def _clocks(states: States) -> np.ndarray:
    return np.array(jax.tree.leaves(states)[0], np.int64)


def on_host(states: States) -> list[np.ndarray]:
    """The leaves of `states` in NumPy, where they last only until the next piece."""
    return [np.asarray(without_keys(leaf)) for leaf in jax.tree.leaves(states)]


def _with_saved(states: States, saved: Saved) -> States:
    leaves, structure = jax.tree.flatten(states)
    for i, leaf in enumerate(leaves):
        table: Any = np.array(without_keys(leaf))
        for runs, saved_leaves in saved:
            table[runs] = saved_leaves[i]
        if is_key(leaf):
            table = jax.random.wrap_key_data(table, impl=jax.random.key_impl(leaf))
        leaves[i] = jax.device_put(table, leaf.sharding)
    return jax.tree.unflatten(structure, leaves)


def bytes_of(tree: Any) -> int:
    return sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(tree))
