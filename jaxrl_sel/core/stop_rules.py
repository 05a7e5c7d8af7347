"""Stop rules: when an episode ends.

A rule is data plus an elementwise test, so a schedule may apply it to one step or to a whole block.
"""

from collections.abc import Callable
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.core.protocols import Transition
from jaxrl_sel.ops.blocks import Grouped
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import NOWHERE, add, at, first_true, gather, once


@pytree
class Tally:
    """A rule's running figures.

    Attributes:
      count: [G] steps in each group, on top of where the rule started it.
      total: [G] sums of their terms, or None for a rule that only counts.
    """

    count: Array
    total: Sum | None = None

    def plus(self, group: Array, term: Number) -> "Tally":
        """With one more step, or a block [N] of them."""
        return Tally(add(self.count, 1, group), self.total and self.total.add_at(term, group))


class StopRule(Protocol):
    """Sorts steps into G groups, and ends the episode on one group's count and sum.

    A rule whose tally has a `total` also needs `term(step)`, what a step adds to it, in [0, 1].
    """

    def start(self) -> Tally:
        """The tally as the episode begins.

        A rule may carry earlier steps into it. One that starts at minus its limit and fires at 0
        spares each step a look at the limit.
        """

    def group(self, step: Transition) -> Array:
        """The group that a step belongs to."""

    def fires(self, group: Array, count: Array, total: Number) -> Array:
        """Whether to stop, given the group's count and sum with the latest step included."""


def apply_rule(rule: StopRule, tally: Tally, step: Transition) -> tuple[Tally, Array]:
    """Add one step to a rule's tally, and test it."""
    group = once(rule.group(step))
    tally = tally.plus(group, tally.total and rule.term(step))  # type: ignore[attr-defined]
    value = tally.total and tally.total.at(group).value()
    return tally, rule.fires(group, at(tally.count, group), value)


def apply_to_block(
    rule: StopRule, tally: Tally, steps: Transition
) -> tuple[Array, Callable[[Array], Tally]]:
    """Test a rule after each of `steps` [N].

    Returns:
      The first step at which it fires, or N; and a map from the steps that are kept [N] to a tally.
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
        lambda kept: tally.plus(jnp.where(kept, groups, NOWHERE), terms),
    )


def of_pair(table: Array, step: Transition) -> Array:
    """The entry of `table` [S, A] for the pair that a step played."""
    return gather(table.ravel(), step.observation * table.shape[1] + step.action)


@pytree
class PairDoubling:
    """Stop when a pair's visits in this episode reach max(1, its earlier visits).

    Attributes:
      visits: [S, A] visits before the episode.
    """

    visits: Array

    def start(self) -> Tally:
        return Tally(-self.visits.ravel())

    def group(self, step: Transition) -> Array:
        return step.observation * self.visits.shape[1] + step.action

    def fires(self, group: Array, count: Array, total: None) -> Array:
        return count >= 0


@pytree
class ClassDoubling:
    """Stop when a class's visits in this episode reach max(1, its earlier visits).

    Attributes:
      classes: [S, A] the class of each pair.
      visits: [C] visits before the episode.
    """

    classes: Array
    visits: Array

    def start(self) -> Tally:
        return Tally(-self.visits)

    def group(self, step: Transition) -> Array:
        return of_pair(self.classes, step)

    def fires(self, group: Array, count: Array, total: None) -> Array:
        return count >= 0


@pytree
class StepBudget:
    """Stop after `steps` steps."""

    steps: Array

    def start(self) -> Tally:
        return Tally(-jnp.int32(self.steps)[None])

    def group(self, step: Transition) -> Array:
        return jnp.zeros_like(step.action)

    def fires(self, group: Array, count: Array, total: None) -> Array:
        return count >= 0


@pytree
class RewardTest:
    """Stop when a run of more than `grace` steps has a mean reward below `threshold`.

    A run may span episodes: `steps` and `earned` are its length and reward so far.
    """

    threshold: Array
    grace: Array
    steps: Array
    earned: Sum

    def start(self) -> Tally:
        return Tally(self.steps[None], jax.tree.map(lambda word: word[None], self.earned))

    def group(self, step: Transition) -> Array:
        return jnp.zeros_like(step.action)

    def term(self, step: Transition) -> Array:
        return step.reward

    def fires(self, group: Array, count: Array, total: Array) -> Array:
        return (count > self.grace) & (total < self.threshold * count)
