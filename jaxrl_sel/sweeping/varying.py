"""Sweeps over settings."""

import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxrl_sel.core.checks import whole
from jaxrl_sel.core.descriptions import as_settings, describe, describe_world

MAX_VARIANTS = 10_000
_SCALARS = (int, float, str, np.generic)


def vary(factory: Callable[..., Any], /, *arguments: Any, **options: Any) -> dict[str, Any]:
    """The agents or worlds that `factory` makes for every combination of its listed options.

    `vary(js.agents.ucrl2, delta=[0.1, 0.01])` gives a dict by label, for `sweep` or `study`. Those
    that differ only in numbers share one compilation, and on a GPU their batches.

    An option is listed if it is a flat list, and `factory` has a number or a word there.
    """
    made = {}
    for chosen in combinations(factory, options):
        one = factory(*arguments, **options | chosen)
        name = describe_world(one)["name"] if hasattr(one, "step") else describe(one).label
        made[with_settings(name, chosen)] = one
    return made


def combinations(factory: Callable[..., Any], options: Mapping[str, Any]) -> Iterator[dict]:
    """Each choice of one value from every listed option."""
    parameters = inspect.signature(factory).parameters
    lists = {
        name: value.tolist() if hasattr(value, "tolist") else list(value)
        for name, value in options.items()
        if _is_list(value) and _takes_one(parameters.get(name))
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
        return all(isinstance(entry, _SCALARS) for entry in value)
    return getattr(value, "ndim", None) == 1


def _takes_one(parameter: inspect.Parameter | None) -> bool:
    """Whether it is for a single value, by its annotation or else its default."""
    if parameter is None:
        return True
    if parameter.annotation is parameter.empty:
        return not isinstance(parameter.default, list | tuple)
    words = str(getattr(parameter.annotation, "__name__", parameter.annotation))
    return words.partition(" | ")[0] in ("int", "float", "str", "bool")
