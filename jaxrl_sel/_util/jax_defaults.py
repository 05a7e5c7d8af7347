"""JAX's default settings inside the package's calls, whatever the user has chosen outside them."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax

P = ParamSpec("P")
Result = TypeVar("Result")

_DEFAULTS: tuple[tuple[Any, Any], ...] = (
    # These would change what a seed gives.
    (jax.threefry_partitionable, True),
    (jax.default_prng_impl, "threefry2x32"),
    # These would refuse code that broadcasts, mixes types, pads with inf, or takes NumPy tables.
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.debug_nans, False),
    (jax.debug_infs, False),
    (jax.debug_key_reuse, False),
    (jax.transfer_guard_host_to_device, "allow"),
    (jax.transfer_guard_device_to_host, "allow"),
    (jax.transfer_guard_device_to_device, "allow"),
)
_wrappers = set[Any]()


@contextmanager
def jax_defaults() -> Iterator[None]:
    """Sets the defaults that the package relies on, for this thread and until the block ends."""
    with ExitStack() as stack:
        for setting, default in _changed():
            stack.enter_context(setting(default))
        yield


def _changed() -> list[tuple[Any, Any]]:
    return [pair for pair in _DEFAULTS if pair[0].value not in (pair[1], None)]


def under_defaults(function: Callable[P, Result]) -> Callable[P, Result]:
    """`function`, run within `jax_defaults`."""
    if function in _wrappers:
        return function

    @wraps(function)
    def wrapped(*arguments: P.args, **options: P.kwargs) -> Result:
        if not _changed():  # the usual case, which must cost next to nothing
            return function(*arguments, **options)
        with jax_defaults():
            return function(*arguments, **options)

    _wrappers.add(wrapped)
    return wrapped


def export_under_defaults(package: dict[str, Any]) -> None:
    """Apply `under_defaults` to a package's exported functions and its classes' public methods.

    Args:
      package: the `globals()` of its `__init__.py`, which has imported its modules.
    """
    for name in package["__all__"]:
        if inspect.isfunction(package[name]):
            package[name] = under_defaults(package[name])
            package[name].__module__ = package["__name__"]  # where `pickle` looks for it
    for module in filter(inspect.ismodule, package.values()):
        for _, cls in inspect.getmembers(module, inspect.isclass):
            if cls.__module__ == module.__name__:
                methods_under_defaults(cls)


def methods_under_defaults(cls: type) -> None:
    """Apply `under_defaults` to the public methods and properties of `cls`, in place."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name != "__call__":
            continue
        if inspect.isfunction(member):
            setattr(cls, name, under_defaults(member))
        elif isinstance(member, classmethod):
            setattr(cls, name, classmethod(under_defaults(member.__func__)))
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(under_defaults(member.fget)))
