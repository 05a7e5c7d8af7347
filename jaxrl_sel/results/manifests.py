"""A folder's manifest: the list of the files that this package wrote there, with their hashes.

An output folder may also hold a user's files, or results that the user has changed. The manifest
says which files load together, and which can be replaced without losing anything of the user's.
"""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from jaxrl_sel.results.storage import atomic

MANIFEST = Path(".jaxrl_sel", "manifest.json")


@dataclass
class Record:
    """What one writer, `Study.save` or the command line, has put in a folder.

    Attributes:
      results: the file of each sweep, by its name and in order. It may not be written yet.
      sweeps: the names of the whole experiment's sweeps, of which a shard may have only some.
      digests: by file, the SHA-256 of what was written. There are two while it is replaced.
      merged: whether `merge` wrote them.
      rerun: the labels whose runs were dropped, until the run that replaces them ends.
    """

    results: dict[str, str] = field(default_factory=dict)
    sweeps: list[str] = field(default_factory=list)
    digests: dict[str, list[str]] = field(default_factory=dict)
    merged: bool = False
    rerun: list[str] = field(default_factory=list)

    def check(self) -> None:
        """Raise if it was read with wrong types, or names a file outside its folder."""
        for names in (self.sweeps, self.rerun, *self.digests.values()):
            if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
                raise TypeError(f"{names!r} is not a list of strings")
        for file in (*self.results.values(), *self.digests):
            if Path(file).name != file:
                raise ValueError(f"{file} is not in the folder")

    def existing(self, folder: Path) -> dict[str, str]:
        """Those of `results` that were written in `folder`, and are still there."""
        written = {name: file for name, file in self.results.items() if file in self.digests}
        return {name: file for name, file in written.items() if (folder / file).is_file()}


class Manifest:
    """The manifest of `folder`, which is empty if it has none.

    Attributes:
      records: by writer.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.records, self._latest = folder, dict[str, Record](), ""
        if not (path := folder / MANIFEST).exists():
            return
        try:
            stored = json.loads(path.read_bytes())
            self.records = {
                writer: Record(**fields) for writer, fields in stored["records"].items()
            }
            self._latest = str(stored["latest"])
            if self._latest and self._latest not in self.records:
                raise ValueError(f"it has no record {self._latest!r}")
            for record in self.records.values():
                record.check()
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged ({error}); delete it") from error

    @property
    def latest(self) -> Record | None:
        """The record of the results that the folder loads as."""
        return self.records.get(self._latest)

    def unchanged(self, record: Record) -> set[str]:
        """The files of `record` that are still as they were written."""
        present = (file for file in record.digests if (self.folder / file).is_file())
        return {file for file in present if digest(self.folder / file) in record.digests[file]}

    def write(self, writer: str, files: Mapping[str, Callable[[Path], None]]) -> None:
        """Write `files`, each by a function of a path. None appears until all are complete."""
        digests, private = self.records[writer].digests, (self.folder / MANIFEST).parent
        private.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=private) as drafts:
            for file, make in files.items():
                try:
                    make(Path(drafts, file))
                except OSError as error:
                    raise OSError(error.errno, error.strerror, str(self.folder / file)) from error
            for file in files:
                digests[file] = [*digests.get(file, []), digest(Path(drafts, file))]
            self.save()  # first, so that a kill leaves no file that seems to be the user's
            for file in files:
                Path(drafts, file).replace(self.folder / file)
                del digests[file][:-1]
        self.save()

    def remove(self, record: Record, files: Iterable[str]) -> None:
        """Delete these `files` of a `record`."""
        for file in list(files):
            (self.folder / file).unlink(missing_ok=True)
            record.digests.pop(file, None)
        self.save()

    def save(self, latest: str | None = None) -> None:
        """Write the manifest. The folder then loads as the results of the writer `latest`."""
        self._latest = latest or self._latest
        records = {writer: asdict(record) for writer, record in self.records.items()}
        with atomic(self.folder / MANIFEST) as file:
            file.write(json.dumps({"latest": self._latest, "records": records}, indent=1).encode())


def digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
