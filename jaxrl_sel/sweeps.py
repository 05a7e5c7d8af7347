"""Seed sweeps on all the cores of a machine."""

import os
import platform
import threading
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from tqdm import tqdm

from jaxrl_sel.core.adapter import as_agent
from jaxrl_sel.core.checks import check_entries, check_size, flag, numbers, whole
from jaxrl_sel.core.protocols import World, describe
from jaxrl_sel.engine.batches import Runner
from jaxrl_sel.engine.checkpoints import checkpoint_times
from jaxrl_sel.engine.run import MAX_SEED, check_world
from jaxrl_sel.results.data import AgentResults, Results

MAX_SEEDS = 10**6
MAX_RECORDS = 10**8  # agents × seeds × checkpoints, at about 60 bytes each
_BATCHES_PER_CORE = 4  # so that no core waits long for the last batch


def sweep(
    env: World,
    agents: Any,
    horizon: int,
    seeds: int | Sequence[int] = 100,
    *,
    checkpoints: Any = None,
    coverage: bool = False,
    progress: bool = True,
    cores: int | None = None,
) -> Results:
    """Run each agent on each seed. Every agent meets the same random draws of the world.

    Args:
      env: the world.
      agents: a dict of agents by label, or one agent or a list, which label themselves.
      horizon: the number of steps, at most 2e9.
      seeds: a count, or a range or list of seeds.
      checkpoints: the times to record, or a count of evenly spaced ones. By default they are a
        geometric grid. The horizon is always the last.
      coverage: whether optimistic agents also record "covered": that the true MDP was in their
        confidence set at every plan so far. The runs are the same.
      progress: whether to show a progress bar.
      cores: how many to use; by default all. The results do not depend on it.
    """
    check_world(env)
    labelled = label_agents(agents)
    names, times = check_sweep(len(labelled), horizon, seeds, checkpoints)
    cores = _all_cores() if cores is None else whole("cores", cores, 1, 4096)
    coverage = flag("coverage", coverage)
    jobs = {label: _Job(env, agent, names, times) for label, agent in labelled.items()}

    steps = len(jobs) * len(names) * int(times[-1])
    pool, stop = ThreadPoolExecutor(cores), threading.Event()
    with tqdm(total=steps, unit="step", unit_scale=True, leave=False, disable=not progress) as bar:
        try:
            batches = []
            for compiled in [pool.submit(job.compile, coverage) for job in jobs.values()]:
                job = _await(compiled)
                for rows in job.split(cores):
                    batches.append(pool.submit(job.run, rows, bar.update, stop))
            for batch in batches:
                _await(batch)
        finally:  # after Ctrl-C or an error, each thread leaves at the end of its piece
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)

    finished = {label: job.results() for label, job in jobs.items()}
    results = Results(times, names, finished, _describe_world(env), dict(_versions()))
    for message in results.warnings():
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return results


def _await(future: Future) -> Any:
    while not future.done():
        wait([future], timeout=0.1)  # on Windows, Ctrl-C cannot break an endless wait
    return future.result()


class _Job:
    """One agent's runs, filled in batch by batch from several threads."""

    def __init__(self, env: World, agent: Any, seeds: np.ndarray, times: np.ndarray) -> None:
        self.env, self.agent, self.seeds, self.times = env, agent, seeds, times
        self.half = int(times[-1]) // 2
        self.stops = np.union1d(times, [self.half or 1])  # the late loss needs the halfway point
        self.curves: dict[str, np.ndarray] = {}
        self.seconds = 0.0
        self.lock = threading.Lock()

    def compile(self, coverage: bool) -> "_Job":
        began = time.perf_counter()
        self.runner = Runner(self.env, as_agent(self.agent, self.env, coverage))
        self.compile_seconds = time.perf_counter() - began
        return self

    def split(self, cores: int) -> list[np.ndarray]:
        """The rows of each batch: as many batches for each core, of nearly equal size."""
        each = max(_BATCHES_PER_CORE, -(-len(self.seeds) // (cores * self.runner.width)))
        return np.array_split(np.arange(len(self.seeds)), min(each * cores, len(self.seeds)))

    def run(self, rows: np.ndarray, report: Callable[[int], Any], stop: threading.Event) -> None:
        began = time.perf_counter()
        for steps, columns, records in self.runner.pieces(self.seeds[rows], self.stops):
            if stop.is_set():
                return
            sums = {name: total.precise_value() for name, total in records.sums.items()}
            sums["gap_regret"] *= float(self.env.gap_scale)
            with self.lock:
                for name, values in (sums | records.diagnostics).items():
                    if name not in self.curves:
                        shape = (len(self.seeds), len(self.stops), *values.shape[2:])
                        self.curves[name] = np.empty(shape, values.dtype)
                    self.curves[name][rows, columns] = values
                report(steps * len(rows))
        with self.lock:
            self.seconds += time.perf_counter() - began

    def results(self) -> AgentResults:
        gaps = self.curves["gap_regret"]
        early = gaps[:, self.stops.searchsorted(self.half)] if self.half else 0
        late_loss = (gaps[:, -1] - early) / (self.times[-1] - self.half)
        asked = self.stops.searchsorted(self.times)
        curves = {name: self.curves.pop(name).take(asked, 1) for name in list(self.curves)}
        return AgentResults(
            describe(self.agent), curves, late_loss, self.seconds, self.compile_seconds
        )


def check_sweep(
    n_agents: int, horizon: Any, seeds: Any, checkpoints: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The seeds and the checkpoints of a sweep, if it is within the limits."""
    times = checkpoint_times(horizon, checkpoints)
    if isinstance(seeds, str) or (not isinstance(seeds, Sequence) and np.ndim(seeds) == 0):
        seeds = range(whole("seeds", seeds, 1, MAX_SEEDS))
    whole("the number of seeds", len(seeds), 1, MAX_SEEDS)
    names = numbers("seeds", seeds, int).ravel()
    check_entries("seeds", names, (names >= 0) & (names <= MAX_SEED), f"from 0 to {MAX_SEED:,}")
    distinct, repeats = np.unique(names, return_counts=True)
    if repeats.max() > 1:
        raise ValueError(f"seed {distinct[repeats.argmax()]} is listed more than once")
    shape = (n_agents, len(names), len(times))
    check_size("the results, by agent, seed and checkpoint,", shape, MAX_RECORDS)
    return names, times


def label_agents(agents: Any) -> dict[str, Any]:
    """Agents by label. Namesakes in a list are told apart by the settings in which they differ."""
    if isinstance(agents, Mapping):
        labels, agents = [str(label) for label in agents], list(agents.values())
    else:
        agents = list(agents) if isinstance(agents, list | tuple) else [agents]
        labels = own_labels(agents)
    return by_label(labels, agents)


def own_labels(agents: Sequence[Any]) -> list[str]:
    abouts, labels = [describe(agent) for agent in agents], []
    for about in abouts:
        namesakes = [other.settings for other in abouts if other.label == about.label]
        differences = [
            f"{name}={value}"
            for name, value in about.settings.items()
            if any(str(other.get(name)) != str(value) for other in namesakes)
        ]
        labels.append(", ".join([about.label, *differences]))
    return labels


def by_label(labels: Sequence[str], agents: Sequence[Any]) -> dict[str, Any]:
    if not agents:
        raise ValueError("there are no agents to run")
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} agents are labelled {label!r}; give each a label of its own")
    return dict(zip(labels, agents, strict=True))


def _all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _describe_world(env: Any) -> dict[str, Any]:
    own = env.describe() if hasattr(env, "describe") else {"name": type(env).__name__}
    return {**own, "gain": float(env.gain)}


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("jaxrl_sel", "jax", "jaxlib", "numpy")}
    return {**packages, "python": platform.python_version()}
