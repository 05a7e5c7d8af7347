"""The folder in which sweeps are saved as they go, so that they can be resumed."""

import shutil
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path

import jax
import numpy as np
from filelock import AcquireReturnProxy, FileLock, Timeout

from jaxrl_sel._util.checks import one_of
from jaxrl_sel.results import folders
from jaxrl_sel.results.folders import short_hash
from jaxrl_sel.sweeping.resume.snapshots import SnapshotStore

SECONDS = 10.0  # between saves
_MAX_UNSAVED = 2**26  # bytes
_SWEEPS, _HOSTS = "[0-9a-f]" * 16 + "/", "host-*-of-*/"


class ResumeFolder:
    """The folder of `resume`, which only one run may use at a time. Made by `opened`.

    Attributes:
      rerun: the labels whose saved runs are to be dropped, or None for all.
    """

    def __init__(self, folder: Path, rerun: Collection[str] | None) -> None:
        self.folder, self.rerun = folder, rerun
        self._stores, self._dropped, self._saved = list[SnapshotStore](), list[Path](), -np.inf
        self._labels = set[str]()  # those that `rerun` may name
        if rerun is None:
            self._dropped += folder.glob(_SWEEPS)

    def has(self, sweep: str) -> bool:
        return (self.folder / short_hash(sweep)).is_dir()

    def snapshot_stores(self, sweep: str, labels: Collection[str]) -> dict[str, SnapshotStore]:
        """A store for each agent of a `sweep`, with its saved runs. No file is changed yet."""
        within, names = (
            self.folder / short_hash(sweep),
            {short_hash(label): label for label in labels},
        )
        stores = {label: SnapshotStore(within / name) for name, label in names.items()}
        dropped = {short_hash(label): label for label in self.rerun or ()}
        self._labels |= {
            *labels,
            *(dropped[path.name] for path in within.glob("*") if path.name in dropped),
        }
        for path in () if self.rerun is None else within.glob("*/"):
            if path.name in dropped:
                self._dropped.append(path)
                continue
            try:
                store = stores[names[path.name]] if path.name in names else SnapshotStore(path)
                store.load()
            except ValueError as error:
                raise ValueError(f"{error}; delete that file to run its seeds again") from error
            for snapshot in store.files.values() if path.name not in names else ():
                raise self.refusal(snapshot.metadata["label"], "it was run, and is now left out")
        self._stores += stores.values()
        return stores

    def refusal(self, label: str, cause: object) -> ValueError:
        return ValueError(
            f"cannot carry on {label!r} from {self.folder}: {cause}. Use another folder, "
            f"or drop its saved runs with --rerun {label!r} (rerun= in Python), "
            "or all of them with --overwrite"
        )

    def begin(self) -> None:
        """Drop what is to be run again, now that all the checks have passed."""
        for label in set(self.rerun or ()) - self._labels:
            one_of("agent to rerun", label, sorted(self._labels))
        while self._dropped:
            _remove(self._dropped.pop(), self.folder)

    def save(self, *, if_due: bool = False) -> None:
        """Write the snapshots that the stores have queued. The first save is always due."""
        unsaved = sum(store.unsaved_bytes for store in self._stores)
        if unsaved and (
            not if_due or unsaved > _MAX_UNSAVED or time.monotonic() > self._saved + SECONDS
        ):
            for store in self._stores:
                store.save()
            self._saved = time.monotonic()


@contextmanager
def opened(
    folder: str | PathLike[str], rerun: Sequence[str] | str | None
) -> Iterator[ResumeFolder]:
    """The saved runs in `folder`, under a lock that ends with this process, however that ends."""
    host_folder = Path(folder, folders.PROGRESS)
    if jax.process_count() > 1:
        host_folder /= f"host-{jax.process_index()}-of-{jax.process_count()}"
    for each in (Path(folder), host_folder):
        folders.prepare(each, [], overwrite=False)
    with _locked(host_folder, folder):
        for temporary in host_folder.glob("*/*/.*.tmp"):  # which a kill left half written
            temporary.unlink()
        yield ResumeFolder(host_folder, [rerun] if isinstance(rerun, str) else rerun)


@contextmanager
def dropping(folder: Path, keep: Path | None = None) -> Iterator[None]:
    """Locks the saved runs of all hosts in `folder`, and deletes them if the block succeeds.

    Args:
      folder: as given to `opened`.
      keep: the `folder` of an open `ResumeFolder`. It stays, as do those of its run's other hosts.
    """
    root = folder / folders.PROGRESS
    host_folders = [*root.glob(_HOSTS), root] if root.is_dir() else []
    others = [
        host_folder
        for host_folder in host_folders
        if keep is None or _n_hosts(host_folder) != _n_hosts(keep)
    ]
    with ExitStack() as locks:
        for host_folder in others:
            locks.enter_context(_locked(host_folder, folder))
        yield
        for host_folder in others:
            for sweep in list(host_folder.glob(_SWEEPS)):
                _remove(sweep, host_folder)


def _n_hosts(host_folder: Path) -> str:
    return host_folder.name.partition("-of-")[2]


def _locked(host_folder: Path, folder: str | PathLike[str]) -> AcquireReturnProxy:
    try:
        return FileLock(host_folder / "lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"another run is using {folder}; wait for it, or use another folder"
        ) from None


def _remove(path: Path, host_folder: Path) -> None:
    """Delete `path` after a rename, so that a kill leaves all of it or none."""
    shutil.rmtree(trash := host_folder / "dropped", ignore_errors=True)
    shutil.rmtree(path.rename(trash))
