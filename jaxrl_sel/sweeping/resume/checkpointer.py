"""Saves a job's runs as snapshots, and restores them."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxrl_sel.core.descriptions import describe
from jaxrl_sel.sweeping.fingerprints import of_agent_code, of_tables, of_world_code
from jaxrl_sel.sweeping.jobs import Job
from jaxrl_sel.sweeping.resume.snapshots import Snapshot, SnapshotStore

# Runs are also recorded at these twentieths of the horizon, so that a longer sweep whose half
# lies there can reuse them for its late reward.
_SPARE = np.arange(11, 20)


class Checkpointer:
    """Restores a fitted `job` from `snapshots`, and saves it there. Another job's are refused."""

    def __init__(self, job: Job, snapshots: SnapshotStore, world: dict[str, Any]) -> None:
        self.job, self.snapshots, description = job, snapshots, describe(job.learner)
        with job.context.entered():
            code = of_agent_code(job.env, job.agent)
        self.settings = {
            "world": world,
            **({"schedule": "leaping"} if job.leaping else {}),
            "agent": {"algorithm": description.label, **description.settings},
            "coverage": job.coverage,
            "the fingerprint of the agent's tables": of_tables(job.learner),
            "the version of JAX": jax.__version__,
            "the fingerprint of the world's code": of_world_code(job.env),
            "the fingerprint of the agent's code": code,
        }
        snapshots.check(self.settings, job.seeds, job.times)
        saved = list(snapshots.files.values())
        if not job.leaping:  # a further stop would change a run that leaps
            spare = _SPARE * job.times[-1] // 20
            spare = spare[spare > max((one.runs["t"].max() for one in saved), default=0)]
            known = [one.axes["stops"][one.axes["stops"] <= one.runs["t"].max()] for one in saved]
            job.stops = np.unique(np.concatenate([job.stops, spare, *known]))
        if saved:
            job.seconds = saved[-1].metadata["seconds"]
            if (growth := max(one.growth for one in saved)) != job.growth:
                job.growth = growth
                job.fit()

    def restore(self) -> None:
        """Give the job the saved runs that it can continue.

        Those have tables of the job's size, and were recorded at each of its stops so far. A run
        that leaps must also have stopped nowhere else.
        """
        job, wanted = self.job, defaultdict[Path, list[tuple[int, int]]](list)
        for row, seed in enumerate(job.seeds.tolist()):
            if seed in self.snapshots.newest:
                path, index = self.snapshots.newest[seed]
                wanted[path].append((row, index))
        for path, pairs in wanted.items():
            _, axes, runs = snapshot = self.snapshots.read(path)
            if snapshot.growth != job.growth:
                continue
            known = np.isin(job.stops, axes["stops"])
            differing = np.setxor1d(job.stops, axes["stops"]) if job.leaping else job.stops[~known]
            rows, indices = np.transpose(pairs)
            usable = runs["t"][indices] < differing.min(initial=job.stops[-1] + 1)
            rows, indices = rows[usable], indices[usable]
            columns = axes["stops"].searchsorted(job.stops[known])
            job.t[rows] = runs["t"][indices]
            for name, table in _with_prefix("curves/", runs).items():
                job.curve(name, table[0])[np.ix_(rows, known)] = table[np.ix_(indices, columns)]
            if snapshot.ended and axes["times"][-1] == job.times[-1]:
                findings = {
                    name: table[indices] for name, table in _with_prefix("findings/", runs).items()
                }
                job.finish(rows, findings, runs["backends"][indices].tolist())

    def states(self, rows: np.ndarray) -> list[np.ndarray]:
        """The leaves [n] of the saved states of the seeds in `rows`."""
        locations = (self.snapshots.newest[seed] for seed in self.job.seeds[rows].tolist())
        leaves = [
            [x[i] for x in _with_prefix("state/", self.snapshots.read(path).runs).values()]
            for path, i in locations
        ]
        return list(map(np.stack, zip(*leaves, strict=True)))

    def put(self, rows: np.ndarray, leaves: list[np.ndarray]) -> None:
        """Queue the runs in `rows` for the next save. `leaves` [n] are those of their states."""
        job, backends = self.job, self.job.backends[rows].astype(str)
        runs = {"seeds": job.seeds[rows], "t": leaves[0], "backends": backends}
        runs |= {f"curves/{name}": job.curve(name)[rows] for name in job.curves}
        runs |= {f"state/{i}": leaf for i, leaf in enumerate(leaves)}
        if backends[0]:
            runs |= {f"findings/{name}": table[rows] for name, table in job.findings.items()}
        metadata = {
            "settings": self.settings,
            "room": job.growth,
            "label": job.label,
            "seconds": job.seconds,
        }
        self.snapshots.put(Snapshot(metadata, {"times": job.times, "stops": job.stops}, runs))


def _with_prefix(prefix: str, tables: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {k.removeprefix(prefix): table for k, table in tables.items() if k.startswith(prefix)}
