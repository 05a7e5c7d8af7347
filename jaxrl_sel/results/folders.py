"""Where results are put, under which names, and where they are found again."""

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
    """The file of a sweep of this name, unless another has it or Windows reserves it."""
    return (re.sub(r"[^\w.-]|^[.-]", "_", sweep)[:_MAX_STEM] or "_") + ".npz"


def results_names(
    sweeps: Iterable[str], known: Mapping[str, str], taken: Collection[str] = ()
) -> dict[str, str]:
    """A file name of its own for each sweep, safe on any system and inside its folder.

    Args:
      sweeps: their distinct names.
      known: the files that some already have, and keep.
      taken: names of other files, to be avoided.
    """
    names = {sweep: known.get(sweep, "") for sweep in sweeps}
    used = set(map(_folded, [*names.values(), *taken]))
    for sweep in (sweep for sweep, name in names.items() if not name):
        plain = plain_name(sweep)
        stem = "_" * bool(_RESERVED.match(plain)) + plain.removesuffix(".npz")
        digests = (_short_hash(f"{n}{sweep}")[:8] for n in itertools.count())
        choices = itertools.chain([f"{stem}.npz"], (f"{stem}-{x}.npz" for x in digests))
        names[sweep] = next(name for name in choices if _folded(name) not in used)
        used.add(_folded(names[sweep]))
    return names


def _folded(name: str) -> str:
    """The same for names that some file system takes for the same."""
    return unicodedata.normalize("NFKD", name.upper().casefold())


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def unused(path: Path) -> Path:
    """`path` if nothing is there, or else the first free one of path-2, path-3 and so on."""
    return next(choice for choice in _numbered(path) if not choice.exists())


def folder_of(experiment: Path, path: Path) -> Path:
    """Of `path`, path-2 and so on, the first that is this `experiment` file's, or is free."""
    return next(
        folder
        for folder in _numbered(path)
        if not folder.exists() or any(mark.exists() for mark in _marks(folder, experiment))
    )


def claim(folder: Path, experiment: Path) -> None:
    """Mark `folder` as this `experiment` file's, and no other's."""
    own = _marks(folder, experiment)[0]
    own.touch()
    for mark in own.parent.glob("of-*"):
        if mark != own and mark.is_file() and not mark.stat().st_size:
            mark.unlink(missing_ok=True)


def _marks(folder: Path, experiment: Path) -> tuple[Path, Path]:
    """Its mark, by its path from the working folder, and version 0.1's, by its name alone."""
    path, here = experiment.resolve(), Path.cwd().resolve()
    for start in (Path(__file__).resolve().parents[1], here):  # either may be moved
        if path.is_relative_to(start):
            path = path.relative_to(start)
            break
    names = _short_hash(path.as_posix()), experiment.name[:_MAX_STEM]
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
    """The files that its manifest lists, with their sweeps' names, or else all its npz files."""
    every = sorted(folder.glob(_RESULTS))
    if (record := Manifest(folder).latest) is None:
        return dict.fromkeys(every)
    found = dict[Path, str | None]()
    for name, file in record.results.items():
        if digests := record.digests.get(file):
            renamed = (path for path in every if path.is_file() and digest(path) in digests)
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
        shards = {shard: own for shard in shards_in(path) if (own := _results_in(shard))}
        _check_one_experiment(list(shards))
        if not shards:
            results_files([path])  # which refuses a folder that has none
            shards[path] = _results_in(path) if path.is_dir() else {path: None}
        found += (pair for own in shards.values() for pair in own.items())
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
