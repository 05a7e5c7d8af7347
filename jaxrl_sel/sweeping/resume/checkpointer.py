"""Moves a job's runs to and from its shelf."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_sel.core.descriptions import describe
from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.engine.state import State
from jaxrl_sel.sweeping.fingerprints import of_agent_code, of_tables, of_world_code
from jaxrl_sel.sweeping.jobs import Job
from jaxrl_sel.sweeping.resume.snapshots import Snapshot, SnapshotStore

_SPARE = np.arange(11, 20)  # twentieths of the horizon, where a longer one may have its half


class Checkpointer:
    """Carries on a fitted `job` from `snapshots`, if it is the same job, and saves it there."""

    def __init__(self, job: Job, snapshots: SnapshotStore, world: dict[str, Any]) -> None:
        self.job, self.snapshots, about = job, snapshots, describe(job.learner)
        self.settings = {
            "world": world,
            "agent": {"algorithm": about.label, **about.settings},
            "coverage": job.coverage,
            "the fingerprint of the agent's tables": of_tables(job.learner),
            "the version of JAX": jax.__version__,
            "the fingerprint of the world's code": of_world_code(job.env),
            "the fingerprint of the agent's code": of_agent_code(job.env, job.agent),
        }
        snapshots.check(self.settings, job.seeds, job.times)
        saved, horizon = list(snapshots.files.values()), job.times[-1]
        spare = _SPARE * horizon // 20
        spare = spare[spare > max((one.runs["t"].max() for one in saved), default=0)]
        known = [one.axes["stops"][one.axes["stops"] <= one.runs["t"].max()] for one in saved]
        job.stops = np.unique(np.concatenate([job.stops, spare, *known]))
        if saved:
            job.seconds = saved[-1].about["seconds"]
            if (growth := TableGrowth(*max(one.about["room"] for one in saved))) != job.growth:
                job.growth = growth
                job.fit()

    def restore(self) -> None:
        """Give the job the saved runs that passed all its stops so far, in tables of its size."""
        job, wanted = self.job, defaultdict[Path, list[tuple[int, int]]](list)
        for row, seed in enumerate(job.seeds.tolist()):
            if seed in self.snapshots.newest:
                path, place = self.snapshots.newest[seed]
                wanted[path].append((row, place))
        for path, pairs in wanted.items():
            about, axes, runs = snapshot = self.snapshots.read(path)
            if TableGrowth(*about["room"]) != job.growth:
                continue
            known = np.isin(job.stops, axes["stops"])
            rows, places = np.transpose(pairs)
            usable = runs["t"][places] < job.stops[~known].min(initial=job.stops[-1] + 1)
            rows, places = rows[usable], places[usable]
            columns = axes["stops"].searchsorted(job.stops[known])
            job.t[rows] = runs["t"][places]
            for name, table in _under("curves/", runs).items():
                job.curve(name, table[0])[np.ix_(rows, known)] = table[np.ix_(places, columns)]
            if snapshot.ended and axes["times"][-1] == job.times[-1]:
                findings = {
                    name: table[places] for name, table in _under("findings/", runs).items()
                }
                job.finish(rows, findings, runs["backends"][places].tolist())

    def states(self, rows: np.ndarray) -> list[np.ndarray]:
        """The leaves [n] of the saved states of the seeds in `rows`."""
        places = (self.snapshots.newest[seed] for seed in self.job.seeds[rows].tolist())
        each = [
            [x[i] for x in _under("state/", self.snapshots.read(path).runs).values()]
            for path, i in places
        ]
        return list(map(np.stack, zip(*each, strict=True)))

    def keep(self, rows: np.ndarray, states: State) -> None:
        """Hand the shelf the seeds in `rows`, whose `states` [n] are on the host."""
        job, backends = self.job, self.job.backends[rows].astype(str)
        runs = {"seeds": job.seeds[rows], "t": np.asarray(states.t), "backends": backends}
        runs |= {f"curves/{name}": job.curve(name)[rows] for name in job.curves}
        runs |= {f"state/{i}": leaf for i, leaf in enumerate(jax.tree.leaves(states))}
        if backends[0]:
            runs |= {f"findings/{name}": table[rows] for name, table in job.findings.items()}
        about = {
            "settings": self.settings,
            "room": job.growth,
            "label": job.label,
            "seconds": job.seconds,
        }
        self.snapshots.put(Snapshot(about, {"times": job.times, "stops": job.stops}, runs))


def _under(prefix: str, tables: Any) -> dict[str, np.ndarray]:
    return {k.removeprefix(prefix): table for k, table in tables.items() if k.startswith(prefix)}
