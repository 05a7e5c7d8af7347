"""Sweeps over settings."""

import functools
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
from jaxrl_sel._util.pytrees import T
from jaxrl_sel.core.agent_traits import has_method
from jaxrl_sel.core.descriptions import as_settings, describe, describe_world

MAX_VARIANTS = 10_000
_SCALARS = (numbers.Number, str, np.generic)


def vary(factory: Callable[..., T], /, *arguments: Any, **options: Any) -> dict[str, T]:
    """Makes an agent or a world for every combination of some settings.

    Variants that differ only in their numbers are compiled once, and on a GPU run in one batch.

    A flat list is taken as values to vary if `factory` expects one number or string there.
    Otherwise, as for a table of rewards, it is passed whole. The parameter's annotation decides
    which. If there is none, or it is `Any` or an array, the parameter's default decides.

    Args:
      factory: a function that makes an agent or a world, such as `js.agents.ucrl2`.
      *arguments: positional arguments, which are passed to every call.
      **options: keyword arguments, each with one value or a list of values to vary.

    Returns:
      The variants by label, for `sweep` or `study`.

    Example:
      >>> list(js.vary(js.agents.ucrl2, delta=[0.1, 0.01]))
      ['UCRL2 (Laplace), delta=0.1', 'UCRL2 (Laplace), delta=0.01']
    """
    variants, lists = {}, [name for name, value in options.items() if _is_list(value)]
    for chosen in combinations(factory, options):
        if lists and not chosen:
            raise ValueError(
                f"there is nothing to vary, as {lists[0]} may take the whole list; if it is for "
                "one value, annotate it as float, int or str, or give it such a default"
            )
        variant = factory(*arguments, **options | chosen)
        is_world = has_method(variant, "step")
        name = describe_world(variant)["name"] if is_world else describe(variant).label
        variants[with_settings(name, chosen)] = variant
    return variants


def combinations(factory: Callable[..., Any], options: Mapping[str, Any]) -> Iterator[dict]:
    """Each choice of one value from every listed option."""
    parameters = inspect.signature(factory).parameters
    lists = {
        name: [entry.item() if _ndim(entry) == 0 else entry for entry in value]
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


def _ndim(value: Any) -> int | None:
    """The number of axes of any library's array, and None for anything else."""
    return getattr(value, "ndim", None)


def _is_list(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return all(entry is None or _is_scalar(entry) for entry in value)
    return _ndim(value) == 1


def _is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) or _ndim(value) == 0


def _takes_one(factory: Callable[..., Any], parameter: inspect.Parameter) -> bool:
    """Whether `parameter` takes one value: by its first decisive type, or else by its default."""
    default = parameter.default
    if parameter.annotation is parameter.empty:
        return not (isinstance(default, list | tuple) or _ndim(default))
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
    module = inspect.getmodule(factory.func if isinstance(factory, functools.partial) else factory)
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
    if isinstance(annotation, typing.NewType):
        return _classes(annotation.__supertype__)
    if hasattr(annotation, "__value__"):  # from a `type` statement, whose class Python 3.11 lacks
        return _classes(annotation.__value__)
    return [origin or annotation] if isinstance(origin or annotation, type) else []
