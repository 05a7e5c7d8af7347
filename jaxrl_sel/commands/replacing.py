"""Which files of a used folder `run` and `merge` may replace, and which they remove."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl_sel.results import Results, folders, load
from jaxrl_sel.results.manifests import Manifest, Record, digest
from jaxrl_sel.results.merging import SOLVED
from jaxrl_sel.sweeping.resume.folder import ResumeFolder
from jaxrl_sel.sweeping.running import PreparedSweeps, SweepPlan

FIGURE, SHARES, TABLE = "regret.png", "models.png", "summary.csv"
COMMAND = "command"  # as a writer in a manifest
_REPORTS = (FIGURE, SHARES, TABLE)
_REMEDY = "move it, choose another --out, or pass --overwrite"


class Replacement:
    """Puts the results of the sweeps with these `names` in `folder`, which may hold older ones.

    Call a `check_` method, which changes nothing, then `begin` before writing, and `end` after.

    Attributes:
      files: the file name of each sweep.
    """

    def __init__(self, folder: Path, names: Sequence[str], *, overwrite: bool) -> None:
        folders.prepare(folder, [], overwrite=overwrite)
        self.folder, self.overwrite, self.manifest = folder, overwrite, Manifest(folder)
        self._record = _record_of(self.manifest)
        self._unchanged = self.manifest.unchanged(self._record)
        self.files = folders.results_names(names, self._record.results)
        self._written, self._measured = list(names), dict[str, dict[str, Any]]()

    def check_merge(self) -> None:
        """Raise if the folder holds results, unless `overwrite` is set."""
        self._check(resumed=())

    def check_run(self, ready: Sequence[PreparedSweeps], resume: ResumeFolder) -> None:
        """Raise if the `ready` sweeps would lose stored results, unless `overwrite` is set."""
        self._written = [plan.name for sweeps in ready for plan in sweeps.plans]
        self._check(resumed=list(filter(resume.has, self._written)))
        rerun = [*(resume.rerun or ()), *self._record.rerun]
        for sweeps in () if self.overwrite else ready:
            for plan, facts in zip(sweeps.plans, sweeps.facts, strict=True):
                if not (path := self.folder / self.files[plan.name]).exists():
                    continue
                old = load(path)
                for loss in _lost_from(old, plan._replace(seeds=sweeps.seeds), rerun):
                    raise ValueError(f"{path} holds {loss}, which this run lacks; {_REMEDY}")
                if old.world.get("fingerprint") == facts["fingerprint"]:
                    self._measured[plan.name] = {k: old.world[k] for k in SOLVED if k in old.world}

    def _check(self, resumed: Collection[str]) -> None:
        """Without `overwrite`, only what a run of the `resumed` sweeps wrote may be replaced."""
        files = [self.files[name] for name in self._written]
        folders.prepare(self.folder, [*files, *_REPORTS], overwrite=True)
        if self.overwrite:
            for path in (self.folder / file for file in files if file not in self._record.digests):
                if path.exists() and not _is_results(path):
                    raise ValueError(f"{path} is not a results file; move it, or rename the sweep")
            return
        replaceable = [*(self.files[name] for name in resumed), *(_REPORTS if resumed else ())]
        for file in (*files, *_REPORTS):
            if not (path := self.folder / file).exists():
                continue
            if file not in replaceable:
                raise ValueError(f"{path} exists; {_REMEDY}")
            if file not in self._unchanged:
                raise ValueError(f"{path} is not as this run left it; {_REMEDY}")
            if self._record.merged:
                raise ValueError(f"{path} was written by merge; {_REMEDY}")
        record = self._record if resumed else self.manifest.latest or self._record
        for file in sorted(set(record.existing(self.folder).values()) - set(files)):
            raise ValueError(f"{self.folder / file} is of a sweep that is now left out; {_REMEDY}")

    def begin(
        self, *, rerun: Sequence[str] = (), merged: bool = False, keep: Collection[Path] = ()
    ) -> None:
        """Take over the folder, and with `overwrite` remove the earlier command's files.

        Args:
          rerun: the labels whose runs are being replaced.
          merged: whether `merge` is writing.
          keep: resolved paths that are not to be removed.
        """
        record = self._record
        if self.overwrite:
            old = [file for file in self._unchanged if (self.folder / file).resolve() not in keep]
            self.manifest.remove(record, old)
            record.digests, record.rerun, self._unchanged = {}, [], set()
        record.results = {name: self.files[name] for name in self._written}
        record.sweeps, record.merged = list(self.files), merged
        record.rerun = sorted({*record.rerun, *rerun})
        self.manifest.save(latest=COMMAND)

    def with_measurements(self, name: str, results: Results) -> Results:
        """`results`, with facts such as the diameter that only their earlier file has."""
        lacking = {k: v for k, v in self._measured.get(name, {}).items() if k not in results.world}
        return replace(results, world={**results.world, **lacking})

    def end(self, written: Collection[str]) -> None:
        """Remove what the earlier command wrote, and is not among the `written` files."""
        self._record.rerun = []
        self.manifest.remove(self._record, self._unchanged - set(written))


def _lost_from(old: Results, plan: SweepPlan, rerun: Collection[str]) -> Iterator[str]:
    """What `old` has that `plan` would not give again, except for the agents to `rerun`.

    The settings are not compared, as the `Checkpointer` does that. A longer run may have other
    checkpoints.
    """
    yield from (f"seed {seed}" for seed in np.setdiff1d(old.seeds, plan.seeds))
    kept = [label for label in old.agents if label not in rerun]
    yield from (f"the agent {label!r}" for label in kept if label not in plan.agents)
    if kept and plan.times[-1] <= old.times[-1]:
        yield from (f"step {t:,}" for t in np.setdiff1d(old.times, plan.times)[::-1])


def _record_of(manifest: Manifest) -> Record:
    """The command line's record. Version 0.1 kept none, so there its table names its files."""
    if COMMAND not in manifest.records:
        folder, names = manifest.folder, list[str]()
        with (
            suppress(OSError, ValueError, KeyError, csv.Error),
            (folder / TABLE).open(encoding="utf-8-sig", newline="") as table,
        ):
            names = [(row["sweep"] or "").removeprefix("'") for row in csv.DictReader(table)]
        plain = {name: folders.plain_name(name) for name in names}
        results = {name: file for name, file in plain.items() if _is_results(folder / file)}
        files = [*results.values(), FIGURE, TABLE] if results else []
        if any(load(folder / file).curves("played") for file in results.values()):
            files.append(SHARES)
        digests = {file: [digest(folder / file)] for file in files if (folder / file).is_file()}
        merged = bool(folders.shards_in(folder))
        manifest.records[COMMAND] = Record(results, list(results), digests, merged)
    return manifest.records[COMMAND]


def _is_results(path: Path) -> bool:
    with suppress(OSError, ValueError):
        return bool(load(path).agents)
    return False
