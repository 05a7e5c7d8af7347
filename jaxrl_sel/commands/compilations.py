"""The command line's cache of compiled programs."""

import os
import platform
from contextlib import suppress
from pathlib import Path

import jax
from filelock import FileLock
from jax._src.compilation_cache import decompress_executable  # zlib or zstd, as JAX chooses

_CACHE_BYTES = 2**29
_LOCK_SECONDS = 10


def keep_compilations() -> None:
    """Turn on JAX's compilation cache, unless the user has set it up.

    Each host has a separate folder, since compiled code may not run on another's processor.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(home, "jaxrl_sel", platform.node())
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        if folder.is_dir() and jax.config.values["jax_enable_compilation_cache"]:
            with suppress(OSError):  # a run does not need the cache
                drop_damaged(folder)


def drop_damaged(folder: Path) -> None:
    """Remove the entries in a cache `folder` that were cut short, which JAX would never replace.

    The names, sizes and times of the intact ones are noted, so that each is read only once.
    """
    notes, intact = folder / ".checked", []
    with FileLock(folder / ".lockfile", timeout=_LOCK_SECONDS):  # which JAX holds while it writes
        checked = set(notes.read_bytes().splitlines() if notes.exists() else ())
        for entry in list(folder.glob("*-cache")):
            # JAX writes the time of use second, and without it can add no other entry either.
            used, stat = folder / f"{entry.name.removesuffix('-cache')}-atime", entry.stat()
            note = os.fsencode(f"{entry.name} {stat.st_size} {stat.st_mtime_ns}")
            if used.exists() and (note in checked or _is_intact(entry.read_bytes())):
                intact.append(note)
            else:
                entry.unlink()
                used.unlink(missing_ok=True)
        notes.write_bytes(b"\n".join(intact))


def _is_intact(entry: bytes) -> bool:
    try:
        return bool(decompress_executable(entry))
    except Exception:  # the type depends on the compressor
        return False
