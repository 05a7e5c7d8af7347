"""Keeps compiled programs on disk, so that a new process need not compile them again.

JAX has such a cache, which names a program by its content and so is never stale. But it is off by
default, and its settings are global. So it is turned on only while a call of this package runs.
"""

import os
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import jax
from filelock import FileLock
from jax._src.compilation_cache import compress_executable, decompress_executable
from jax._src.lru_cache import LRUCache
from jax.experimental.compilation_cache.compilation_cache import reset_cache

_CACHE_BYTES = 2**29
_LOCK_SECONDS = 10

_changing_settings = threading.Lock()
for_this_call: dict[str, str | None] = {}
"""Values that are worked out at most once in each block of `keeping_programs`."""


@contextmanager
def keeping_programs() -> Iterator[None]:
    """A block in which JAX's cache is on, unless the user has set it up or turned it off."""
    with _changing_settings:
        before = _changed_settings(_settings_for_cache())
        for_this_call.clear()
    try:
        yield
    finally:
        with _changing_settings:
            _changed_settings(before)


def is_ours() -> bool:
    """Whether the cache is on, and in the folder of `keeping_programs`."""
    values = jax.config.values
    ours = values["jax_compilation_cache_dir"] == str(_folder())
    return ours and values["jax_enable_compilation_cache"]


def kept(name: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, from the folder if it holds that `name`. It shares the limit on size."""
    with suppress(Exception):  # a run does not need the folder, and the compressor's errors vary
        if entry := _entries().get(name):
            return decompress_executable(entry)
    made = make()
    with suppress(OSError):
        _entries().put(name, compress_executable(made))
    return made


def _entries() -> LRUCache:
    return LRUCache(str(_folder()), max_size=_CACHE_BYTES)


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    # Each host has a separate folder, since compiled code may not run on another's processor.
    return Path(home, "jaxrl_sel", platform.node())


def _settings_for_cache() -> dict[str, object]:
    """The settings that turn the cache on, or none if it is to be left as it is."""
    values = jax.config.values
    if values["jax_compilation_cache_dir"] or not values["jax_enable_compilation_cache"]:
        return {}
    if not _is_usable(folder := _folder()):
        return {}
    return {
        "jax_compilation_cache_dir": str(folder),
        "jax_compilation_cache_max_size": _CACHE_BYTES,  # with which JAX also locks the folder
        "jax_persistent_cache_min_compile_time_secs": 0,
    }


def _changed_settings(settings: dict[str, object]) -> dict[str, object]:
    """Apply `settings`, and give their earlier values."""
    before = {name: jax.config.values[name] for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    if settings:
        reset_cache()  # JAX reads them only as it opens a cache
    return before


@cache
def _is_usable(folder: Path) -> bool:
    """Whether `folder` could be made ready. A run does not need it, so a failure is no error."""
    with suppress(OSError):
        if folder.is_absolute():  # which it is not for a user with no home
            folder.mkdir(parents=True, exist_ok=True)
            drop_damaged(folder)
            return True
    return False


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
