"""A plan's stop rules on its chain: how far they let a leap go, and their tallies after it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.internal.tallies import Resumed, has_fired
from jaxrl_sel.core.stop_rules import ClassDoubling, PairDoubling, RewardTest, StepBudget, Tally
from jaxrl_sel.engine.leaping.budgets import budget_or_margin, sure_budgets
from jaxrl_sel.engine.leaping.episode_chain import EpisodeChain
from jaxrl_sel.engine.leaping.samplers import MAX_COUNT
from jaxrl_sel.engine.leaping.slots import Budget, Margin
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import at, gather, put, reduce_sum, repeat, sum_by_group

_BY_PAIR = (PairDoubling, ClassDoubling)
_COUNTDOWNS = (*_BY_PAIR, StepBudget)  # they fire when a count reaches 0


def bare(rule: Any) -> Any:
    """The rule itself, if it is a selector's that was resumed."""
    return bare(rule.rule) if isinstance(rule, Resumed) else rule


class ChainRule(NamedTuple):
    """A stop rule, with what it makes of each slot's step.

    Attributes:
      rule: The rule.
      groups: The group of each slot, or [M, 1] of each node if its slots share one.
      terms: What each slot adds to its group's sum, or None if the rule only counts.
      numbers: If a leap knows the groups by fewer numbers, the number of each node's. It is that
        of one of the nodes in the group, and a leap's work grows with how many numbers there are.
    """

    rule: Any
    groups: Int[Array, "M K"]
    terms: Float[Array, "M K"] | None
    numbers: Int[Array, " M"] | None

    def budget(self, tally: Tally, shape: tuple[int, ...]) -> tuple[Array, Budget]:
        """[G] the sure budget of each group, and the form that a leap on [M, K] slots takes."""
        if type(self.rule) in _COUNTDOWNS:
            steps: Array = jnp.maximum(-tally.count, 1)
        else:
            totals = None if tally.total is None else tally.total.value()
            steps = sure_budgets(self.rule, tally.count, totals, MAX_COUNT // 2)
        if self.numbers is None:
            return steps, Budget(jnp.broadcast_to(self.groups, shape), steps)
        in_use = self.numbers == jnp.arange(len(self.numbers))
        fewer = jnp.where(in_use, gather(steps, self.groups[:, 0]), 1)
        return steps, Budget(jnp.broadcast_to(self.numbers[:, None], shape), fewer)

    def after(self, tally: Tally, counts: Int[Array, "M K"]) -> Tally:
        """`tally`, with each slot's step taken `counts` times."""

        def by_group(table: Array) -> Array:
            if len(tally.count) == 1:
                return reduce_sum(table.ravel())[None]
            table = reduce_sum(table, 1) if self.groups.shape[1] == 1 else table.ravel()
            return sum_by_group(table, self.groups.ravel(), len(tally.count))

        total = tally.total
        if total is not None and self.terms is not None:
            total += Sum.of(by_group(counts * self.terms))
        return Tally(tally.count + by_group(counts), total)


def _by_node(rule: Any, randomised: bool) -> bool:
    return type(bare(rule)) in _BY_PAIR and not randomised


def n_groups(rules: Sequence[Any], tallies: Sequence[Tally], n_nodes: int, randomised: bool) -> int:
    """How many groups a leap is told of."""
    return sum(
        min(len(tally.count), n_nodes) if _by_node(rule, randomised) else len(tally.count)
        for rule, tally in zip(rules, tallies, strict=True)
    )


def on_chain(rule: Any, tally: Tally, chain: EpisodeChain) -> ChainRule:
    """`rule`, whose tally has the shapes of `tally`, on the slots of `chain`."""
    rule, steps, n_nodes = bare(rule), chain.steps, len(chain.last)
    terms: Any = tally.total and jax.vmap(jax.vmap(rule.term))(steps).astype(np.float64)
    if by_node := _by_node(rule, chain.randomised):
        steps = jax.tree.map(lambda table: table[:, :1], steps)
    groups = jax.vmap(jax.vmap(rule.group))(steps).astype(np.int32)
    groups = jnp.clip(groups, 0, len(tally.count) - 1)
    if not by_node or len(tally.count) <= n_nodes:
        return ChainRule(rule, groups, terms, None)
    blank = jnp.zeros(len(tally.count), np.int32)
    nodes = repeat(n_nodes, lambda node, nodes: put(nodes, node, at(groups[:, 0], node)), blank)
    return ChainRule(rule, groups, terms, gather(nodes, groups[:, 0]))


class Limits(NamedTuple):
    """How far all the rules let a leap go.

    Attributes:
      steps: For each rule, the most steps that each of its groups may take.
      budgets: The same, as a leap takes them.
      margin: That of the first reward test, if there is one.
    """

    steps: list[Array]
    budgets: list[Budget]
    margin: Margin | None


def limits_of(rules: Sequence[ChainRule], tallies: Sequence[Tally], shape: Any) -> Limits:
    """From the `tallies` as they stand, for a chain of `shape` [M, K]."""
    limits = Limits([], [], None)
    for rule, tally in zip(rules, tallies, strict=True):
        steps, budget = rule.budget(tally, shape)
        if type(rule.rule) is RewardTest and limits.margin is None:
            assert tally.total is not None and rule.terms is not None
            sums = tally.count, tally.total.value()
            steps, margin = budget_or_margin(steps, rule.rule.threshold, *sums, rule.terms)
            limits, budget = limits._replace(margin=margin), budget._replace(steps=steps)
        limits.steps.append(steps)
        limits.budgets.append(budget)
    return limits


def after_leap(
    rules: Sequence[ChainRule], tallies: Sequence[Tally], limits: Limits, counts: Array
) -> tuple[tuple[Tally, ...], Array, Array]:
    """The tallies after a leap's `counts` [M, K], whether a rule fired, and whether it overran."""
    after, over, overran = [], jnp.bool(False), jnp.bool(False)
    for rule, before, steps in zip(rules, tallies, limits.steps, strict=True):
        after.append(tally := rule.after(before, counts))
        over |= (fired := has_fired(rule.rule, before, tally))
        overran |= jnp.any(tally.count - before.count > steps)
        if type(rule.rule) is RewardTest:  # a leap that keeps within its margin never fails it
            overran |= fired
    return tuple(after), over | overran, overran
