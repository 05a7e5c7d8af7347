"""Carries out checked sweeps, on one host or several, and gathers their results."""

import math
import platform
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache, partial
from importlib.metadata import version
from os import PathLike
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_sel._util.checks import check_size, flag, one_of, whole
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.adapter import check_coverage
from jaxrl_sel.engine.devices import Placement, Work, choose_placement
from jaxrl_sel.engine.status import warn_of_trap
from jaxrl_sel.results.merging import SOLVED, joined
from jaxrl_sel.results.parts import Shard
from jaxrl_sel.results.results import Results
from jaxrl_sel.sweeping import hosts
from jaxrl_sel.sweeping.facts import facts_of, measurements
from jaxrl_sel.sweeping.job_groups import run_jobs, threads_for
from jaxrl_sel.sweeping.jobs import Job
from jaxrl_sel.sweeping.resume.checkpointer import Checkpointer
from jaxrl_sel.sweeping.resume.folder import ResumeFolder, opened
from jaxrl_sel.version import __version__

MAX_RECORDS = 10**8  # agents × seeds × checkpoints, at about 60 bytes each
_MAX_SHARDS = 10**6
_MEASURED_ALONE, _MEASURED_TOGETHER = 100, 1000  # states


class Planned(NamedTuple):
    """One world, its agents by label, its seeds and its checkpoints, under a name for `resume`."""

    env: World
    agents: Mapping[str, Any]
    seeds: np.ndarray
    times: np.ndarray
    name: str = ""


class Options(NamedTuple):
    """The options of `sweep`."""

    coverage: bool = False
    record: Any = None
    measure: bool = False
    progress: bool = True
    cores: int | None = None
    device: str | None = None
    schedule: str | None = None
    shard: tuple[int, int] | None = None
    resume: str | PathLike[str] | None = None
    rerun: Sequence[str] = ()

    def placement(self, work: Work | None = None) -> Placement:
        return choose_placement(self.device, self.schedule, self.cores, work)


def run_sweeps(plans: Sequence[Planned], options: Options) -> list[Results]:
    """The results of `plans`, which all have the same seeds."""
    if options.resume is None and options.rerun:
        raise ValueError("rerun drops saved runs, so it needs resume")
    folder = nullcontext() if options.resume is None else opened(options.resume, options.rerun)
    with folder as progress:
        return Prepared(plans, options, progress).run(stacklevel=3)


class Prepared:
    """Sweeps of the same seeds that have passed every check, and have changed nothing yet."""

    def __init__(
        self, plans: Sequence[Planned], options: Options, progress: ResumeFolder | None
    ) -> None:
        self.plans, self.options, self.progress = plans, options, progress
        self.placement = options.placement()
        self.seeds, self.shard = plans[0].seeds, None
        if options.shard is not None:
            self.seeds, self.shard = shard_of(self.seeds, options.shard)
            if not len(self.seeds):
                raise ValueError(f"shard {options.shard} has no seeds")
        shape = len(self.seeds), sum(len(plan.agents) * len(plan.times) for plan in plans)
        check_size("the results, by seed and by agent's checkpoint,", shape, MAX_RECORDS)
        flag("measure", options.measure)
        for plan in plans:
            warn_of_trap(plan.env, stacklevel=4)
        self.own, self.facts = hosts.own_seeds(self.seeds), [facts_of(plan.env) for plan in plans]
        self.jobs = [self._jobs(plan) for plan in plans] if len(self.own) else []
        if self.jobs:
            threads_for([job for jobs in self.jobs for job in jobs], self.placement)
        for plan, jobs, facts in zip(plans, self.jobs, self.facts, strict=False):
            if progress is not None:
                _attach(progress, plan, jobs, {k: v for k, v in facts.items() if k not in SOLVED})

    def _jobs(self, plan: Planned) -> list[Job]:
        records, coverage = self.options.record, flag("coverage", self.options.coverage)
        if coverage:
            check_coverage(plan.agents.values())
        if not isinstance(records, Mapping):
            records = dict.fromkeys(plan.agents, records)
        for label in records:
            one_of("agent in record", label, plan.agents)
        jobs = []
        for label, agent in plan.agents.items():
            began = time.perf_counter()
            jobs.append(
                job := Job(
                    label, plan.env, agent, self.own, plan.times, coverage, records.get(label)
                )
            )
            job.fit()
            job.compile_seconds = time.perf_counter() - began
        return jobs

    def run(self, stacklevel: int = 2) -> list[Results]:
        parts = [[own] for own in self._run_own()] or [[] for _ in self.plans]
        alone = jax.process_count() == 1
        finished = [
            part[0] if alone else joined(hosts.gathered(part), self.seeds) for part in parts
        ]
        for results in finished:
            for message in results.warnings():
                warnings.warn(message, RuntimeWarning, stacklevel=stacklevel + 1)
        return finished

    def by_placement(self) -> dict[Placement, list[Job]]:
        """This host's jobs, by where they run."""
        every, by_placement = [job for jobs in self.jobs for job in jobs], defaultdict(list)
        sharing = Counter(job.program for job in every)
        for job in every:
            work = Work(job.agent, sharing[job.program] * len(job.seeds), int(job.times[-1]))
            by_placement[self.options.placement(work)].append(job)
        return by_placement

    def _run_own(self) -> list[Results]:
        """This host's part of each sweep, or nothing if it has no seeds."""
        every = [job for jobs in self.jobs for job in jobs]
        if self.progress is not None and every:
            self.progress.begin()
            for job in every:
                job.checkpointer.restore()
        most = _MEASURED_ALONE if len(self.plans) == 1 else _MEASURED_TOGETHER
        measure = partial(measurements, most_states=math.inf if self.options.measure else most)
        pool = ThreadPoolExecutor(1)  # which works while XLA compiles
        try:
            measured = pool.map(measure, (plan.env for plan in self.plans), self.facts)
            shown = self.options.progress and hosts.is_first()
            for placement, jobs in self.by_placement().items():
                run_jobs(jobs, placement, self.progress, shown=shown)
            return [
                Results(
                    plan.times,
                    self.own,
                    {job.label: job.results() for job in jobs},
                    facts | more,
                    dict(_versions()),
                    self.shard,
                )
                for plan, jobs, facts, more in zip(
                    self.plans, self.jobs, self.facts, measured, strict=False
                )
            ]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _attach(
    progress: ResumeFolder, plan: Planned, jobs: Sequence[Job], world: dict[str, Any]
) -> None:
    """Give each job its keeper, if what is saved is of the same job."""
    snapshot_stores = progress.snapshot_stores(plan.name, plan.agents)
    for job in jobs:
        try:
            job.checkpointer = Checkpointer(job, snapshot_stores[job.label], world)
        except ValueError as error:
            raise progress.refusal(job.label, error) from error


def shard_of(seeds: np.ndarray, shard: Any) -> tuple[np.ndarray, Shard]:
    """The seeds of `shard`, which is (I, N), and what its results record of it."""
    if np.shape(shard) != (2,):
        raise ValueError(f"shard is {shard!r}; it must be a pair (I, N)")
    count = whole("the number of shards", shard[1], 1, _MAX_SHARDS)
    number = whole(f"the shard's number, among {count},", shard[0], 0, count - 1)
    filled = tuple(np.unique(seeds % count).tolist())
    return seeds[seeds % count == number], Shard(number, count, len(seeds), filled)


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("jax", "jaxlib", "numpy")}
    return {"jaxrl_sel": __version__, **packages, "python": platform.python_version()}
