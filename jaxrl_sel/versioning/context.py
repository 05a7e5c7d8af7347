"""Keeps compiled programs in step with a user's code.

`jax.jit` knows a function or a class by its identity, so it reuses a program after a change to a
global, an array or a helper that the code reads. Each entry point therefore runs in a `Context`
that holds a digest of the user's code, which JAX adds to the key of all its caches.
"""

import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache, wraps
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_sel._util.jax_defaults import P, Result, jax_defaults
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.ops.precision import is_wide, wide
from jaxrl_sel.versioning.digests import ATOMS, digest_and_objects, library_name

_BUILT_IN = ("jaxrl_sel.", "builtins.", "jax.", "optax.")  # all that built-in agents hold

_version = jax.make_user_context(None)


class Context(NamedTuple):
    """All that tracing depends on besides its arguments, for use later or in another thread.

    Attributes:
      version: a digest of the user's code, or None if there is none.
      x64: the user's `jax_enable_x64`, which only their own code feels.
      precision: likewise their `jax_default_matmul_precision`.
      wide: whether counts have 64 bits, as on the leaping schedule.
    """

    version: str | None
    x64: bool
    precision: str | None
    wide: bool

    @classmethod
    def current(cls) -> "Context":
        """The one that this thread is in."""
        settings = jax.enable_x64.value, jax.default_matmul_precision.value
        return cls(_version.value, *settings, is_wide())

    @classmethod
    def of(cls, *trees: Any) -> "Context":
        """For the code that these worlds, agents and functions hold now."""
        version = None
        if parts := foreign_code(trees):
            version, objects = digest_and_objects(parts)
            # A tracer has no content yet. A program that reads it keeps it, and so its id, alive.
            version += "".join(f" {id(x)}" for x in objects if isinstance(x, jax.core.Tracer))
            _drop_stale_copies([x for x in objects if type(x) is np.ndarray])
        return cls.current()._replace(version=version)

    @contextmanager
    def entered(self) -> Iterator[None]:
        """A block in this context, and under JAX's default settings."""
        with (
            jax_defaults(),
            _version(self.version),
            jax.enable_x64(self.x64),
            jax.default_matmul_precision(self.precision),
            wide() if self.wide else nullcontext(),
        ):
            yield

    def bind(self, function: Callable[P, Result]) -> Callable[P, Result]:
        """`function`, run in this context whenever and wherever it is called."""
        return self.entered()(function)


def runs_code_of(*names: str) -> Callable[[Callable[P, Result]], Callable[P, Result]]:
    """A decorator that runs each call in the `Context.of` its arguments with these `names`."""

    def decorate(function: Callable[P, Result]) -> Callable[P, Result]:
        positions = list(map(list(inspect.signature(function).parameters).index, names))

        @wraps(function)
        def wrapped(*arguments: P.args, **options: P.kwargs) -> Result:
            given = [arguments[i] for i in positions if i < len(arguments)]
            with Context.of(*given, *map(options.get, names)).entered():
                return function(*arguments, **options)

        return wrapped

    return decorate


def _drop_stale_copies(arrays: list[np.ndarray]) -> None:
    """Make JAX read `arrays` again, if one of them was changed in place.

    It rounds a 64-bit array once, and hands out that copy for as long as any program holds it.
    """
    arrays = [x for x in arrays if x.dtype in (np.float64, np.int64, np.uint64, np.complex128)]
    if arrays and _stale(arrays):
        jax.clear_caches()
        gc.collect()
        for array in _stale(arrays):
            raise ValueError(
                f"your code reads a NumPy array of shape {array.shape} that was changed in place, "
                "but JAX still holds its earlier values; use a copy of it, as in x = x.copy()"
            )


def _stale(arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Those of `arrays` whose values a trace would get wrong."""
    with np.errstate(over="ignore"):
        traced = jax.make_jaxpr(lambda: arrays)()
        pairs = zip(arrays, jax.core.eval_jaxpr(traced.jaxpr, traced.consts), strict=True)
        return [x for x, copy in pairs if x.astype(copy.dtype).tobytes() != copy.tobytes()]


def foreign_code(tree: Any) -> tuple[Any, ...]:
    """The classes, static fields and functions in `tree` that are not this package's own.

    Its numbers are not among them, since they are a program's arguments.
    """
    leaves, structure = jax.tree.flatten(tree)
    others = [x for x in leaves if not isinstance(x, np.ndarray | np.generic | float | jax.Array)]
    parts = [*_foreign(tuple(others)), *(() if _is_built_in(structure) else _in_nodes(structure))]
    return tuple({id(part): part for part in parts}.values())


@lru_cache(256)
def _is_built_in(structure: Any) -> bool:
    return not list(_in_nodes(structure))


def _in_nodes(structure: Any) -> Iterator[Any]:
    if node := structure.node_data():
        if node[0] is not dict:  # whose static part is just its keys
            yield from _foreign(node)
        for child in structure.children():
            yield from _in_nodes(child)


def _foreign(value: Any) -> Iterator[Any]:
    if type(value) is tuple:
        for entry in value:
            yield from _foreign(entry)
    elif type(value) not in ATOMS and type(value) is not Description:
        name = library_name(value) or ""
        if not name.startswith(_BUILT_IN):
            yield value
