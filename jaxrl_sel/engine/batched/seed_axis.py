"""Lets code for one seed consult the whole batch, even under a user's own `vmap`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.vectorised import vectorised
from jaxrl_sel.versioning.context import Context

SEEDS = "seeds"


def count(flag: Array) -> Array:
    """In how many seeds of the batch `flag` is true."""
    return lax.psum(flag.astype(np.int32), SEEDS)


def over_seeds(function: Callable[..., Any], in_axes: Any = 0, size: int | None = None) -> Any:
    """`vmap` of `function` in its vectorised form, with the axis that `count` adds along."""

    def mapped(*arguments: Any) -> Any:
        with vectorised(True):
            return jax.vmap(function, in_axes, axis_name=SEEDS, axis_size=size)(*arguments)

    return mapped


def together(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)` as a batch of one. Every `vmap` around it adds to that one batch."""
    leaves, structure = jax.tree.flatten(arguments)
    context = Context.current()  # a `vmap` around a user's `jit` calls the rule after it has ended

    def batch(size: int, mapped: list[bool]) -> Callable[..., Any]:
        @custom_vmap
        def call(*leaves: Any) -> Any:
            axes = tuple(0 if each else None for each in mapped)
            return over_seeds(
                lambda *one_seed: function(*jax.tree.unflatten(structure, one_seed)), axes, size
            )(*leaves)

        @call.def_vmap
        @context.bind
        def widened(outer: int, also: list[bool], *leaves: Any) -> tuple[Any, Any]:
            def merged(leaf: Any, by_outer: bool, by_inner: bool) -> Any:
                if not (by_outer or by_inner):
                    return leaf
                leaf = jnp.expand_dims(leaf, [0] * (not by_outer) + [1] * (not by_inner))
                rest = leaf.shape[2:]
                return jnp.broadcast_to(leaf, (outer, size, *rest)).reshape(outer * size, *rest)

            either = [a or b for a, b in zip(also, mapped, strict=True)]
            results = batch(outer * size, either)(*map(merged, leaves, also, mapped))
            results = jax.tree.map(lambda x: x.reshape(outer, size, *x.shape[1:]), results)
            return results, jax.tree.map(lambda _: True, results)

        return call

    return jax.tree.map(lambda x: x[0], batch(1, [False] * len(leaves))(*leaves))
