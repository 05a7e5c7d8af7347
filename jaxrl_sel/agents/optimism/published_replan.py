"""The replan test as printed (Asadi and Maillard 2018, equation 1).

It compares whole empirical rows with p⁺, so it is no running sum and no stop rule. The planner is
called at every step instead, and keeps its plan while the test passes.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, pytree, zeros_like_shapes
from jaxrl_sel.agents.optimism.planner import Optimistic, OptimisticState
from jaxrl_sel.agents.optimism.stopping import ReplanTest
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import Rows
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.stop_rules import StepBudget
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.available import if_available
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.ops.indexing import at, reduce_sum
from jaxrl_sel.ops.precision import count_type, widened
from jaxrl_sel.ops.sorting import first_largest


class StandingPlan(NamedTuple):
    """The plan being followed, and the visits [S, A] a step ago."""

    plan: Plan
    visits: Array


def printed_test_fails(test: ReplanTest, estimate: Estimate, pair: Array) -> Array:
    """|Σ_g p̂(y) - Σ_g p⁺(y)| > (1 + ε) |g| bH(Σ_g n, δ/S²), for the group g of `pair`, s·A + a."""
    real: Array = jnp.arange(len(estimate.visits), dtype=np.int32)[:, None] < estimate.n_states
    real = real if estimate.reachable is None else estimate.reachable[:, None]
    group = (test.targets == at(test.targets.ravel(), pair)) & real
    group = if_available(estimate.available, group, False)
    seen = Rows(estimate.probabilities, estimate.successors).at(test.targets[..., None])[..., 0]
    surprise = reduce_sum(jnp.where(group, seen - test.probabilities, 0).ravel()) / group.sum(
        dtype=np.int32
    )
    return test.rejects(surprise, jnp.where(group, estimate.visits, 0).sum(dtype=count_type()))


@pytree
class PublishedReplan(Optimistic):
    """An optimistic planner whose one rule, a `ReplanTest`, is applied as printed."""

    @property
    def traits(self) -> AgentTraits:
        return super().traits._replace(tests_each_step=True)

    def init(self, spec: Spec) -> OptimisticState:
        inner = Optimistic.init(self, spec)
        counts = Counts.empty((spec.capacity, spec.n_actions), spec.branching)
        shapes = jax.eval_shape(
            Optimistic.plan, self, inner, counts, jax.random.key(0), count_type()(0)
        )
        return inner._replace(
            standing_plan=StandingPlan(zeros_like_shapes(shapes[1]), counts.visits)
        )

    def plan(
        self, state: OptimisticState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[OptimisticState, Plan]:
        estimate, last = Estimate.of(counts, t + 1), state.standing_plan
        played = first_largest((estimate.visits - last.visits).ravel())
        unplanned = last.plan.sweeps == 0
        failed = unplanned | printed_test_fails(last.plan.rules[0], estimate, played)
        if counts.available is not None:  # a representation's state may have lost an action
            chosen = last.plan.policy[:, None] == np.arange(estimate.n_actions, dtype=np.int32)
            failed |= (chosen & ~counts.available).any()
        state = state._replace(standing_plan=None)
        state, plan = jax.lax.cond(
            failed,
            lambda: widened(Optimistic.plan(self, state, counts, key, t)),
            lambda: (state, last.plan),
        )
        one_step = dataclasses.replace(plan, rules=(StepBudget(jnp.int32(1)),), new=failed)
        return state._replace(standing_plan=StandingPlan(plan, estimate.visits)), one_step
