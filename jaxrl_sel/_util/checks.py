"""Checks on users' settings, for host-side factories."""

import difflib
import importlib
import math
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any

import jax
import numpy as np

from jaxrl_sel._util.pytrees import is_concrete


def _number(value: Any) -> Any:
    """`value` as a Python number, or NaN if it is none."""
    if isinstance(value, np.ndarray | jax.Array) and value.ndim == 0:
        value = math.nan if np.ma.is_masked(value) else value.item()
    return value if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def whole(name: str, value: object, low: int, high: int) -> int:
    """`value` as an int in [low, high]. Floats such as 1e6 are welcome."""
    if not is_concrete(value):
        raise TypeError(f"{name} sets array shapes, so it cannot be traced; make it static")
    number = _number(value)
    if not (low <= number <= high and number == int(number)):
        raise ValueError(f"{name} is {value!r}; it must be a whole number from {low} to {high:,}")
    return int(number)


def fraction(name: str, value: Any) -> float:
    """`value` as a float in [0, 1], or as it is if it is traced."""
    if not is_concrete(value):
        return value
    if not 0 <= _number(value) <= 1:
        raise ValueError(f"{name} is {value!r}; it must be a number from 0 to 1")
    return float(value)


def fixed_fraction(name: str, value: object) -> float:
    """A `fraction` that a world is built from."""
    if not is_concrete(value):
        raise TypeError(
            f"{name} cannot be traced, as a world is solved on the host; "
            "build the worlds outside jit, and join them with js.envs.stack"
        )
    return float(fraction(name, value))


def non_negative(name: str, value: Any) -> float:
    """`value` as a finite float of at least 0, or as it is if it is traced."""
    if not is_concrete(value):
        return value
    if not 0 <= _number(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; it must be a number of at least 0")
    return float(value)


def confidence_level(delta: Any) -> float:
    """δ as a float strictly between 0 and 1, or as it is if it is traced."""
    if not is_concrete(delta):
        return delta
    if not 0 < _number(delta) < 1:
        hint = "; for several, use js.vary" * isinstance(delta, list | tuple)
        raise ValueError(f"delta is {delta!r}; it must be a number strictly between 0 and 1{hint}")
    return float(delta)


def flag(name: str, value: object) -> bool:
    """`value` as a bool. A number or a word is refused, since it may be a misplaced argument."""
    if not isinstance(value, bool | np.bool):
        raise ValueError(f"{name} is {value!r}; it must be true or false")
    return bool(value)


def one_of(name: str, value: object, options: Collection[str]) -> str:
    """`value`, if it is among `options`. The error names the nearest one."""
    if isinstance(value, str) and value in options:
        return value
    nearest = difflib.get_close_matches(str(value).lower(), options, n=1, cutoff=0.5)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(options)}"
    raise ValueError(f"unknown {name} {value!r}; {hint if options else 'there are none here'}")


def numbers(name: str, value: object, dtype: type = float, copy: bool | None = True) -> np.ndarray:
    """`value` as an array of floats, or of ints, which by default is a copy."""
    refuse_masked(name, value)
    try:
        table = np.array(value, float, copy=copy)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a table of numbers, with rows of equal length") from error
    if dtype is int:
        check_entries(name, table, (table == np.rint(table)) & (abs(table) < 2**53), "whole")
    return table.astype(dtype, copy=False)


def refuse_masked(name: str, value: object) -> None:
    """Refuse masked entries in an array or in nested lists, since NumPy would drop the mask."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise ValueError(
            f"{name} has masked entries, and a mask has no meaning here; "
            "give each of them a value, as .filled(value) does"
        )
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    nested = list | tuple | np.ndarray
    if isinstance(value, list | tuple) and any(issubclass(x, nested) for x in {*map(type, value)}):
        for row in value:
            refuse_masked(name, row)


def check_entries(name: str, table: np.ndarray, valid: np.ndarray, rule: str) -> None:
    """Name the first entry of `table` that is not `valid`."""
    if not valid.all():
        index = np.unravel_index(np.argmin(valid), valid.shape)
        entry = f"{name}[{', '.join(map(str, index))}]" if index else name
        raise ValueError(f"{entry} is {table[index]:g}; each entry must be {rule}")


def optional(name: str) -> Any:
    """A package that only an extra of the same name installs."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {name}; install the {name} extra") from error


def kind_of(value: Any) -> str:
    """Its type and shape, for an error."""
    return f"{value.dtype}{list(value.shape)}" if hasattr(value, "shape") else type(value).__name__


def gist(error: Exception) -> str:
    """The first line of an error, since JAX's run to pages."""
    return str(error).partition("\n")[0]


def check_size(name: str, shape: Sequence[int], limit: int) -> None:
    """Refuse a table of more than `limit` entries, before it is allocated."""
    if math.prod(map(int, shape)) > limit:
        sizes = " × ".join(f"{size:,}" for size in shape)
        raise ValueError(f"{name} would hold {sizes} entries; the limit is {limit:,}")
