"""Seed sweeps on all the cores of a machine."""

import os
import platform
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from jaxrl_sel.core.checks import check_entries, check_size, flag, numbers, whole
from jaxrl_sel.core.protocols import World, check_world, describe, describe_world
from jaxrl_sel.engine.checkpoints import checkpoint_times
from jaxrl_sel.engine.run import MAX_SEED
from jaxrl_sel.jobs import Job, run_jobs
from jaxrl_sel.results.data import Results

MAX_SEEDS = 10**6
MAX_RECORDS = 10**8  # agents × seeds × checkpoints, at about 60 bytes each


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
      env: the world, or a problem.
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
    jobs = {label: Job(env, agent, names, times, coverage) for label, agent in labelled.items()}
    run_jobs(list(jobs.values()), cores, progress=progress)

    finished = {label: job.results() for label, job in jobs.items()}
    world = {**describe_world(env), "gain": None if env.gain is None else float(env.gain)}
    results = Results(times, names, finished, world, dict(_versions()))
    for message in results.warnings():
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return results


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


@cache
def _versions() -> dict[str, str]:
    packages = {name: version(name) for name in ("jaxrl_sel", "jax", "jaxlib", "numpy")}
    return {**packages, "python": platform.python_version()}
