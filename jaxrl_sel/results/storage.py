"""Files: atomic writes, and npz archives with JSON metadata."""

import json
import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard, cast

import numpy as np

from jaxrl_sel._util.files import ARCHIVE_FAULTS

FORMAT_VERSION = 2  # the newest that is read; a file says 1 unless it needs a later one

Where = str | os.PathLike[str] | BinaryIO
"""A path, or an open binary file."""


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write, which appears at `path` only once it is complete."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:  # such as a full disk, which names no file
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def write(path: Where, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> None:
    text = json.dumps({"format_version": 1, **metadata}, default=_to_json)
    with atomic(path) if _is_path(path) else nullcontext(path) as file:
        np.savez(file, allow_pickle=False, metadata=text, **arrays)


def _is_path(where: Where) -> TypeGuard[str | os.PathLike[str]]:
    return not hasattr(where, "seek")  # files have no common base class


def as_stored(settings: Any) -> Any:
    """`settings` as they would be read back from a file."""
    return json.loads(json.dumps(settings, default=_to_json))


def _to_json(value: Any) -> Any:
    """What JSON stores for a setting that it has no type for."""
    return value.tolist() if hasattr(value, "tolist") else repr(value)


@contextmanager
def reading(
    path: Where, kind: str = "a results file"
) -> Iterator[tuple[Mapping[str, np.ndarray], Any]]:
    """The arrays and metadata of an archive. A fault in reading them becomes a ValueError."""
    with Path(path).open("rb") if _is_path(path) else nullcontext(cast(BinaryIO, path)) as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if member := archive.testzip():  # first, as a damaged header could claim any size
                    raise ValueError(f"{member} fails its checksum")
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                metadata = json.loads(str(arrays["metadata"]))
                if (version := metadata["format_version"]) <= FORMAT_VERSION:
                    yield arrays, metadata
                    return
        except (*ARCHIVE_FAULTS, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not {kind}, or is damaged ({error})") from error
    raise ValueError(
        f"{path} is in format {version}, and this release reads up to {FORMAT_VERSION}; "
        "upgrade jaxrl_sel"
    )
