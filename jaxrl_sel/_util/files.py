"""Reading users' files."""

import zipfile
import zlib
from pathlib import Path

ARCHIVE_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
"""What a damaged npz file raises."""


def read_text(path: Path, max_bytes: int) -> str:
    """A UTF-8 file of at most `max_bytes` bytes, with any line ends and any byte-order mark."""
    if path.stat().st_size > max_bytes:
        raise ValueError(f"such a file may have at most {max_bytes:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not UTF-8 text; save it with the encoding UTF-8"
        ) from error
