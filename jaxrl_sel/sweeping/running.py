"""Runs checked sweeps, on one host or several, and gathers their results."""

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
from jaxrl_sel.engine.leaping.limits import leaps
from jaxrl_sel.engine.status import warn_of_world
from jaxrl_sel.ops.vectorised import on_cpu
from jaxrl_sel.results.merging import SOLVED, joined
from jaxrl_sel.results.parts import Shard
from jaxrl_sel.results.results import Results
from jaxrl_sel.sweeping import hosts
from jaxrl_sel.sweeping.facts import facts_of, measurements
from jaxrl_sel.sweeping.job_groups import run_jobs, threads_for
from jaxrl_sel.sweeping.jobs import Job
from jaxrl_sel.sweeping.leaping_hint import suggest_leaping
from jaxrl_sel.sweeping.resume.checkpointer import Checkpointer
from jaxrl_sel.sweeping.resume.folder import ResumeFolder, opened
from jaxrl_sel.version import __version__
from jaxrl_sel.versioning.program_cache import keeping_programs

MAX_RECORDS = 10**8  # agents × seeds × checkpoints, at about 60 bytes each
_MAX_SHARDS = 10**6
# The diameter is computed by default up to this many states, for one world and for several.
_MEASURED_ALONE, _MEASURED_TOGETHER = 100, 1000


class SweepPlan(NamedTuple):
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


def run_sweeps(plans: Sequence[SweepPlan], options: Options) -> list[Results]:
    """The results of `plans`, which all have the same seeds."""
    if options.resume is None and options.rerun:
        raise ValueError("rerun drops saved runs, so it needs resume")
    folder = nullcontext() if options.resume is None else opened(options.resume, options.rerun)
    with folder as resume, keeping_programs():
        return PreparedSweeps(plans, options, resume).run(stacklevel=3)


class PreparedSweeps:
    """Sweeps over the same seeds that have passed every check. No file changes until `run`."""

    def __init__(
        self, plans: Sequence[SweepPlan], options: Options, resume: ResumeFolder | None
    ) -> None:
        self.plans, self.options, self.resume = plans, options, resume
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
            warn_of_world(plan.env, stacklevel=4)
        self.local_seeds = hosts.local_seeds(self.seeds)
        self.facts = [facts_of(plan.env) for plan in plans]
        self.jobs = [self._jobs(plan) for plan in plans] if len(self.local_seeds) else []
        self.all_jobs = [job for jobs in self.jobs for job in jobs]
        if self.all_jobs:
            threads_for(self.all_jobs, self.placement)  # for its check of the memory
        for plan, jobs, facts in zip(plans, self.jobs, self.facts, strict=False):
            if resume is not None:
                _attach_checkpointers(
                    resume, plan, jobs, {k: v for k, v in facts.items() if k not in SOLVED}
                )

    def _jobs(self, plan: SweepPlan) -> list[Job]:
        records, coverage = self.options.record, flag("coverage", self.options.coverage)
        if coverage:
            check_coverage(plan.agents.values())
        if not isinstance(records, Mapping):
            records = dict.fromkeys(plan.agents, records)
        for label in records:
            one_of("agent in record", label, plan.agents)
        jobs, leaping = [], leaps(self.options.schedule, plan.times[-1])
        if leaping:
            self._leaping_placement()  # which refuses a GPU
        for label, agent in plan.agents.items():
            began = time.perf_counter()
            record = records.get(label)
            job = Job(
                label,
                plan.env,
                agent,
                self.local_seeds,
                plan.times,
                coverage,
                record,
                leaping=leaping,
            )
            jobs.append(job)
            job.fit()
            job.compile_seconds = time.perf_counter() - began
        return jobs

    def _leaping_placement(self) -> Placement:
        return self.options._replace(schedule="leaping").placement()

    def run(self, stacklevel: int = 2) -> list[Results]:
        parts = [[results] for results in self._run_local()] or [[] for _ in self.plans]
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
        by_placement = defaultdict(list)
        if leaping := [job for job in self.all_jobs if job.leaping]:
            by_placement[self._leaping_placement()] = leaping
        stepping = [job for job in self.all_jobs if not job.leaping]
        if on_cpu() and stepping:  # then there is nothing to choose
            return by_placement | {self.placement: stepping}
        sharing = Counter(job.program for job in stepping)
        for job in stepping:
            work = Work(job.agent, sharing[job.program] * len(job.seeds), int(job.times[-1]))
            by_placement[self.options.placement(work)].append(job)
        return by_placement

    def _run_local(self) -> list[Results]:
        """This host's part of each sweep, or nothing if it has no seeds."""
        if self.resume is not None and self.all_jobs:
            self.resume.begin()
            for job in self.all_jobs:
                job.checkpointer.restore()
        max_states = _MEASURED_ALONE if len(self.plans) == 1 else _MEASURED_TOGETHER
        measure = partial(measurements, max_states=math.inf if self.options.measure else max_states)
        pool = ThreadPoolExecutor(1)  # so that the worlds are measured while XLA compiles
        try:
            measured = pool.map(measure, (plan.env for plan in self.plans), self.facts)
            shown = self.options.progress and hosts.is_first()
            for placement, jobs in self.by_placement().items():
                if (
                    self.options.schedule is None
                    and placement.schedule == "sequential"
                    and hosts.is_first()
                ):
                    suggest_leaping(jobs)
                run_jobs(jobs, placement, self.resume, shown=shown)
            return [
                Results(
                    plan.times,
                    self.local_seeds,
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


def _attach_checkpointers(
    resume: ResumeFolder, plan: SweepPlan, jobs: Sequence[Job], world: dict[str, Any]
) -> None:
    """Give each job a `Checkpointer`. It raises if the saved runs are of another experiment."""
    stores = resume.snapshot_stores(plan.name, plan.agents)
    for job in jobs:
        try:
            job.checkpointer = Checkpointer(job, stores[job.label], world)
        except ValueError as error:
            raise resume.refusal(job.label, error) from error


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
