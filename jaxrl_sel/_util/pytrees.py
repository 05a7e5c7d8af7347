"""Frozen dataclasses that JAX can see through."""

import dataclasses
from collections.abc import Callable
from operator import attrgetter
from types import ModuleType
from typing import Any, TypeVar, dataclass_transform

import jax
import numpy as np

from jaxrl_sel._util.jax_defaults import methods_under_defaults

T = TypeVar("T")

Array = jax.Array | np.ndarray
"""A table, on a device or on the host."""

Number = float | np.number | Array
"""A scalar: a Python or NumPy number on the host, and an array inside `jit` or `vmap`."""


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """Mark a field of a `pytree` class as part of the program, so that changing it recompiles.

    Sizes, functions and choices of algorithm must be static. Their values must be hashable.

    Args:
      default: the field's default value, if it has one.

    Returns:
      A dataclass field, to assign to the annotated name.
    """
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def pytree(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass that can be passed through `jax.jit` and `jax.vmap`.

    Its fields are pytree leaves, so their values can change without recompiling, unless they are
    marked with `static()`.

    Args:
      cls: a class with annotated fields.

    Returns:
      The class, registered with JAX.

    Example:
      >>> @js.core.pytree
      ... class Settings:
      ...     rate: float
      ...     size: int = js.core.static(default=3)
      >>> jax.tree.leaves(Settings(0.5))
      [0.5]
    """
    # Not `register_dataclass`: it takes two classes with like fields for equal, and JAX 0.10 then
    # now and again runs the compiled program of the wrong one.
    plain = cls.__repr__ is object.__repr__
    made: Any = dataclasses.dataclass(frozen=True, eq=False, repr=plain)(cls)
    fields = {field.name: "static" in field.metadata for field in dataclasses.fields(made)}
    leaves, fixed = ([name for name in fields if fields[name] == kind] for kind in (False, True))
    get_leaves, get_fixed = _getter(leaves), _getter(fixed)
    keys = list(map(jax.tree_util.GetAttrKey, leaves))

    def flatten(node: T) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        return get_leaves(node), get_fixed(node)

    def with_keys(node: T) -> tuple[list[Any], tuple[Any, ...]]:
        children, rest = flatten(node)
        return list(zip(keys, children, strict=True)), rest

    def unflatten(rest: tuple[Any, ...], children: Any) -> T:
        values = dict(zip((*leaves, *fixed), (*children, *rest), strict=True))
        if not is_built_in:
            return made(**values)
        node = object.__new__(made)  # a frozen dataclass's `__init__` takes several times as long
        node.__dict__.update(values)
        return node

    is_built_in = made.__module__.startswith("jaxrl_sel.")
    jax.tree_util.register_pytree_with_keys(made, with_keys, unflatten, flatten)
    if is_built_in:  # users may call its methods under any settings
        methods_under_defaults(made)
    return made


def _getter(names: list[str]) -> Callable[[object], tuple[Any, ...]]:
    """Maps an object to a tuple of its attributes with these `names`."""
    if len(names) > 1:  # with fewer, `attrgetter` gives no tuple
        return attrgetter(*names)
    return lambda node: (getattr(node, names[0]),) if names else ()


def is_concrete(tree: Any) -> bool:
    """Whether the host can read every leaf, which it cannot for an argument of `jit` or `vmap`."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def numpy_for(value: Any) -> ModuleType:
    """`jax.numpy` for a JAX value, and otherwise NumPy."""
    return jax.numpy if isinstance(value, jax.Array) else np


def tree_index(tree: T, index: Number) -> T:
    """Entry `index` along the first axis of every leaf."""
    return jax.tree.map(lambda leaf: jax.lax.dynamic_index_in_dim(leaf, index, 0, False), tree)


def tree_update(tree: T, index: Number, entry: T) -> T:
    """`tree` with `entry` at `index` along the first axis of every leaf."""
    return jax.tree.map(
        lambda leaf, new: jax.lax.dynamic_update_index_in_dim(leaf, new, index, 0), tree, entry
    )


def zeros_like_shapes(shapes: T, *leading: int) -> T:
    """Zeros in the place of what `jax.eval_shape` gave, with some `leading` axes."""
    return jax.tree.map(lambda x: jax.numpy.zeros((*leading, *x.shape), x.dtype), shapes)


def tree_where(condition: Number, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees of one structure."""
    return jax.tree.map(
        lambda a, b: a if a is b else jax.numpy.where(condition, a, b), if_true, if_false
    )


def narrow(tree: T) -> T:
    """A user's `tree` as 32-bit arrays, so that it keeps its types from step to step."""
    return with_types(tree, np.int32, np.float32)


def with_types(tree: T, integer: type, real: type) -> T:
    """`tree` as arrays, with one type for its signed integers and one for its floats."""

    def leaf(value: Any) -> Array:
        array = jax.numpy.asarray(value)
        kind = getattr(array.dtype, "kind", None)  # a key has none
        return array.astype(integer if kind == "i" else real) if kind in ("i", "f") else array

    return jax.tree.map(leaf, tree)


def is_key(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def without_keys(leaf: Any) -> Any:
    """`leaf`, or its words if it is a random key, which NumPy cannot hold."""
    return jax.random.key_data(leaf) if is_key(leaf) else leaf
