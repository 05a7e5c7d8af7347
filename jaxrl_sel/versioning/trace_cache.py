"""Keeps on disk what tracing gave, so that a new process need not trace again.

JAX finds a compiled program by its text, which takes tracing and lowering to produce: about a
second for each agent. So that text is kept too, under a digest of all that it depends on. Only this
package's own code is treated so. A user's code may read a file or call any library as it is traced,
which no digest could capture.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import numpy as np
from jax import export

from jaxrl_sel._util.cache import LruCache
from jaxrl_sel.version import IMPORTED_AT
from jaxrl_sel.versioning import program_cache
from jaxrl_sel.versioning.context import Context, foreign_code
from jaxrl_sel.versioning.digests import ATOMS, digest

_SOURCE = str(Path(__file__).parents[1])
_LIBRARIES = ("jax", "jaxlib", "numpy", "optax")
_ON_THE_HOST = ("cli", "commands", "conformance", "pictures", "results", "version")
_FUNCTIONS = (FunctionType, property, partial, type(jax.jit(len)))
_CONSTANTS = (*ATOMS, tuple, list, np.ndarray, np.generic)

_remembered = LruCache[str](256)


def remembered(compute: Callable[..., str], *arguments: Any) -> str:
    """`compute(*arguments)`, which must depend only on their structure, shapes and types."""

    def from_disk() -> str:
        if (name := _name_of(compute, arguments)) is None:
            return compute(*arguments)
        return program_cache.kept(name, lambda: compute(*arguments).encode()).decode()

    if foreign_code(arguments):
        return compute(*arguments)
    leaves, structure = jax.tree.flatten(arguments)
    key = compute, structure, *map(jax.typeof, leaves), Context.current()
    return _remembered.get(key, from_disk)


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, for use under `jax.jit` on a CPU, traced only by the first process that needs it.

    Its results must be in containers that `jax.export` can store, such as lists and dicts.
    """

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if (name := _name_of(function, arguments)) is None:
            return function(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        flat = jax.jit(lambda *leaves: function(*jax.tree.unflatten(structure, leaves)))

        def serialised() -> bytes:
            return bytes(export.export(flat, platforms=["cpu"])(*leaves).serialize())

        return export.deserialize(bytearray(program_cache.kept(name, serialised))).call(*leaves)

    return call


def _name_of(function: Callable[..., Any], arguments: Any) -> str | None:
    """A digest of all that tracing depends on, or None if its result must not be kept."""
    if not program_cache.is_ours() or foreign_code(arguments):
        return None
    if (package := program_cache.for_this_call.get("package", "")) == "":
        package = program_cache.for_this_call["package"] = _package_digest()
    if package is None:
        return None
    leaves, structure = jax.tree.flatten(arguments)
    parts = (
        function.__module__,
        Context.current(),
        [getattr(sys.modules.get(name), "__version__", None) for name in _LIBRARIES],
        sorted(jax.config.values.items()),
        [(x.shape, x.dtype, x.weak_type) for x in map(jax.typeof, leaves)],
    )
    return f"{function.__name__}-{digest((package, repr(parts), _nodes(structure)))}"


def _package_digest() -> str | None:
    """A digest of the package's code, or None if its files may not hold what was imported."""
    files = [file.stat() for file in sorted(Path(_SOURCE).rglob("*.py"))]
    if not files or max(file.st_mtime for file in files) > IMPORTED_AT:
        return None
    stamps = tuple((file.st_size, file.st_mtime_ns) for file in files)
    return digest((_SOURCE, stamps, *_definitions()))


def _definitions() -> Iterator[Any]:
    """The package's constants and functions as they are, since a script may have replaced some."""
    for name, module in sorted(sys.modules.copy().items()):
        package, _, inner = name.partition(".")
        if package == "jaxrl_sel" and inner and not inner.startswith(_ON_THE_HOST):
            yield from _members(vars(module), name)


def _members(namespace: Mapping[str, Any], module: str) -> Iterator[Any]:
    for name, value in list(namespace.items()):
        if name.startswith("__") and name != "__call__":
            continue
        if isinstance(value, type) and value.__module__ == module:
            yield from _members(vars(value), "")
        elif isinstance(value, FunctionType) and value.__code__.co_filename.startswith(_SOURCE):
            yield value.__qualname__
        elif isinstance(value, (*_CONSTANTS, *_FUNCTIONS)):
            yield name, value


def _nodes(structure: Any) -> tuple[Any, ...]:
    return structure.node_data(), *map(_nodes, structure.children())
