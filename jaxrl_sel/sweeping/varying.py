"""Sweeps over settings."""

import inspect
import itertools
import math
import numbers
import types
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.checks import whole
from jaxrl_sel.core.descriptions import as_settings, describe, describe_world

MAX_VARIANTS = 10_000
_SCALARS = (numbers.Number, str, np.generic)


def vary(factory: Callable[..., Any], /, *arguments: Any, **options: Any) -> dict[str, Any]:
    """The agents or worlds that `factory` makes for every combination of its listed options.

    `vary(js.agents.ucrl2, delta=[0.1, 0.01])` gives a dict by label, for `sweep` or `study`. Those
    that differ only in numbers share one compilation, and on a GPU their batches.

    An option is listed if it is a flat list, and `factory` has a number or a word there. Its
    annotation tells that. Where there is none, or it is `Any` or an array, its default does.
    """
    made, lists = {}, [name for name, value in options.items() if _is_list(value)]
    for chosen in combinations(factory, options):
        if lists and not chosen:
            raise ValueError(
                f"there is nothing to vary, as {lists[0]} may take the whole list; if it is for "
                "one value, annotate it as float, int or str, or give it such a default"
            )
        one = factory(*arguments, **options | chosen)
        name = describe_world(one)["name"] if hasattr(one, "step") else describe(one).label
        made[with_settings(name, chosen)] = one
    return made


def combinations(factory: Callable[..., Any], options: Mapping[str, Any]) -> Iterator[dict]:
    """Each choice of one value from every listed option."""
    parameters = inspect.signature(factory).parameters
    lists = {
        name: [entry.item() if hasattr(entry, "item") else entry for entry in value]
        for name, value in options.items()
        if _is_list(value) and (name not in parameters or _takes_one(factory, parameters[name]))
    }
    for name, values in lists.items():
        if len(set(values)) < max(1, len(values)):
            raise ValueError(f"{name} must list at least one value, and none of them twice")
    whole("the number of combinations", math.prod(map(len, lists.values())), 1, MAX_VARIANTS)
    return (dict(zip(lists, row, strict=True)) for row in itertools.product(*lists.values()))


def with_settings(name: str, chosen: Mapping[str, Any]) -> str:
    return f"{name}, {as_settings(chosen)}" if chosen else name


def _is_list(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return all(entry is None or _is_scalar(entry) for entry in value)
    return getattr(value, "ndim", None) == 1


def _is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) or getattr(value, "ndim", None) == 0


def _takes_one(factory: Callable[..., Any], parameter: inspect.Parameter) -> bool:
    """Whether it is for a single value: by the first of its types that tells, or by its default."""
    default = parameter.default
    if parameter.annotation is parameter.empty:
        return not (isinstance(default, list | tuple) or getattr(default, "ndim", 0) > 0)
    for kind in _classes(_evaluated(parameter.annotation, factory)):
        if issubclass(kind, _SCALARS):
            return True
        if issubclass(kind, jax.Array | np.ndarray):
            break
        if issubclass(kind, Iterable):
            return False
    # The `start` of a table is a state by default, but a list there is a distribution.
    return _is_scalar(default) and parameter.name != "start"


def _evaluated(annotation: Any, factory: Callable[..., Any]) -> Any:
    """`annotation` with any strings in it evaluated, or `Any` if only a type checker could."""
    module = inspect.getmodule(getattr(factory, "func", factory))
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, vars(typing) | vars(module or typing))["value"]
    except (NameError, AttributeError, SyntaxError, TypeError):
        return Any


def _classes(annotation: Any) -> list[type]:
    """The classes that an annotation allows, in order."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Literal:
        return [type(value) for value in arguments]
    if origin in (typing.Union, types.UnionType):
        return [kind for argument in arguments for kind in _classes(argument)]
    for attribute in ("__supertype__", "__value__"):  # of a NewType, and of a `type` statement
        if hasattr(annotation, attribute):
            return _classes(getattr(annotation, attribute))
    return [origin or annotation] if isinstance(origin or annotation, type) else []
