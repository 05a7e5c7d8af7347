"""Which of two shapes the code takes: scalar loops for one CPU kernel, or whole-array operations.

A loop over a table's entries is the fastest form on a CPU core. On a GPU each of its trips is a
kernel launch, and under `vmap` each may copy the table. So the few helpers that hold such loops
have a second form, and everything that is built on them is written once.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap

from jaxrl_sel._util.pytrees import Array, T

_UNROLL = 16
_FEW, _PARTS = 256, 16  # `only_where` takes this many runs at a time, or this share if it is more

vectorised = jax.make_user_context(None)
"""`with vectorised(True):` traces the vectorised forms. JAX's caches tell the two apart."""


def is_vectorised() -> bool:
    """Whether to trace the vectorised forms. Outside a schedule, the default device decides."""
    return not on_cpu() if vectorised.value is None else vectorised.value


def on_cpu() -> bool:
    """Whether JAX's default device is a CPU."""
    device = jax.default_device.value or jax.default_backend()
    return getattr(device, "platform", device) == "cpu"


def unrolling() -> int:
    """The `unroll` of a fixed loop over whole arrays, so that its trips share their launches."""
    return _UNROLL if is_vectorised() else 1


def max_over_batch(value: Any) -> Any:
    """The vectorised form gives the largest `value` among the runs of any `vmap` around it.

    Where a loop's test differs between runs, `vmap` copies all that it carries at every trip. A
    loop in which further trips change nothing can test this instead.
    """
    return _most(value) if is_vectorised() else value


@custom_vmap
def _most(value: Array) -> Array:
    return value


_most.def_vmap(lambda size, mapped, values: (_most(values.max(0)), False))


def only_where(flag: Array, work: Callable[..., T], carry: T, *given: Any) -> T:
    """`work(carry, *given)` if `flag`, or else `carry`. Under `vmap`, other runs cost nothing.

    `work` must not close over anything that is traced.
    """
    work = jax.jit(work)

    @custom_vmap
    def one(flag: Array, carry: T, given: Any) -> T:
        return lax.cond(flag, lambda: work(carry, *given), lambda: carry)

    @one.def_vmap
    def some(size: int, mapped: Any, flag: Array, carry: T, given: Any) -> tuple[T, Any]:
        def for_all(leaf: Array, batched: bool) -> Array:
            return leaf if batched else jnp.broadcast_to(leaf, (size, *leaf.shape))

        def next_few(left: tuple[Array, T]) -> tuple[Array, T]:
            waiting, carry = left
            few = min(size, max(_FEW, size // _PARTS))
            runs = jnp.flatnonzero(waiting, size=few, fill_value=waiting.argmax())

            def on_run(run: Array) -> T:
                batched = jax.tree.map(
                    lambda x, batched: x[run] if batched else x, given, mapped[2]
                )
                return work(jax.tree.map(lambda x: x[run], carry), *batched)

            done = (jnp.bool(False), jax.vmap(on_run)(runs))
            return jax.tree.map(lambda table, rows: table.at[runs].set(rows), left, done)

        first = jax.tree.map(for_all, (flag, carry), tuple(mapped[:2]))
        _, carry = lax.while_loop(lambda left: left[0].any(), next_few, first)
        return carry, jax.tree.map(lambda _: True, carry)

    return one(flag, carry, given)
