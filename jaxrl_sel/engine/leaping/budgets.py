"""Finds how far a stop rule lets a leap go."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.core.stop_rules import StopRule
from jaxrl_sel.engine.leaping.samplers import MAX_COUNT
from jaxrl_sel.engine.leaping.slots import LEAST_SLACK, NO_LIMIT, Margin


def sure_budgets(
    rule: StopRule,
    counts: Array,
    totals: Array | None,
    most: Number,
    terms: tuple[Number, Number] = (0.0, 1.0),
) -> Array:
    """For each group, the first of its further steps on which `rule` could fire, by bisection.

    It assumes that a rule which fires would also fire on each later step of the group, if all the
    terms were the lowest or all the highest. So `count >= 10` will do, but not `count == 10`. It
    also assumes that a total passes if it lies between two totals that pass at the same count.

    Args:
      rule: the stop rule.
      counts: [G] its counts now.
      totals: [G] its sums now, in float64, or None if it only counts.
      most: the most steps that matter, from 1 to 2⁶².
      terms: the lowest and the highest term that a step can add, for all groups or [G] for each.
        The closer they are, the larger the budgets of a sum that is near its threshold.

    Returns:
      [G] int64, from 1. It is `most + 1` if the rule cannot fire in `most` steps, unless the type
      of `counts` would overflow sooner.
    """
    groups, wide = jnp.arange(len(counts), dtype=np.int32), counts.astype(np.int64)
    fires = jax.vmap(rule.fires)

    def may_fire(steps: Array) -> Array:
        later = (wide + steps).astype(counts.dtype)
        if totals is None:
            return fires(groups, later, None)
        lowest, highest = (fires(groups, later, totals + steps * jnp.float64(x)) for x in terms)
        return lowest | highest

    def halve(bounds: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        safe, unsafe = bounds
        middle = unsafe - (unsafe - safe) // 2
        fired = may_fire(middle) | (middle == unsafe)
        return jnp.where(fired, safe, middle), jnp.where(fired, middle, unsafe)

    unsafe = jnp.minimum(jnp.int64(most) + 1, np.iinfo(counts.dtype).max - jnp.maximum(wide, 0))
    first = jnp.zeros_like(unsafe), jnp.maximum(unsafe, 1)
    return lax.while_loop(lambda bounds: (bounds[1] - bounds[0] > 1).any(), halve, first)[1]


def budget_or_margin(
    sure: Array, threshold: Number, count: Array, total: Array, terms: Array
) -> tuple[Array, Margin]:
    """The better limit for a rule of one group that fires only if total < threshold · count.

    If the mean term is ε above the threshold, sure budgets need about 1/ε leaps to double the
    count. A margin needs few, since it allows for the drift. But it needs some slack to begin with.

    Args:
      sure: [1] the rule's sure budget.
      threshold: the rule's.
      count: [1] its count now.
      total: [1] its sum now, in float64.
      terms: [M, K] the mean term of each slot's step.

    Returns:
      The budget's steps [1] and the margin, of which one is no limit. Give both to the leap.
    """
    threshold = jnp.maximum(jnp.float64(threshold), 0)
    slack = total[0] - threshold * count[0]
    # Without drift, a margin lasts for about slack² / LEAST_SLACK steps.
    better = (slack >= LEAST_SLACK) & (slack**2 / LEAST_SLACK > sure[0])
    margin = Margin(terms, threshold, jnp.where(better, slack, NO_LIMIT))
    return jnp.where(better, MAX_COUNT, sure), margin
