"""A digest of Python objects by their content: code, and every value that the code can read.

A user's own functions, classes and modules are read through. Those of this package and of installed
libraries are taken not to change, and count by name.
"""

import hashlib
import inspect
import io
import site
import sys
import sysconfig
from collections import deque
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.pytrees import without_keys
from jaxrl_sel.versioning.bytecode import Import, Read, summary_of

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
"""The types whose `repr` says all about a value."""

_PACKAGE = __name__.partition(".")[0]
_HEAP_TYPE = 1 << 9  # in the flags of a class that was made at run time


def digest(value: Any) -> str:
    """A name for the present content of `value`. Equal content gives it in any process."""
    return digest_and_objects(value)[0]


def digest_and_objects(value: Any) -> tuple[str, list[Any]]:
    """The `digest` of `value`, and the objects that went into it."""
    hashed, waiting = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, Any]] = {}  # it holds each object, so that its id stays its own
    while waiting:
        value = waiting.pop()
        if type(value) in ATOMS:
            hashed.update(f"{value!r},".encode())
        elif type(value) is tuple:
            hashed.update(b"(%d," % len(value))
            waiting += value
        elif id(value) in seen:
            hashed.update(b"#%d," % seen[id(value)][0])
        else:
            seen[id(value)] = len(seen), value
            name = library_name(value)
            waiting.append((name,) if name else tuple(_content(value)))
    return hashed.hexdigest(), [each for _, each in seen.values()]


def library_name(value: Any) -> str | None:
    """The name by which `value` is imported, if it is a library's module, class or function."""
    if isinstance(value, ModuleType):
        return value.__name__ if _is_library(vars(value)) else None
    if not callable(value):
        return None
    try:
        module, name = value.__module__, value.__qualname__
        if isinstance(value, type) and not value.__flags__ & _HEAP_TYPE:
            return f"{module}.{name}"
        namespace = vars(sys.modules[module])
    except (AttributeError, KeyError):
        return None
    return f"{module}.{name}" if namespace.get(name) is value and _is_library(namespace) else None


def _is_library(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a module of Python, of this package or of a library."""
    name, file = namespace.get("__name__", "__main__"), namespace.get("__file__")
    if name.partition(".")[0] == _PACKAGE or name in sys.builtin_module_names:
        return True
    return name != "__main__" and file is not None and _is_installed(file)


@cache
def _is_installed(file: str) -> bool:
    folders = [*map(sysconfig.get_path, ("stdlib", "platstdlib")), site.getusersitepackages()]
    path = Path(file)
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts) or any(
        map(path.is_relative_to, folders)
    )


def _content(value: Any) -> Iterable[Any]:
    """The parts that make `value` what it is."""
    kind = type(value)
    if isinstance(value, np.number | np.bool):
        return value.dtype.str, value.tobytes()
    if kind is np.ndarray and not value.dtype.hasobject:
        dtype = value.dtype.str if value.dtype.kind in "biuf" else str(value.dtype)
        return dtype, value.shape, hashlib.sha256(value.ravel().view(np.uint8)).digest()
    if kind is list:
        return kind, *value
    if kind is dict:
        return kind, *value.items()
    if isinstance(value, set | frozenset):
        return kind, *sorted(map(digest, value))
    if isinstance(value, jax.core.Tracer):
        return kind, str(jax.typeof(value))
    if isinstance(value, jax.Array):
        return _of_jax_array(value)
    if kind is FunctionType:
        return _of_function(value)
    if kind is MethodType:
        return value.__func__, value.__self__
    if isinstance(value, type):
        return value.__name__, *value.__bases__, *_members(vars(value))
    if isinstance(value, ModuleType):
        return _members(vars(value))
    if isinstance(value, io.IOBase):  # such as `sys.stderr`, whose class differs in a notebook
        return (io.IOBase,)
    if isinstance(value, property):
        return kind, value.fget
    if isinstance(value, cached_property):
        return kind, value.func
    if library_name(kind) and inspect.getattr_static(value, "__wrapped__", None):
        # As from `jax.jit`, `staticmethod`, or `jax.custom_jvp` with its rule.
        return kind, value.__wrapped__, *filter(callable, getattr(value, "__dict__", {}).values())
    return kind, *_state(value)


def _of_jax_array(array: jax.Array) -> tuple[Any, ...]:
    if array.is_deleted() or not array.is_fully_addressable:
        return (id(array),)
    with jax.ensure_compile_time_eval():
        return str(array.dtype), np.asarray(without_keys(array))


def _members(namespace: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """What a class or a module defines, without Python's own notes on it."""
    return sorted(
        (name, member)
        for name, member in list(namespace.items())
        if not name.startswith(("__", "_abc_")) or callable(member)
    )


def _state(value: Any) -> Iterator[Any]:
    """What `copy` would take of any other object. A lock, say, has nothing of the kind."""
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # each class refuses in its own way
        entries = value.items() if isinstance(value, Mapping) else value
        reduced = list(entries) if isinstance(entries, ItemsView | KeysView | ValuesView) else []
    if isinstance(reduced, str):
        yield reduced
    else:
        yield from (tuple(part) if isinstance(part, Iterator) else part for part in reduced)
    if not reduced or not library_name(type(value)):  # a user's class may leave some of it out
        yield getattr(value, "__dict__", None)


def _of_function(function: FunctionType) -> Iterator[Any]:
    code, scope, cells = function.__code__, function.__globals__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it has no value yet
            cells[name] = cell.cell_contents
    yield function.__defaults__, function.__kwdefaults__, *_members(vars(function))
    if _is_library(scope):
        yield scope["__name__"], code.co_qualname, *cells.values()
        return
    summary = summary_of(code)
    yield summary.digest
    yield from (_value(read, cells if read.closed_over else scope) for read in summary.reads)
    yield from (_module(statement, scope) for statement in summary.imports)


def _value(read: Read, scope: Mapping[str, Any]) -> Any:
    """What `read` finds. Of a module, only the attribute that it names counts."""
    if read.name in ("globals", "eval") and read.name not in scope:
        return _members(scope)
    value, attributes = scope.get(read.name), list(read.attributes)
    while isinstance(value, ModuleType) and attributes:
        value = getattr(value, attributes.pop(0), None)
    is_log = type(value) in (list, deque) and attributes == ["append"]
    return None if is_log else value


def _module(statement: Import, scope: dict[str, Any]) -> ModuleType | None:
    """What an import inside a function gives, if that is a user's own module."""
    top = statement.name.partition(".")[0]
    with suppress(ImportError):
        if not statement.level and top not in sys.modules:
            spec = find_spec(top)
            if spec is None or _is_library({"__name__": top, "__file__": spec.origin}):
                return None
        module = __import__(statement.name, scope, None, statement.fromlist, statement.level)
        return None if library_name(module) else module
    return None
