"""Many seeds of one agent, in pieces that are short enough to interrupt."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.kernel import one_kernel
from jaxrl_sel.core.protocols import Agent, World
from jaxrl_sel.core.trees import Array, store, take
from jaxrl_sel.engine.checkpoints import WINDOW, padded
from jaxrl_sel.engine.sequential import Record, State, advance, blank_records, findings, start
from jaxrl_sel.engine.streams import key_of_seed

_BATCH_BYTES = 2**20
_MAX_BATCH = 32
_PIECE_SECONDS = 0.2
_FIRST_PIECE_BYTES = 2**27  # at first each step may end an episode, and planning reads every table
_GROWTH = 8
_BYTES_PER_SECOND = 5e7  # each piece copies its states, so large ones get longer pieces


@jax.jit
def _start(world: World, agent: Agent, seeds: Array) -> State:
    return one_kernel(jax.lax.map, lambda seed: start(world, agent, key_of_seed(seed)), seeds)


@partial(jax.jit, donate_argnames="states")
def _advance(
    world: World, agent: Agent, states: State, count: Array, times: Array
) -> tuple[State, Record]:
    """Advance the first `count` runs of a batch, one after another."""

    def in_turn() -> tuple[State, Record]:
        def one(i: Array, batch: tuple[State, Record]) -> tuple[State, Record]:
            return store(batch, i, advance(world, agent, take(batch[0], i), times))

        records = blank_records(world, agent, take(states, 0), (len(states.t), len(times)))
        return jax.lax.fori_loop(jnp.int32(0), count, one, (states, records))

    return one_kernel(in_turn)


@jax.jit
def _findings(agent: Agent, states: State) -> dict[str, Array]:
    return jax.vmap(partial(findings, agent))(states)


class Piece(NamedTuple):
    """A stretch of a batch's runs, on the host.

    Attributes:
      steps: how many each seed took.
      columns: the checkpoints that it passed.
      records: [seeds, columns] at those.
      findings: [seeds] by name, in the last piece.
    """

    steps: int
    columns: slice
    records: Record
    findings: dict[str, np.ndarray]


class Runner:
    """One agent in one world, compiled for the CPU. Several threads may use it at once.

    Attributes:
      width: the most seeds in a batch. It depends on neither the seeds nor the horizon.
      record_size: how many numbers a checkpoint keeps of a run.
    """

    def __init__(self, world: World, agent: Agent) -> None:
        self._setting = jax.device_put((world, agent), jax.devices("cpu")[0])
        one = jax.eval_shape(_start, *self._setting, np.zeros(1, np.uint32))
        self._bytes = sum(math.prod(x.shape) * x.dtype.itemsize for x in jax.tree.leaves(one))
        self.width = min(_MAX_BATCH, max(1, _BATCH_BYTES // self._bytes))
        nothing = np.zeros(WINDOW, np.int32)
        states, records = _advance(*self._setting, self._begin([]), np.int32(0), nothing)
        jax.block_until_ready(_findings(self._setting[1], states))
        self.record_size = sum(x[0, 0].size for x in map(np.asarray, jax.tree.leaves(records)))

    def _begin(self, seeds: np.ndarray | list[int]) -> State:
        spare = self.width - len(seeds)
        return _start(*self._setting, np.pad(np.asarray(seeds, np.uint32), (0, spare)))

    def pieces(self, seeds: np.ndarray, times: np.ndarray) -> Iterator[Piece]:
        """Run up to `width` seeds through `times`, about a fifth of a second at a time."""
        states, t, done = self._begin(seeds), 0, 0
        length = max(1, _FIRST_PIECE_BYTES // (self._bytes * len(seeds)))
        seconds = max(_PIECE_SECONDS, self._bytes * len(seeds) / _BYTES_PER_SECOND)
        while done < len(times):
            ahead = times[done : done + WINDOW]
            until = min(t + length, int(ahead[-1]))
            passed = ahead[ahead <= until]
            began = time.perf_counter()
            stops = padded(np.union1d(passed, [until]))
            states, records = _advance(*self._setting, states, np.int32(len(seeds)), stops)
            part = np.s_[: len(seeds), : len(passed)]
            records = jax.tree.map(lambda x, part=part: np.asarray(x)[part], records)
            pace = seconds / (time.perf_counter() - began)
            found = _findings(self._setting[1], states) if until == times[-1] else {}
            kept = {name: np.asarray(table)[: len(seeds)] for name, table in found.items()}
            yield Piece(until - t, slice(done, done + len(passed)), records, kept)
            length = max(1, int((until - t) * min(_GROWTH, pace)))
            t, done = until, done + len(passed)
