"""Seed sweeps, on all the cores or devices of one host or of several."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, check_size, numbers, one_of, whole
from jaxrl_sel.core.world import World, check_world
from jaxrl_sel.engine.checkpoints import checkpoint_times
from jaxrl_sel.engine.recording import Recorder
from jaxrl_sel.engine.simulation import MAX_SEED
from jaxrl_sel.results.results import Results
from jaxrl_sel.results.study import Study
from jaxrl_sel.sweeping.labels import label_agents, label_worlds
from jaxrl_sel.sweeping.running import MAX_RECORDS, Options, SweepPlan, run_sweeps

MAX_SEEDS = 10**6


def sweep(
    env: World,
    agents: Any,
    horizon: int,
    seeds: int | Sequence[int] = 100,
    *,
    checkpoints: ArrayLike | None = None,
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
    """Runs each agent on each seed in one world, and gathers the curves for tables and plots.

    For a given seed, every agent meets the same random draws of the world, so comparisons are
    paired. A seed gives the run that `simulate` gives with `js.key(seed)`. After
    `jax.distributed.initialize()`, the hosts divide the seeds, and each gets all the results.

    Args:
      env: a world from `js.envs`, or a problem.
      agents: a dict of agents by label, as from `vary`. Or one agent or a list of them, which are
        labelled by their descriptions.
      horizon: the number of steps of each run. Past 2e9, and up to 2e18, the runs leap.
      seeds: a count n for the seeds 0 to n - 1, or a range or list of seeds.
      checkpoints: the times at which to record the curves, or a count of evenly spaced times. By
        default they are a geometric grid of 40 a decade, and 10 past 2e9. The last is the horizon.
      coverage: whether optimistic agents also record "covered", which says whether the true MDP was
        in their confidence set at every plan so far. It does not change the runs.
      record: a function from an agent's state to an array, or to a dict of arrays, to record at
        each checkpoint. Or a dict of such functions by label.
      measure: whether to store the world's diameter and the uniform agent's gain, which
        `Study.scaling` needs, even if it has over 100 states. That is slow.
      progress: whether to show a progress bar, which also names the device.
      cores: how many CPU cores to use, by default all. The results do not depend on it.
      device: "cpu", or "gpu" for all the host's GPUs. By default a GPU takes the planners that have
        at least 1,024 runs and 4e9 steps in all, unless they learn classes.
      schedule: "sequential" runs one seed at a time on each core, and is the default on a CPU.
        "batched" advances many seeds together, and is the default on a GPU. "leaping" draws the
        counts of many steps at once on a CPU, at a cost that grows with the log of the horizon.
        It takes planners and selectors in finite worlds, and is the default past 2e9 steps.
      shard: a pair (I, N), to run only the seeds that equal I modulo N. `merge` joins the shards.
      resume: a folder in which to save the runs as they go. Repeating the call continues from
        there, also with more seeds, more agents or a longer horizon. Other changes raise an error.
      rerun: the labels of agents whose saved runs to discard, as after a change to their code.

    Returns:
      The `Results`. `results.regret[label]` is an array [seeds, checkpoints] of the regret after
      `results.times` steps. Printing them shows a summary.

    Warns:
      RuntimeWarning: if something went wrong in the runs, as when plans did not converge.

    Example:
      >>> agents = {"UCRL2": js.agents.ucrl2(), "random": js.agents.uniform()}
      >>> results = js.sweep(js.envs.river_swim(6), agents, 10**4, seeds=4, progress=False)
      >>> summary = results.summary()
      >>> summary["UCRL2"].mean < summary["random"].mean
      True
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
    checkpoints: ArrayLike | None = None,
    **options: Any,
) -> Study:
    """Runs a `sweep` in each of several worlds.

    Worlds that differ only in their numbers, and not in their sizes, are compiled once.

    Args:
      worlds: a dict of worlds by label, as from `vary`. Or a list of worlds, which are labelled by
        their descriptions.
      agents: as in `sweep`, or a function from a world to its agents.
      horizon: one number of steps for all the worlds, or a list or a dict with one for each.
      seeds: as in `sweep`.
      checkpoints: as in `sweep`.
      **options: the other options of `sweep`. With several worlds, those of up to 1,000 states are
        measured by default.

    Returns:
      A `Study`, which maps each world's label to its `Results`.

    Example:
      >>> worlds = {"river": js.envs.river_swim(6)}
      >>> study = js.study(worlds, js.agents.uniform(), horizon=100, seeds=4, progress=False)
      >>> int(study["river"].times[-1])
      100
    """
    labelled = label_worlds(worlds)
    if isinstance(horizon, Mapping):
        horizon = [horizon[one_of("world", label, horizon)] for label in labelled]
    plans = [
        plan_sweep(
            env, agents(env) if callable(agents) else agents, steps, seeds, checkpoints, name
        )
        for (name, env), steps in zip(
            labelled.items(), horizon_per_world(horizon, len(labelled)), strict=True
        )
    ]
    for name in options:
        one_of("option", name, Options._fields)
    finished = zip(labelled, run_sweeps(plans, Options(**options)), strict=True)
    return Study({label: replace(results, shown={"title": label}) for label, results in finished})


def horizon_per_world(horizon: Any, n_worlds: int) -> list[Any]:
    """A horizon for each world, from one for all or a list."""
    horizons = list(horizon) if np.ndim(horizon) else [horizon] * n_worlds
    if len(horizons) != n_worlds:
        raise ValueError(f"there are {len(horizons)} horizons for {n_worlds} worlds")
    return horizons


def plan_sweep(
    env: World, agents: Any, horizon: Any, seeds: Any, checkpoints: ArrayLike | None, name: str = ""
) -> SweepPlan:
    check_world(env)
    labelled = label_agents(agents)
    return SweepPlan(env, labelled, *check_sweep(len(labelled), horizon, seeds, checkpoints), name)


def check_sweep(
    n_agents: int, horizon: Any, seeds: Any, checkpoints: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray]:
    """The seeds and the checkpoints of a sweep, if it is within the limits."""
    times = checkpoint_times(horizon, checkpoints)
    if isinstance(seeds, str) or (not isinstance(seeds, Sequence) and np.ndim(seeds) == 0):
        seeds = range(whole("seeds", seeds, 1, MAX_SEEDS))
    whole("the number of seeds", len(seeds), 1, MAX_SEEDS)
    listed = numbers("seeds", seeds, int).ravel()
    check_entries("seeds", listed, (listed >= 0) & (listed <= MAX_SEED), f"from 0 to {MAX_SEED:,}")
    distinct, repeats = np.unique(listed, return_counts=True)
    if repeats.max() > 1:
        raise ValueError(f"seed {distinct[repeats.argmax()]} is listed more than once")
    shape = (n_agents, len(listed), len(times))
    check_size("the results, by agent, seed and checkpoint,", shape, MAX_RECORDS)
    return listed, times
