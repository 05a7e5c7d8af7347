"""The callables that users hand to an agent, such as a confidence set: as pytrees, and as text."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.checks import kind_of
from jaxrl_sel._util.pytrees import pytree, static
from jaxrl_sel.core.agent_traits import agent_traits, has_method
from jaxrl_sel.core.world import Spec

_PLAIN = (int, float, str, np.generic, np.ndarray, jax.Array)


@pytree
class _Function:
    """A plain function or callable object, as a pytree without leaves."""

    function: Callable[..., Any] = static()

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


@pytree
class _FunctionWithMemory(_Function):
    def init(self, spec: Spec) -> Any:
        return self.function.init(spec)  # type: ignore[attr-defined]


def as_pytree(part: Any) -> Any:
    """`part`, with every plain callable in it wrapped, so that it can be an argument of `jit`."""
    if part is not None and not callable(part):
        raise TypeError(f"{part!r} cannot be a part of an agent, since it cannot be called")

    def wrapped(leaf: Any) -> Any:
        if not callable(leaf):
            return leaf
        return _FunctionWithMemory(leaf) if has_method(leaf, "init") else _Function(leaf)

    return jax.tree.map(wrapped, part) if any(map(callable, jax.tree.leaves(part))) else part


def _is_partial(part: Any) -> bool:
    # JAX boxes a `functools.partial` that is given to its `Partial`, and the box has these too.
    return all(hasattr(part, name) for name in ("func", "args", "keywords"))


def _function_of(part: Any) -> Any:
    """The function or object that `part` calls, without any arguments that were bound to it."""
    if isinstance(part, _Function):
        return _function_of(part.function)
    return _function_of(part.func) if _is_partial(part) else part


def name_of(part: Any) -> str:
    """The name of its function, or of its class."""
    function = _function_of(part)
    return getattr(function, "__name__", type(function).__name__)


def as_text(part: Any) -> str:
    """Its name, with its bound arguments or its plain fields, as in "scaled(scale=0.1)"."""
    if not callable(part):
        return kind_of(part) if getattr(part, "ndim", 0) else str(part)
    arguments = ", ".join(_arguments(part))
    return f"{name_of(part)}({arguments})" if arguments else name_of(part)


def _arguments(part: Any) -> list[str]:
    if isinstance(part, _Function):
        return _arguments(part.function)
    if _is_partial(part):
        named = (f"{name}={as_text(value)}" for name, value in part.keywords.items())
        return [*_arguments(part.func), *map(as_text, part.args), *named]
    fields = {} if hasattr(part, "__name__") else getattr(part, "__dict__", {})
    nested = agent_traits(part).built_in  # a combinator is described by the parts in it
    shown = {k: x for k, x in fields.items() if isinstance(x, _PLAIN) or (nested and callable(x))}
    return [f"{name}={as_text(x)}" for name, x in shown.items()]
