"""The files that hold one agent's saved runs."""

import threading
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.results import storage
from jaxrl_sel.results.merging import differences


class Snapshot(NamedTuple):
    """The states and the curves so far of n runs of one agent.

    Attributes:
      metadata: their "settings", "label" and "seconds", and under "room" their `growth`.
      axes: their checkpoints as "times", and as "stops" all the times at which they are recorded.
      runs: [n, ...] their "seeds", "t", "backends", "curves/NAME", "findings/NAME" and "state/I".
    """

    metadata: Mapping[str, Any]
    axes: Mapping[str, np.ndarray]
    runs: Mapping[str, np.ndarray]

    @property
    def growth(self) -> TableGrowth:
        return TableGrowth(*self.metadata["room"])

    @property
    def ended(self) -> bool:
        return bool((self.runs["backends"] != "").all())


class SnapshotStore:
    """The saved runs of one agent in one world, in numbered files. A seed's newest file is used.

    Attributes:
      files: each file's snapshot without its curves and states, oldest first.
      newest: by seed, its newest file and its index in that file.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = dict[Path, Snapshot]()
        self.newest = dict[int, tuple[Path, int]]()
        self.read = lru_cache(4)(_read)
        self._unsaved, self._lock = list[Snapshot](), threading.Lock()

    def load(self) -> None:
        for path in sorted(self.folder.glob("[0-9]*.npz")):
            self._add_to_index(path, _read(path, ("seeds", "t")))

    def _add_to_index(self, path: Path, snapshot: Snapshot) -> None:
        self.files[path] = snapshot._replace(runs={k: snapshot.runs[k] for k in ("seeds", "t")})
        self.newest |= {seed: (path, i) for i, seed in enumerate(snapshot.runs["seeds"].tolist())}

    def check(self, settings: Mapping[str, Any], seeds: np.ndarray, times: np.ndarray) -> None:
        """Raise if a sweep with these arguments could not continue all the saved runs."""
        for snapshot in self.files.values():
            for difference in differences(
                snapshot.metadata["settings"],
                storage.as_stored(settings),
                "{} was {!r}, and is now {!r}",
            ):
                raise ValueError(difference)
            stored = snapshot.axes["times"]
            if snapshot.runs["t"].max() > times[-1]:
                raise ValueError(f"horizon was {stored[-1]:,}, and is now {times[-1]:,}")
            if stored[-1] == times[-1] and not np.array_equal(stored, times):
                raise ValueError(
                    f"the checkpoints differ at step {np.setxor1d(stored, times)[0]:,}"
                )
        for seed in np.setdiff1d(list(self.newest), seeds):
            raise ValueError(f"seed {seed} was run, and is now left out")

    def put(self, snapshot: Snapshot) -> None:
        """Queue a snapshot for the next `save`. Any thread may call this."""
        with self._lock:
            self._unsaved.append(snapshot)

    @property
    def unsaved_bytes(self) -> int:
        return sum(x.nbytes for snapshot in list(self._unsaved) for x in snapshot.runs.values())

    def save(self) -> None:
        """Write the queued snapshots, and then remove the files that they supersede."""
        with self._lock:
            snapshots, self._unsaved = self._unsaved, []
        if not snapshots:
            return
        # Finished runs get a separate file, which later saves do not supersede.
        kinds = dict[tuple[TableGrowth, bool], list[Snapshot]]()
        for one in sorted(snapshots, key=lambda one: (one.growth, one.ended)):
            kinds.setdefault((one.growth, one.ended), []).append(one)
        for alike in kinds.values():
            runs = {k: np.concatenate([one.runs[k] for one in alike]) for k in alike[0].runs}
            path = self.folder / f"{1 + max((int(p.stem) for p in self.files), default=0):09}.npz"
            _write(path, joined := alike[-1]._replace(runs=runs))
            self._add_to_index(path, joined)
        in_use = {path for path, _ in self.newest.values()}
        for path in [path for path in self.files if path not in in_use]:
            path.unlink()
            del self.files[path]


def _write(path: Path, snapshot: Snapshot) -> None:
    """States are mostly zeros, so each is stored as a mask and the other values."""
    arrays, shapes = {f"axes/{name}": axis for name, axis in snapshot.axes.items()}, {}
    for name, table in snapshot.runs.items():
        if name.startswith("state/"):
            used, shapes[name] = table.view(f"u{table.itemsize}") != 0, table.shape
            arrays[f"masks/{name}"], table = np.packbits(used), table[used]
        arrays[f"runs/{name}"] = table
    storage.write(path, arrays, {"about": snapshot.metadata, "shapes": shapes})


def _read(path: Path, names: Collection[str] | None = None) -> Snapshot:
    with storage.reading(path, "saved progress") as (arrays, metadata):
        every = [key.removeprefix("runs/") for key in arrays if key.startswith("runs/")]
        runs = {name: arrays[f"runs/{name}"] for name in names or every}
        for name in runs.keys() & metadata["shapes"]:
            table = np.zeros(metadata["shapes"][name], runs[name].dtype)
            used = np.unpackbits(arrays[f"masks/{name}"], count=table.size).view(bool)
            table[used.reshape(table.shape)], runs[name] = runs[name], table
        return Snapshot(
            metadata["about"], {k: arrays[f"axes/{k}"] for k in ("times", "stops")}, runs
        )
