"""Derivatives of extended value iteration, from the equation that its result solves.

The gain g and the bias u solve g + u = max_a Q(u, θ), with min u = 0, where θ is whatever the
backup Q closes over. Let P and dr be the derivatives of the greedy actions' values in u and in θ.
Then dg + du = P du + dr, which is the Poisson equation of the greedy policy for the rewards dr.
So the sweeps are never differentiated or stored.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Bool, Float

from jaxrl_sel._util.pytrees import Array, is_concrete
from jaxrl_sel.ops.precision import widened
from jaxrl_sel.planning import value_iteration
from jaxrl_sel.planning.value_iteration import (
    DAMPING,
    MAX_SWEEPS,
    Backup,
    Solution,
    are_best,
    real_states,
)

_ROUNDING = 8  # the residual at which a linear solve stops, in units of the last place

_Linear = Callable[[jax.Array], jax.Array]


def evi(
    backup: Backup,
    bias: Float[Array, " S"],
    tolerance: float | Array,
    *,
    n_states: int | Array | None = None,
    reachable: Bool[Array, " S"] | None = None,
    max_sweeps: int | Array = MAX_SWEEPS,
) -> Solution:
    """Extended value iteration (Jaksch et al. 2010), damped so that periodic worlds converge.

    With Lu = max_a backup(u), it repeats u += 0.9 (Lu - u) until span(Lu - u) < `tolerance`.

    The gain, bias, span and values are differentiable in whatever `backup` closes over, in forward
    and reverse mode. The derivatives are those of the fixed point, with tied actions weighted
    equally. They are NaN if it did not converge, and may be if the greedy policy has several
    recurrent classes.

    Args:
      backup: Maps a bias [S] to action values [S, A], as `Bounds.backup` does. An action that is
        not available may have the value -inf.
      bias: Where to start: zeros, or the bias of the last solution.
      tolerance: The span to stop at. It is raised to the float precision of u if it is below it.
      n_states: How many of the S states are real, if the rest are padding. The bias of padding
        stays at 0, so it is never above that of a real state.
      reachable: Which states are real, if they are not the first ones. It overrides `n_states`.
        The backup of a built-in confidence set carries that of its estimate.
      max_sweeps: The most backups to make.

    Returns:
      The last action values, with the bias, the gain and whether it converged.

    Example:
      >>> def gain(rewards):  # of two states that take turns
      ...     return js.planning.evi(lambda u: rewards + u[::-1, None], jnp.zeros(2), 1e-4).gain
      >>> value, gradient = jax.value_and_grad(gain)(jnp.array([[0.0], [1.0]]))
      >>> print(f"{value:.3f} {gradient[0, 0]:.3f}")
      0.500 0.500
    """
    bias = widened(jnp.asarray(bias))
    real = real_states(backup, len(bias), n_states, reachable)
    # A derivative rule sees only arguments, so what the backup closes over is made into some.
    traced = jax.make_jaxpr(lambda u: backup(u))(bias)  # a new function is always traced anew

    def open_backup(parameters: list[Any], u: jax.Array) -> jax.Array:
        return jax.core.eval_jaxpr(traced.jaxpr, parameters, u)[0]

    mask = None if real is True else real
    options = {"bias": bias, "tolerance": tolerance, "reachable": mask, "max_sweeps": max_sweeps}
    constants = {name: value for name, value in options.items() if is_concrete(value)}
    variables = {name: value for name, value in options.items() if name not in constants}
    return _fixed_point(open_backup, constants, list(traced.consts), variables)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _fixed_point(backup: Any, constants: Any, parameters: list[Any], variables: Any) -> Solution:
    """Plain `evi`. Its options are `variables` if they are traced, and otherwise `constants`."""
    return value_iteration.evi(partial(backup, parameters), **constants, **variables)


def _derivatives(
    backup: Any, constants: Any, primals: Any, tangents: Any
) -> tuple[Solution, Solution]:
    """The solution, and its change for these `tangents` of the arguments of `_fixed_point`."""
    solution, (parameters, variables) = _fixed_point(backup, constants, *primals), primals
    options, bias = constants | variables, solution.bias
    real = True if options["reachable"] is None else options["reachable"]
    direct = _direct_change(partial(backup, u=bias), parameters, tangents[0])
    _, through_bias = jax.linearize(partial(backup, parameters), bias)
    best = are_best(solution.values.T).T & jnp.expand_dims(real, -1)
    lowest = jnp.where(real, bias, np.inf).argmin()

    def of_policy(values: jax.Array) -> jax.Array:
        mean = jnp.where(best, values, 0).sum(1) / jnp.maximum(best.sum(1), 1)
        return mean.astype(bias.dtype)

    def bias_in(total: jax.Array) -> jax.Array:
        """du, from `total` = du + dg. The lowest state's bias stays 0, so its total is dg."""
        return jnp.where(real, total - total[lowest], 0)

    solve = partial(_iterate, max_sweeps=jnp.maximum(options["max_sweeps"], MAX_SWEEPS))
    total = lax.custom_linear_solve(
        lambda z: z - of_policy(through_bias(bias_in(z))), of_policy(direct), solve, solve
    )
    total *= jnp.where(solution.converged, 1, np.nan).astype(bias.dtype)
    change, constant = bias_in(total), np.zeros((), jax.dtypes.float0)
    return solution, Solution(
        values=(direct + through_bias(change)).astype(bias.dtype),
        bias=change,
        gain=total[lowest],
        span=change[bias.argmax()],
        residual=jnp.zeros_like(solution.residual),
        sweeps=constant,  # type: ignore[arg-type]
        converged=constant,  # type: ignore[arg-type]
    )


_fixed_point.defjvp(_derivatives, symbolic_zeros=True)


def _direct_change(values_of: Any, parameters: list[Any], tangents: list[Any]) -> jax.Array:
    """[S, A] the change in the action values at a fixed bias.

    Parameters without a tangent stay constants, since a tangent of 0 times -inf would be NaN.
    """
    moving = {i: x for i, x in enumerate(tangents) if not isinstance(x, SymbolicZero)}

    def values(moved: dict[int, Any]) -> jax.Array:
        return values_of([moved.get(i, x) for i, x in enumerate(parameters)])

    return jax.jvp(values, ({i: parameters[i] for i in moving},), (moving,))[1]


def _iterate(linear: _Linear, target: jax.Array, max_sweeps: Array) -> jax.Array:
    """The z with `linear`(z) = `target`, by sweeps that are damped as in `evi`, or NaN if none.

    The residual is updated rather than computed again, so rounding does not stop it from falling.
    """
    small = _ROUNDING * jnp.finfo(target.dtype).eps * jnp.abs(target).sum()

    def sweep(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        z, residual, sweeps = carry
        return z + DAMPING * residual, residual - DAMPING * linear(residual), sweeps + 1

    z, residual, _ = lax.while_loop(
        lambda carry: (jnp.abs(carry[1]).sum() > small) & (carry[2] < max_sweeps),
        sweep,
        (jnp.zeros_like(target), target, jnp.int32(0)),
    )
    return jnp.where(jnp.abs(residual).sum() <= small, z, np.nan)
