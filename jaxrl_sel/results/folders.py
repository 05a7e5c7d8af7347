"""The names of results files and their folders, and how to find them again."""

import hashlib
import itertools
import re
import tempfile
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from jaxrl_sel.results.manifests import Manifest, digest

PROGRESS = "progress"
_RESULTS = "[!.]*.npz"
_MAX_STEM = 60  # characters, which stays under 255 bytes in any script, with a suffix of 14
_RESERVED = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³])(\.|$)", re.IGNORECASE)  # on Windows


def plain_name(sweep: str) -> str:
    """The file name that a sweep gets, unless it is taken or Windows reserves it."""
    return (re.sub(r"[^\w.-]|^[.-]", "_", sweep)[:_MAX_STEM] or "_") + ".npz"


def results_names(
    sweeps: Iterable[str], known: Mapping[str, str], taken: Collection[str] = ()
) -> dict[str, str]:
    """A distinct file name for each sweep, which is valid on any system and stays in its folder.

    Args:
      sweeps: the sweeps' distinct names.
      known: the file names that some sweeps already have, and keep.
      taken: the names of other files, which are avoided.
    """
    names = {sweep: known.get(sweep, "") for sweep in sweeps}
    used = set(map(_normalised, [*names.values(), *taken]))
    for sweep in (sweep for sweep, name in names.items() if not name):
        plain = plain_name(sweep)
        stem = "_" * bool(_RESERVED.match(plain)) + plain.removesuffix(".npz")
        digests = (short_hash(f"{n}{sweep}")[:8] for n in itertools.count())
        choices = itertools.chain([f"{stem}.npz"], (f"{stem}-{x}.npz" for x in digests))
        names[sweep] = next(name for name in choices if _normalised(name) not in used)
        used.add(_normalised(names[sweep]))
    return names


def _normalised(name: str) -> str:
    """A key that is equal for names that some file system treats as the same."""
    return unicodedata.normalize("NFKD", name.upper().casefold())


def short_hash(text: str) -> str:
    """16 hexadecimal digits for any `text`, for use in a file name."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def unused(path: Path) -> Path:
    """`path` if nothing is there, or else the first free one of path-2, path-3 and so on."""
    return next(choice for choice in _numbered(path) if not choice.exists())


def folder_of(experiment: Path, path: Path) -> Path:
    """The first of `path`, path-2 and so on that is free, or claimed by this `experiment`."""
    return next(
        folder
        for folder in _numbered(path)
        if not folder.exists() or any(marker.exists() for marker in _markers(folder, experiment))
    )


def claim(folder: Path, experiment: Path) -> None:
    """Put an empty marker file in `folder`, which says that it belongs to this `experiment`."""
    current = _markers(folder, experiment)[0]
    current.touch()
    for marker in current.parent.glob("of-*"):
        if marker != current and marker.is_file() and not marker.stat().st_size:
            marker.unlink(missing_ok=True)


def _markers(folder: Path, experiment: Path) -> tuple[Path, Path]:
    """The marker named after the experiment's path, and version 0.1's, after its file name."""
    path, here = experiment.resolve(), Path.cwd().resolve()
    # A relative path stays the same if the package or the working folder is moved.
    for start in (Path(__file__).resolve().parents[1], here):
        if path.is_relative_to(start):
            path = path.relative_to(start)
            break
    names = short_hash(path.as_posix()), experiment.name[:_MAX_STEM]
    return folder / PROGRESS / f"of-{names[0]}", folder / PROGRESS / f"of-{names[1]}"


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))


def prepare(folder: Path, names: Sequence[str], *, overwrite: bool) -> None:
    """Make sure, before any work, that files of these `names` may be written in `folder`."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file, not a folder")
    for path in (folder / name for name in names):
        if path.is_dir():
            raise ValueError(f"{path} is a folder, so it cannot be written as a file")
        if path.exists() and not overwrite:
            raise ValueError(f"{path} exists; choose another --out, or pass --overwrite")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ValueError(f"cannot write in {folder}: {error.strerror}") from error


def results_files(paths: Sequence[Path]) -> list[Path]:
    """The files among `paths`, and the results files of the folders among them."""
    files = []
    for path in paths:
        found = list(_results_in(path)) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"{path} holds no results of a study or a run; name any other files")
        files += found
    return files


def _results_in(folder: Path) -> dict[Path, str | None]:
    """The files in a folder's manifest, with their sweeps' names, or else all its npz files."""
    npz_files = sorted(folder.glob(_RESULTS))
    if (record := Manifest(folder).latest) is None:
        return dict.fromkeys(npz_files)
    found = dict[Path, str | None]()
    for name, file in record.results.items():
        if digests := record.digests.get(file):
            renamed = (path for path in npz_files if path.is_file() and digest(path) in digests)
            if path := folder / file if (folder / file).is_file() else next(renamed, None):
                found[path] = name
    return found


def shard_name(number: int, count: int) -> str:
    return f"shard-{number}-of-{count}"


def shards_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("shard-[0-9]*-of-[0-9]*/"))


def to_merge(paths: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of each sweep, by its name. Files that are named one by one are all one sweep."""
    if not any(path.is_dir() for path in paths):
        return {paths[0].stem: list(paths)}
    found = list[tuple[Path, str | None]]()
    for path in paths:
        # A shard that has not finished has an empty folder, and `merge` names it as missing.
        shards = {shard: files for shard in shards_in(path) if (files := _results_in(shard))}
        _check_one_experiment(list(shards))
        if not shards:
            results_files([path])  # which refuses a folder that has none
            shards[path] = _results_in(path) if path.is_dir() else {path: None}
        found += (pair for files in shards.values() for pair in files.items())
    names = {file.stem: name for file, name in found if name is not None}
    sweeps = defaultdict(list)
    for file, name in found:
        sweeps[names.get(file.stem, file.stem) if name is None else name].append(file)
    return sweeps


def _check_one_experiment(shards: Sequence[Path]) -> None:
    """Refuse `shards` that differ in their number, or in their experiment's sweeps."""
    counts = {shard: shard.name.rpartition("-")[2] for shard in shards}
    records = {shard: Manifest(shard).latest for shard in shards}
    sweeps = {shard: set(record.sweeps) for shard, record in records.items() if record}
    for kinds in (counts, sweeps):
        for a, b in itertools.pairwise(kinds):
            if kinds[a] != kinds[b]:
                raise ValueError(
                    f"{a} and {b} are shards of different runs; delete the older run's, "
                    "or name the shards' folders to merge"
                )
