"""Applies a stop rule: to one step, to a block of steps, and over several episodes."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.stop_rules import StopRule, Tally
from jaxrl_sel.ops.blocks import Grouped
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import NOWHERE, add, at, first_true, gather, once


def apply_rule(rule: StopRule, tally: Tally, step: Transition) -> tuple[Tally, Bool[Array, ""]]:
    """Adds one step to a rule's tally, and tests the rule."""
    group = once(rule.group(step))
    tally = _plus(tally, group, tally.total and rule.term(step))  # type: ignore[attr-defined]
    value = None if tally.total is None else tally.total.at(group).value()
    return tally, rule.fires(group, at(tally.count, group), value)


def apply_rules(
    rules: Sequence[StopRule], tallies: Sequence[Tally], step: Transition
) -> tuple[tuple[Tally, ...], Bool[Array, ""]]:
    """Adds one step to each rule's tally, and says whether any rule fired."""
    after, over = [], jnp.bool(False)
    for rule, tally in zip(rules, tallies, strict=True):
        tally, fired = apply_rule(rule, tally, step)
        after.append(tally)
        over |= fired
    return tuple(after), over


def apply_to_block(
    rule: StopRule, tally: Tally, steps: Transition
) -> tuple[Int[Array, ""], Callable[[Bool[Array, " N"]], Tally]]:
    """Tests a rule after each of N `steps`.

    Returns:
      The first step at which it fires, or N; and a function that gives the tally, once it is known
      which of the steps are kept.
    """
    groups, totals = jax.vmap(rule.group)(steps).astype(np.int32), None
    terms: Any = tally.total and jax.vmap(rule.term)(steps)  # type: ignore[attr-defined]
    grouped = Grouped.of(groups, len(tally.count))
    before = jax.tree.map(lambda table: gather(table, grouped.groups), tally)
    if terms is not None:
        totals = (before.total + Sum.through(grouped.running, terms)).value()
    fired = jax.vmap(rule.fires)(grouped.groups, before.count + grouped.counts, totals)
    return (
        first_true(fired, grouped.steps),
        lambda kept: _plus(tally, jnp.where(kept, groups, NOWHERE), terms),
    )


def has_fired(rule: StopRule, before: Tally, after: Tally) -> Bool[Array, ""]:
    """Whether `rule` ended the episode that took its tally from `before` to `after`."""
    groups = jnp.arange(len(after.count), dtype=np.int32)
    totals = None if after.total is None else after.total.value()
    fires = jax.vmap(rule.fires)(groups, after.count, totals)
    return jnp.any(fires & (after.count != before.count))  # a group without steps was not tested


@pytree
class Resumed:
    """A `rule` that goes on from the `tally` with which the last episode ended."""

    rule: Any
    tally: Tally

    def start(self) -> Tally:
        return self.tally

    def group(self, step: Transition) -> Array:
        return self.rule.group(step)

    def term(self, step: Transition) -> Array:
        return self.rule.term(step)

    def fires(self, group: Array, count: Array, total: Array | None) -> Array:
        return self.rule.fires(group, count, total)


def _plus(tally: Tally, group: Array, term: Any) -> Tally:
    """`tally` with one more step, or with a block of them."""
    return Tally(add(tally.count, 1, group), tally.total and tally.total.add_at(term, group))
