"""A folder in which sweeps are saved as they go, so that they can be carried on."""

import hashlib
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
        self._shelves, self._dropped, self._saved = list[SnapshotStore](), list[Path](), -np.inf
        self._met = set[str]()
        if rerun is None:
            self._dropped += folder.glob(_SWEEPS)

    def has(self, sweep: str) -> bool:
        return (self.folder / _safe(sweep)).is_dir()

    def snapshot_stores(self, sweep: str, labels: Collection[str]) -> dict[str, SnapshotStore]:
        """A shelf for each agent of a `sweep`. Nothing is changed yet."""
        within, names = self.folder / _safe(sweep), {_safe(label): label for label in labels}
        snapshot_stores = {label: SnapshotStore(within / name) for name, label in names.items()}
        dropped = {_safe(label): label for label in self.rerun or ()}
        self._met |= {
            *labels,
            *(dropped[path.name] for path in within.glob("*") if path.name in dropped),
        }
        for path in () if self.rerun is None else within.glob("*/"):
            if path.name in dropped:
                self._dropped.append(path)
                continue
            try:
                snapshots = (
                    snapshot_stores[names[path.name]] if path.name in names else SnapshotStore(path)
                ).load()
            except ValueError as error:
                raise ValueError(f"{error}; delete that file to run its seeds again") from error
            for snapshot in snapshots.files.values() if path.name not in names else ():
                raise self.refusal(snapshot.about["label"], "it was run, and is now left out")
        self._shelves += snapshot_stores.values()
        return snapshot_stores

    def refusal(self, label: str, cause: object) -> ValueError:
        return ValueError(
            f"cannot carry on {label!r} from {self.folder}: {cause}. Use another folder, "
            f"or drop its saved runs with --rerun {label!r} (rerun= in Python), "
            "or all of them with --overwrite"
        )

    def begin(self) -> None:
        """Drop what is to be run again, now that all the checks have passed."""
        for label in set(self.rerun or ()) - self._met:
            one_of("agent to rerun", label, sorted(self._met))
        while self._dropped:
            _remove(self._dropped.pop(), self.folder)

    def save(self, *, if_due: bool = False) -> None:
        """Write what the shelves were given. The first save is always due."""
        unsaved = sum(snapshots.unsaved_bytes for snapshots in self._shelves)
        if unsaved and (
            not if_due or unsaved > _MAX_UNSAVED or time.monotonic() > self._saved + SECONDS
        ):
            for snapshots in self._shelves:
                snapshots.save()
            self._saved = time.monotonic()


def _safe(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]


@contextmanager
def opened(
    folder: str | PathLike[str], rerun: Sequence[str] | str | None
) -> Iterator[ResumeFolder]:
    """The progress in `folder`, under a lock that ends with this process, however that ends."""
    own = Path(folder, folders.PROGRESS)
    if jax.process_count() > 1:
        own /= f"host-{jax.process_index()}-of-{jax.process_count()}"
    for each in (Path(folder), own):
        folders.prepare(each, [], overwrite=False)
    with _locked(own, folder):
        for draft in own.glob("*/*/.*.tmp"):  # which a kill left half written
            draft.unlink()
        yield ResumeFolder(own, [rerun] if isinstance(rerun, str) else rerun)


@contextmanager
def dropping(folder: Path, keep: Path | None = None) -> Iterator[None]:
    """Locks the progress in `folder`, on any number of hosts, and drops it if the block succeeds.

    Args:
      folder: as given to `opened`.
      keep: the `folder` of a `ResumeFolder` that is open, and stays with those of its fellow hosts.
    """
    root = folder / folders.PROGRESS
    every = [*root.glob(_HOSTS), root] if root.is_dir() else []
    others = [own for own in every if keep is None or _n_hosts(own) != _n_hosts(keep)]
    with ExitStack() as locks:
        for own in others:
            locks.enter_context(_locked(own, folder))
        yield
        for own in others:
            for sweep in list(own.glob(_SWEEPS)):
                _remove(sweep, own)


def _n_hosts(own: Path) -> str:
    return own.name.partition("-of-")[2]


def _locked(own: Path, folder: str | PathLike[str]) -> AcquireReturnProxy:
    try:
        return FileLock(own / "lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(
            f"another run is using {folder}; wait for it, or use another folder"
        ) from None


def _remove(path: Path, own: Path) -> None:
    """Delete `path`, by way of a rename within `own`, so that a kill leaves all of it or none."""
    shutil.rmtree(trash := own / "dropped", ignore_errors=True)
    shutil.rmtree(path.rename(trash))
