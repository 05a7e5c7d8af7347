"""Seed sweeps, on all the cores or devices of one host or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import check_entries, check_size, numbers, one_of, whole
from jaxrl_sel.core.world import World, check_world
from jaxrl_sel.engine.checkpoints import checkpoint_times
from jaxrl_sel.engine.recording import Recorder
from jaxrl_sel.engine.simulation import MAX_SEED
from jaxrl_sel.results.results import Results
from jaxrl_sel.results.study import Study
from jaxrl_sel.sweeping.labels import label_agents, label_worlds
from jaxrl_sel.sweeping.running import MAX_RECORDS, Options, Planned, run_sweeps

MAX_SEEDS = 10**6


def sweep(
    env: World,
    agents: Any,
    horizon: int,
    seeds: int | Sequence[int] = 100,
    *,
    checkpoints: Any = None,
    coverage: bool = False,
    record: Recorder | Mapping[str, Recorder] | None = None,
    measure: bool = False,
    progress: bool = True,
    cores: int | None = None,
    device: str | None = None,
    schedule: str | None = None,
    shard: tuple[int, int] | None = None,
    resume: str | PathLike[str] | None = None,
    rerun: Sequence[str] = (),
) -> Results:
    """Run each agent on each seed. Every agent meets the same random draws of the world.

    After `jax.distributed.initialize()`, the hosts share the seeds, and each gets all the results.

    Args:
      env: the world, or a problem.
      agents: a dict of agents by label, as from `vary`; or one agent or a list, which label
        themselves.
      horizon: the number of steps, at most 2e9.
      seeds: a count, or a range or list of seeds.
      checkpoints: the times to record, or a count of evenly spaced ones. By default they are a
        geometric grid. The horizon is always the last.
      coverage: whether optimistic agents also record "covered": that the true MDP was in their
        confidence set at every plan so far. The runs are the same.
      record: maps an agent's state to an array, or a dict of them, to keep at each checkpoint. Or a
        dict of such functions by label.
      measure: store the diameter and the uniform agent's gain even above 100 states. That is slow.
      progress: whether to say where it runs, and show a progress bar.
      cores: how many to use; by default all. The results do not depend on it.
      device: "cpu" or "gpu". All the host's GPUs are used. By default a GPU takes the
        planners that have at least 1,024 runs and 4e9 steps in all, unless they learn classes.
      schedule: "sequential" or "batched". By default the first on a CPU, and the second on a GPU.
      shard: (I, N) runs only the seeds that are I modulo N. `merge` joins the shards.
      resume: a folder to save the runs in as they go. The same call then carries on from there, and
        so does one with more seeds, more agents or a longer horizon. Other changes are refused.
      rerun: the labels of agents whose saved runs to drop, as after a change to their code.
    """
    plans = [plan_sweep(env, agents, horizon, seeds, checkpoints)]
    options = Options(
        coverage, record, measure, progress, cores, device, schedule, shard, resume, rerun
    )
    return run_sweeps(plans, options)[0]


def study(
    worlds: Any,
    agents: Any,
    horizon: int | Sequence[int] | Mapping[str, int],
    seeds: int | Sequence[int] = 100,
    *,
    checkpoints: Any = None,
    **options: Any,
) -> Study:
    """A `sweep` in each of several worlds. Those that differ only in numbers share a compilation.

    Args:
      worlds: a dict of worlds by label, as from `vary`; or a list, which label themselves.
      agents: as in `sweep`, or a function that gives them for a world.
      horizon: one for all the worlds, or a list or a dict with one for each.
      seeds: as in `sweep`.
      checkpoints: as in `sweep`.
      options: the rest of those of `sweep`. Worlds of up to 1,000 states are measured by default.
    """
    labelled = label_worlds(worlds)
    if isinstance(horizon, Mapping):
        horizon = [horizon[one_of("world", label, horizon)] for label in labelled]
    plans = [
        plan_sweep(env, agents(env) if callable(agents) else agents, own, seeds, checkpoints, name)
        for (name, env), own in zip(labelled.items(), one_each(horizon, len(labelled)), strict=True)
    ]
    for name in options:
        one_of("option", name, Options._fields)
    finished = zip(labelled, run_sweeps(plans, Options(**options)), strict=True)
    return Study({label: replace(own, shown={"title": label}) for label, own in finished})


def one_each(horizon: Any, n_worlds: int) -> list[Any]:
    """A horizon for each world, from one for all or a list."""
    horizons = list(horizon) if np.ndim(horizon) else [horizon] * n_worlds
    if len(horizons) != n_worlds:
        raise ValueError(f"there are {len(horizons)} horizons for {n_worlds} worlds")
    return horizons


def plan_sweep(
    env: World, agents: Any, horizon: Any, seeds: Any, checkpoints: Any, name: str = ""
) -> Planned:
    check_world(env)
    labelled = label_agents(agents)
    return Planned(env, labelled, *check_sweep(len(labelled), horizon, seeds, checkpoints), name)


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
