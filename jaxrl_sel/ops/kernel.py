"""Compiles a whole loop into one native CPU kernel.

XLA does this by itself only for tiny loops, and dispatches the rest op by op, up to 15 times
slower. The hook that forces it is experimental, so it lives only here.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import lax
from jax.custom_batching import sequential_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core

from jaxrl_sel.ops.vectorised import is_vectorised

Result = TypeVar("Result")

_LARGE = 2**14  # entries of 32 bits

inside_kernel = jax.make_user_context(False)

# Before JAX 0.12, sorts, matrix products and most scatters fail to compile inside a forced loop.
_SAFE = frozenset(
    """abs add add_any and argmax argmin bitcast_convert_type broadcast_in_dim ceil clamp
    closed_call concatenate cond convert_element_type copy cos cummax cummin cumsum custom_jvp_call
    div dynamic_slice dynamic_update_slice eq erf_inv exp exp2 expm1 floor gather ge gt integer_pow
    iota is_finite jit le log log1p logistic lt max min mul ne neg not or pad pow random_bits
    random_fold_in random_gamma random_seed random_split random_unwrap random_wrap reduce
    reduce_and reduce_or rem reshape rev round rsqrt scan select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin slice split sqrt square squeeze stack
    stop_gradient sub tanh transpose unstack while xla_metadata_value xor""".split()  # noqa: SIM905
)


def _is_safe(equation: core.JaxprEqn) -> bool:
    name = equation.primitive.name
    operands: list[Any] = [variable.aval for variable in equation.invars]
    if name in ("reduce_sum", "reduce_max", "reduce_min"):  # large float ones go to a library
        return operands[0].size < 4096 or operands[0].dtype.kind in "iu"
    if name in ("scatter", "scatter-add"):  # one index vector, not a batch of them
        return operands[1].ndim == 1
    return name in _SAFE


def can_force(jaxpr: core.Jaxpr) -> bool:
    """Whether every supported JAX compiles `jaxpr` as one kernel."""
    return all(map(_is_safe, jaxpr.eqns)) and all(map(can_force, core.subjaxprs(jaxpr)))


def in_sequence(body: Callable[[Result], Result], tables: Any) -> Callable[[Result], Result]:
    """A loop's `body` over `tables`, which XLA does not try to spread over threads.

    From JAX 0.12 on, it refuses to make a kernel of a loop whose body has independent operations on
    large tables, though each may touch one entry. It takes a body that is a single call,
    which is a little slower.
    """
    size = max(getattr(table, "size", 1) for table in jax.tree.leaves(tables))
    if jax.__version_info__ < (0, 12) or size < _LARGE or is_vectorised():
        return body
    return lambda carry: _tagged(jax.jit(body)(carry))


def _tagged(results: Result) -> Result:
    return set_xla_metadata(results, xla_cpu_small_call="true", inlineable="false")


def one_kernel(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, as one kernel if all its operations allow that.

    Calls nest, and the outermost that qualifies becomes the kernel. Under `vmap` it runs once for
    each entry. In the vectorised form it is a plain call.
    """
    if inside_kernel.value or is_vectorised():
        return function(*arguments)
    with inside_kernel(True):
        closed, shapes = jax.make_jaxpr(lambda: function(*arguments), return_shape=True)()
    if not can_force(closed.jaxpr):
        return function(*arguments)

    # Before JAX 0.12, a kernel with an input that it does not use aborts the process. The inner
    # barrier uses them all, and the outer one stops XLA from moving constant inputs inside.
    @jax.jit
    def kernel(inputs: list[Any]) -> tuple[list[Any], list[Any]]:
        return lax.optimization_barrier((inputs, jax.core.eval_jaxpr(closed.jaxpr, inputs)))

    @sequential_vmap  # batching would bring in scatters, and lose most of the speed
    def call(inputs: list[Any]) -> list[Any]:
        return lax.optimization_barrier(_tagged(kernel(lax.optimization_barrier(inputs))))[1]

    return jax.tree.unflatten(jax.tree.structure(shapes), call(closed.consts))
