"""Runs the agents of a sweep, in batches of seeds on several threads."""

import dataclasses
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxrl_sel.core.adapter import as_agent
from jaxrl_sel.core.checks import check_size
from jaxrl_sel.core.planner import Room
from jaxrl_sel.core.protocols import World, describe, guesses_sizes
from jaxrl_sel.engine.batches import Piece, Runner
from jaxrl_sel.engine.faults import FATAL, refuse_bad_input, room_needed
from jaxrl_sel.results.data import SEEN, AgentResults

MAX_NUMBERS = 2 * 10**9  # in one agent's curves, some of which have an entry for each model
_BATCHES_PER_CORE = 4  # so that no core waits long for the last batch


class Job:
    """One agent's runs, filled in batch by batch from several threads.

    If a run outgrows tables whose size was a guess, all are begun again with more room.
    """

    def __init__(
        self, env: World, learner: Any, seeds: np.ndarray, times: np.ndarray, coverage: bool
    ) -> None:
        self.env, self.learner, self.coverage = env, learner, coverage
        self.seeds, self.times, self.half = seeds, times, int(times[-1]) // 2
        self.stops = np.union1d(times, [self.half or 1])  # late figures need the halfway point
        self.seconds = self.compile_seconds = 0.0
        self.needed, self.lock = Room(), threading.Lock()

    def compile(self) -> "Job":
        began, self.room = time.perf_counter(), self.needed
        self.curves: dict[str, np.ndarray] = {}
        self.findings: dict[str, np.ndarray] = {}
        self.agent = as_agent(self.learner, self.env, self.coverage, self.room)
        self.runner = Runner(self.env, self.agent)
        shape = (len(self.seeds), len(self.stops), self.runner.record_size)
        check_size("an agent's curves, by seed, checkpoint and figure,", shape, MAX_NUMBERS)
        self.compile_seconds += time.perf_counter() - began
        return self

    @property
    def outgrown(self) -> bool:
        return self.needed != self.room

    def split(self, cores: int) -> list[np.ndarray]:
        """The rows of each batch: as many batches for each core, of nearly equal size."""
        each = max(_BATCHES_PER_CORE, -(-len(self.seeds) // (cores * self.runner.width)))
        return np.array_split(np.arange(len(self.seeds)), min(each * cores, len(self.seeds)))

    def run(self, rows: np.ndarray, report: Callable[[int], Any], stop: threading.Event) -> None:
        began, pieces = time.perf_counter(), self.runner.pieces(self.seeds[rows], self.stops)
        while not (stop.is_set() or self.outgrown) and (piece := next(pieces, None)):
            refuse_bad_input(self.learner, piece.records.diagnostics)
            needed = room_needed(self.agent, self.room, piece.records.diagnostics)
            with self.lock:
                self.needed = Room(*map(max, self.needed, needed))
                self._keep(rows, piece)
                report(piece.steps * len(rows))
        with self.lock:
            self.seconds += time.perf_counter() - began

    def _keep(self, rows: np.ndarray, piece: Piece) -> None:
        sums = {name: total.precise_value() for name, total in piece.records.sums.items()}
        if "gap_regret" in sums:
            sums["gap_regret"] *= float(self.env.gap_scale)
        for name, values in (sums | piece.records.diagnostics).items():
            if name not in FATAL:
                shape = (len(self.seeds), len(self.stops), *values.shape[2:])
                _table(self.curves, name, shape, values)[rows, piece.columns] = values
        for name, values in piece.findings.items():
            _table(self.findings, name, (len(self.seeds), *values.shape[1:]), values)[rows] = values

    def _late(self, name: str) -> np.ndarray:
        """[seeds] a curve's growth per step over the last half of the run."""
        if (curve := self.curves.get(name)) is None:
            return np.full(len(self.seeds), np.nan)
        early = curve[:, self.stops.searchsorted(self.half)] if self.half else 0
        return (curve[:, -1] - early) / (self.times[-1] - self.half)

    def results(self) -> AgentResults:
        late, asked = (
            (self._late("reward"), self._late("gap_regret")),
            self.stops.searchsorted(self.times),
        )
        curves = {name: self.curves.pop(name).take(asked, 1) for name in list(self.curves)}
        about = describe(self.learner)
        if guesses_sizes(self.agent):
            about = dataclasses.replace(
                about, settings={**about.settings, "states": SEEN}, proof=False
            )
        return AgentResults(about, curves, self.findings, *late, self.seconds, self.compile_seconds)


def _table(
    tables: dict[str, np.ndarray], name: str, shape: tuple[int, ...], like: Any
) -> np.ndarray:
    if name not in tables:
        tables[name] = np.empty(shape, like.dtype)
    return tables[name]


def run_jobs(jobs: Sequence[Job], cores: int, *, progress: bool) -> None:
    """Compile and run all of `jobs`. Ctrl-C or an error stops them within a piece."""
    pool, stop = ThreadPoolExecutor(cores), threading.Event()
    try:
        while jobs:
            steps = sum(len(job.seeds) * int(job.times[-1]) for job in jobs)
            with tqdm(
                total=steps, unit="step", unit_scale=True, leave=False, disable=not progress
            ) as bar:
                batches = []
                for compiled in [pool.submit(job.compile) for job in jobs]:
                    job = _await(compiled)
                    batches += [
                        pool.submit(job.run, rows, bar.update, stop) for rows in job.split(cores)
                    ]
                for batch in batches:
                    _await(batch)
            jobs = [job for job in jobs if job.outgrown]
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _await(future: Future) -> Any:
    while not future.done():
        wait([future], timeout=0.1)  # on Windows, Ctrl-C cannot break an endless wait
    return future.result()
