"""Runs a sweep's jobs: compiles those that share a program once, and hands out their batches."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.engine.batched.runner import BatchedRunner
from jaxrl_sel.engine.devices import Placement, host_memory
from jaxrl_sel.engine.runner import Piece, Runner, on_host
from jaxrl_sel.engine.sequential.runner import SequentialRunner
from jaxrl_sel.engine.status import growth_needed, refuse_bad_input
from jaxrl_sel.sweeping.jobs import Job
from jaxrl_sel.sweeping.resume.folder import SECONDS, ResumeFolder

_BATCHES_PER_CORE = 4  # so that no core waits long for the last batch
_COPIES = 6  # of a run's state, which it takes to plan and to save
_PARTING = 5.0  # seconds that a batch has, once it is stopped, to hand over its states


class JobGroup:
    """Jobs whose runs go into the same batches. Several threads may run those at once.

    Attributes:
      variants: [runs] the job of each run.
      rows: [runs] the place of its seed in that job.
      outgrown: whether some run outgrew its tables, so that the jobs must begin again.
      out_of_memory: whether a batch found too little memory on the GPU, as when another process
        took some. The runs that have not ended then go into smaller batches.
    """

    def __init__(self, jobs: Sequence[Job], placement: Placement) -> None:
        began, self.jobs, self.placement = time.perf_counter(), jobs, placement
        self.growth, self.outgrown, self.lock = jobs[0].growth, False, threading.Lock()
        self.out_of_memory = False
        self.variants = np.repeat(np.arange(len(jobs)), [len(job.left) for job in jobs])
        self.rows = np.concatenate([job.left for job in jobs])
        self.seeds = np.concatenate([job.seeds[job.left] for job in jobs])
        settings, size = [(job.env, job.agent) for job in jobs], jobs[0].state_bytes
        self.runner: Runner = (
            BatchedRunner(settings, placement, size, len(self.rows), jobs[0].max_batch)
            if placement.batched
            else SequentialRunner(settings[0], placement, size)
        )
        for job in jobs:
            job.compile_seconds += (time.perf_counter() - began) / len(jobs)

    def split(self) -> list[np.ndarray]:
        """The runs of each batch, in batches of nearly equal size, and as many for each core."""
        n_runs = len(self.rows)
        cores, fewest = (
            (1, 1) if self.placement.batched else (self.placement.cores, _BATCHES_PER_CORE)
        )
        each = max(fewest, -(-n_runs // (cores * self.runner.width)))
        return np.array_split(np.arange(n_runs), min(each * cores, n_runs))

    def run(self, batch: np.ndarray, report: Callable[[int], Any], stop: threading.Event) -> None:
        """Run one batch of `split` until it ends or is told to `stop`, and `report` its steps."""
        try:
            if not self.out_of_memory:
                self._run(batch, report, stop)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            each = self.runner.width // len(self.placement.devices)
            if "RESOURCE_EXHAUSTED" not in str(error) or not self.placement.batched or each == 1:
                raise
            self.out_of_memory = True
            for job in self.jobs:
                job.max_batch = each // 2

    def _run(self, batch: np.ndarray, report: Callable[[int], Any], stop: threading.Event) -> None:
        variants, rows = self.variants[batch], self.rows[batch]
        owners = [(self.jobs[v], np.flatnonzero(variants == v)) for v in np.unique(variants)]
        begun = ((job, own[job.t[rows[own]] > 0]) for job, own in owners)
        saved = [(own, job.checkpointer.states(rows[own])) for job, own in begun if len(own)]
        pieces = self.runner.pieces(variants, self.seeds[batch], self.jobs[0].stops, saved)
        kept = latest = time.perf_counter()
        stopped = stop.is_set()
        while not (stopped or self.outgrown) and (piece := next(pieces, None)):
            seconds, latest = time.perf_counter() - latest, time.perf_counter()
            with self.lock:
                for job, own in owners:
                    job.seconds += seconds * len(own) / len(batch)
                    self._keep(job, own, rows, piece)
                report(piece.steps)
            stopped = stop.is_set()
            due = stopped or piece.findings is not None or latest > kept + SECONDS
            if due and self.jobs[0].checkpointer and not self.outgrown:
                kept, states = latest, on_host(piece.states)
                for job, own in owners:
                    job.checkpointer.keep(
                        rows[own], jax.tree.map(lambda x, own=own: x[own], states)
                    )

    def _keep(self, job: Job, own: np.ndarray, rows: np.ndarray, piece: Piece) -> None:
        """Hand a job the part of `piece` that is from its `own` runs, which lie side by side."""
        passed = slice(*piece.runs.searchsorted([own[0], own[-1] + 1]))
        records = jax.tree.map(lambda table: table[passed], piece.records)
        refuse_bad_input(job.learner, records.diagnostics)
        if (needed := growth_needed(job.agent, self.growth, records.diagnostics)) != self.growth:
            self.outgrown = True
            for each in self.jobs:
                each.growth = TableGrowth(*map(max, each.growth, needed))
        job.keep(rows[piece.runs[passed]], piece.columns[passed], records)
        if piece.findings is not None:
            findings = {name: table[own] for name, table in piece.findings.items()}
            job.finish(rows[own], findings, self.placement.backend)


def threads_for(jobs: Sequence[Job], placement: Placement) -> int:
    """How many batches to run at once. It refuses fitted `jobs` that the memory cannot hold."""
    curves, memory = sum(job.curve_bytes for job in jobs), host_memory()
    each = _COPIES * max(job.state_bytes for job in jobs)
    if curves + each > memory:
        raise ValueError(
            f"this sweep needs about {curves / 1e9:,.1f} GB for its curves and "
            f"{each / 1e9:,.1f} GB for a run, and this machine has {memory / 1e9:,.1f} GB; "
            "use fewer seeds or checkpoints, shards, or a smaller world"
        )
    return 1 if placement.batched else int(min(placement.cores, (memory - curves) // each))


def run_jobs(
    jobs: Sequence[Job], placement: Placement, progress: ResumeFolder | None, *, shown: bool
) -> None:
    """Compile and run the fitted `jobs`. Ctrl-C or an error stops them within a piece."""
    while jobs := [job for job in jobs if len(job.left)]:
        steps = sum(int((job.times[-1] - job.t[job.left]).sum()) for job in jobs)
        style = {"unit": "step", "unit_scale": True, "leave": False, "disable": not shown}
        with tqdm(desc=f"On {placement}", total=steps, **style) as bar:
            job_groups = _run_once(jobs, placement, progress, bar.update)
        for job in (job for group in job_groups if group.outgrown for job in group.jobs):
            job.fit()


def _run_once(
    jobs: Sequence[Job],
    placement: Placement,
    progress: ResumeFolder | None,
    report: Callable[[int], Any],
) -> list[JobGroup]:
    groups, threads = defaultdict(list), threads_for(jobs, placement)
    for job in jobs:
        groups[job.program if placement.batched else job].append(job)
    pool, stop = ThreadPoolExecutor(placement.cores), threading.Event()
    running = pool if threads == placement.cores else ThreadPoolExecutor(threads)
    job_groups, batches = [], list[Future]()
    result = partial(_await, progress)
    try:
        for made in [
            pool.submit(own[0].context.bind(JobGroup), own, placement) for own in groups.values()
        ]:
            job_groups.append(group := result(made))
            run = group.jobs[0].context.bind(group.run)
            batches += [running.submit(run, batch, report, stop) for batch in group.split()]
        for batch in batches:
            result(batch)
    finally:
        stop.set()
        for each in (pool, running):
            each.shutdown(wait=False, cancel_futures=True)
        if progress:
            wait([batch for batch in batches if batch.running()], _PARTING)
            progress.save()
    return job_groups


def _await(progress: ResumeFolder | None, future: Future) -> Any:
    """A result. Meanwhile this thread does all the saving."""
    while True:
        done, _ = wait([future], timeout=0.1)  # on Windows, Ctrl-C cannot break an endless wait
        if progress:
            progress.save(if_due=True)
        if done:
            return future.result()
