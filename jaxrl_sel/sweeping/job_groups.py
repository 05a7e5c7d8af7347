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
from jaxrl_sel.engine.devices import Placement, all_cores, host_memory
from jaxrl_sel.engine.runner import Piece, Runner, on_host
from jaxrl_sel.engine.sequential.runner import LeapingRunner, SequentialRunner
from jaxrl_sel.engine.status import growth_needed, refuse_bad_input
from jaxrl_sel.sweeping.jobs import Job
from jaxrl_sel.sweeping.resume.folder import SECONDS, ResumeFolder

_BRIEF = 10**5  # steps for a core that take about as long as starting a batch does
_BATCHES_PER_CORE = 4  # so that no core waits long for the last batch
_COPIES = 6  # of a run's state that planning and saving hold at once
_GRACE_SECONDS = 5.0  # for a batch that was stopped to hand over its states


class JobGroup:
    """Jobs that have the same compiled program, so that their runs can go into the same batches.

    Several threads may run its batches at once.

    Attributes:
      variants: [runs] the index of each run's job.
      rows: [runs] the index of each run's seed in that job.
      outgrown: whether some run met more states than its tables hold, so that the jobs must begin
        again with larger ones.
      out_of_memory: whether a batch found too little memory on the GPU, as when another process
        took some. The unfinished runs then go into smaller batches.
    """

    def __init__(self, jobs: Sequence[Job], placement: Placement) -> None:
        began, self.jobs, self.placement = time.perf_counter(), jobs, placement
        self.growth, self.outgrown, self.lock = jobs[0].growth, False, threading.Lock()
        self.out_of_memory = False
        self.variants = np.repeat(np.arange(len(jobs)), [len(job.unfinished) for job in jobs])
        self.rows = np.concatenate([job.unfinished for job in jobs])
        self.seeds = np.concatenate([job.seeds[job.unfinished] for job in jobs])
        settings, size = [(job.env, job.agent) for job in jobs], jobs[0].state_bytes
        one_by_one = LeapingRunner if jobs[0].leaping else SequentialRunner
        self.runner: Runner = (
            BatchedRunner(settings, placement, size, len(self.rows), jobs[0].max_batch)
            if placement.batched
            else one_by_one(settings[0], placement, size)
        )
        for job in jobs:
            job.compile_seconds += (time.perf_counter() - began) / len(jobs)

    def split(self) -> list[np.ndarray]:
        """The runs of each batch. Batches are of nearly equal size, and each core gets as many."""
        n_runs = len(self.rows)
        cores = 1 if self.placement.batched else self.placement.cores
        is_brief = n_runs * int(self.jobs[0].stops[-1]) <= cores * _BRIEF
        fewest = 1 if self.placement.batched or is_brief else _BATCHES_PER_CORE
        per_core = max(fewest, -(-n_runs // (cores * self.runner.width)))
        return np.array_split(np.arange(n_runs), min(per_core * cores, n_runs))

    def run(self, batch: np.ndarray, report: Callable[[int], Any], stop: threading.Event) -> None:
        """Run one batch of `split` until it ends or `stop` is set, and `report` its steps."""
        try:
            if not self.out_of_memory:
                self._run(batch, report, stop)
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            per_device = self.runner.width // len(self.placement.devices)
            can_shrink = self.placement.batched and per_device != 1
            if "RESOURCE_EXHAUSTED" not in str(error) or not can_shrink:
                raise
            self.out_of_memory = True
            for job in self.jobs:
                job.max_batch = per_device // 2

    def _run(self, batch: np.ndarray, report: Callable[[int], Any], stop: threading.Event) -> None:
        variants, rows = self.variants[batch], self.rows[batch]
        runs_by_job = [(self.jobs[v], np.flatnonzero(variants == v)) for v in np.unique(variants)]
        begun = ((job, runs[job.t[rows[runs]] > 0]) for job, runs in runs_by_job)
        saved = [(runs, job.checkpointer.states(rows[runs])) for job, runs in begun if len(runs)]
        pieces = self.runner.pieces(variants, self.seeds[batch], self.jobs[0].stops, saved)
        last_save = last_piece = time.perf_counter()
        stopped = stop.is_set()
        while not (stopped or self.outgrown) and (piece := next(pieces, None)):
            seconds, last_piece = time.perf_counter() - last_piece, time.perf_counter()
            with self.lock:
                for job, runs in runs_by_job:
                    job.seconds += seconds * len(runs) / len(batch)
                    self._hand_over(job, runs, rows, piece)
                report(len(piece.runs) if self.jobs[0].leaping else piece.steps)
            stopped = stop.is_set()
            due = stopped or piece.findings is not None or last_piece > last_save + SECONDS
            if due and self.jobs[0].checkpointer and not self.outgrown:
                last_save, leaves = last_piece, on_host(piece.states)
                for job, runs in runs_by_job:
                    job.checkpointer.put(rows[runs], [leaf[runs] for leaf in leaves])

    def _hand_over(self, job: Job, runs: np.ndarray, rows: np.ndarray, piece: Piece) -> None:
        """Give a job the part of `piece` that is from its `runs`, which are consecutive."""
        passed = slice(*piece.runs.searchsorted([runs[0], runs[-1] + 1]))
        records = jax.tree.map(lambda table: table[passed], piece.records)
        refuse_bad_input(job.learner, records.diagnostics)
        if (needed := growth_needed(job.agent, self.growth, records.diagnostics)) != self.growth:
            self.outgrown = True
            for other in self.jobs:
                other.growth = TableGrowth(*map(max, other.growth, needed))
        job.add_records(rows[piece.runs[passed]], piece.columns[passed], records)
        if piece.findings is not None:
            findings = {name: table[runs] for name, table in piece.findings.items()}
            job.finish(rows[runs], findings, self.placement.backend)


def threads_for(jobs: Sequence[Job], placement: Placement) -> int:
    """How many batches to run at once. It raises if the fitted `jobs` do not fit in memory."""
    curves, memory = sum(job.curve_bytes for job in jobs), host_memory()
    per_run = _COPIES * max(job.state_bytes for job in jobs)
    if curves + per_run > memory:
        raise ValueError(
            f"this sweep needs about {curves / 1e9:,.1f} GB for its curves and "
            f"{per_run / 1e9:,.1f} GB for a run, and this machine has {memory / 1e9:,.1f} GB; "
            "use fewer seeds or checkpoints, shards, or a smaller world"
        )
    return 1 if placement.batched else int(min(placement.cores, (memory - curves) // per_run))


def run_jobs(
    jobs: Sequence[Job], placement: Placement, resume: ResumeFolder | None, *, shown: bool
) -> None:
    """Compile and run the fitted `jobs`. Ctrl-C or an error stops them within one `Piece`."""
    while jobs := [job for job in jobs if len(job.unfinished)]:
        steps, unit = sum(map(_work_left, jobs)), "checkpoint" if jobs[0].leaping else "step"
        style = {"unit": unit, "unit_scale": True, "leave": False, "disable": not shown}
        with tqdm(desc=f"On {placement}", total=steps, **style) as bar:
            job_groups = _run_once(jobs, placement, resume, bar)
        for job in (job for group in job_groups if group.outgrown for job in group.jobs):
            job.fit()


def _work_left(job: Job) -> int:
    """Its steps to go, or if it leaps its cuts, on which its time then depends."""
    t = job.t[job.unfinished]
    left = len(job.stops) - job.stops.searchsorted(t, "right") if job.leaping else job.times[-1] - t
    return int(left.sum())


def _run_once(
    jobs: Sequence[Job],
    placement: Placement,
    resume: ResumeFolder | None,
    bar: tqdm,
) -> list[JobGroup]:
    alike, threads = defaultdict(list), threads_for(jobs, placement)
    for job in jobs:
        alike[job.program if placement.batched else job].append(job)
    # With a thread for each core, the last program would often compile alone. A user who has
    # limited the cores gets no more threads than that.
    compilers = placement.cores * (2 if placement.cores == all_cores() else 1)
    pool, stop = ThreadPoolExecutor(compilers), threading.Event()
    running = pool if threads == compilers else ThreadPoolExecutor(threads)
    job_groups, batches = [], list[Future]()
    result = partial(_await, resume)
    try:
        compiling = [pool.submit(g[0].context.bind(JobGroup), g, placement) for g in alike.values()]
        for future, (job, *_) in zip(compiling, alike.values(), strict=True):
            bar.set_postfix_str(f"compiling {job.label}")
            job_groups.append(group := result(future))
            run = group.jobs[0].context.bind(group.run)
            batches += [running.submit(run, batch, bar.update, stop) for batch in group.split()]
        bar.set_postfix_str("")
        for batch in batches:
            result(batch)
    finally:
        stop.set()
        for executor in (pool, running):
            executor.shutdown(wait=False, cancel_futures=True)
        if resume:
            wait([batch for batch in batches if batch.running()], _GRACE_SECONDS)
            resume.save()
    return job_groups


def _await(resume: ResumeFolder | None, future: Future) -> Any:
    """The result of `future`. While it waits, this thread does all the saving."""
    while True:
        done, _ = wait([future], timeout=0.1)  # on Windows, Ctrl-C cannot break an endless wait
        if resume:
            resume.save(if_due=True)
        if done:
            return future.result()
