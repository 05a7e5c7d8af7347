"""Intervals on each reward and probability, read from an optimistic agent's own confidence set.

A set offers only upper bounds on the rewards, and the largest p·u for a vector u. A probability's
bounds are those of p·u for the indicator u of its state, and of all the others. A reward's lower
bound is 1 less the upper bound that the set gives when each reward r is replaced by 1 - r.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.agents.inspection.learner import Learner
from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.ops.precision import as_real, count_type, precision_of
from jaxrl_sel.planning.audit import Audited
from jaxrl_sel.planning.solver import PlanningProblem, Solved
from jaxrl_sel.versioning.context import runs_code_of


class Plausible:
    """The confidence set that an optimistic `learner` would plan on now. Rewards are in [0, 1]."""

    kind = "confidence"

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def _read(self, function: Callable[..., Array], *more: Any) -> np.ndarray:
        """`function` of the planner and all that it plans on, in the precision of its run."""
        learner = self._learner
        with precision_of(learner.counts.transitions):
            given = learner.planner, learner.state, learner.counts, count_type()(learner.t)
            return np.asarray(function(*given, *more), float)

    def rewards(self) -> np.ndarray:
        """[2, S, A] the lower and the upper bounds."""
        return self._read(_rewards)[:, self._learner.rows]

    def transitions(self, pairs: Int[np.ndarray, " N"], to: Int[np.ndarray, " Y"]) -> np.ndarray:
        """[2, N, Y] the bounds on the probability that these `pairs` lead `to` these states."""
        index, columns = self._learner.index_of(pairs), self._learner.rows[to]
        return self._read(_transitions, index, columns)


def _next_plan(planner: Optimistic, *given: Any) -> tuple[PlanningProblem, Solved]:
    """What the planner would ask of its solver, and the answer. XLA drops any unused sweeps."""
    calls = []

    def solver(problem: PlanningProblem) -> Solved:
        calls.append((problem, planner.solver(problem)))
        return calls[0][1]

    state, counts, t = given
    Optimistic.plan(
        dataclasses.replace(planner, solver=solver), state, counts, jax.random.key(0), t
    )
    return calls[0]


@runs_code_of("planner")
@jax.jit
def _rewards(planner: Optimistic, *given: Any) -> Array:
    problem, solved = _next_plan(planner, *given)
    region = problem.region._replace(estimate=_mirrored(problem.region.estimate))
    mirror: Bounds = region.build().bounds
    if isinstance(planner.solver, Audited):
        second = region._replace(
            confidence=planner.solver.confidence, memory=problem.memory.confidence
        )
        mirror = mirror.tightened(second.build().bounds, (solved.notes or {})["audit_passed"])
    return jnp.clip(jnp.stack([1 - mirror.rewards, solved.built.bounds.rewards]), 0, 1)


def _mirrored(estimate: Estimate) -> Estimate:
    known = (estimate.visits > 0) | estimate.known_rewards
    rewards, squares = 1 - estimate.rewards, 1 - 2 * estimate.rewards + estimate.squares
    return dataclasses.replace(estimate, rewards=known * rewards, squares=known * squares)


@runs_code_of("planner")
@jax.jit
def _transitions(
    planner: Optimistic, state: Any, counts: Any, t: Array, index: Any, to: Array
) -> Array:
    maximum = _next_plan(planner, state, counts, t)[1].built.bounds.transitions
    states = jnp.arange(len(counts.transitions), dtype=np.int32)
    real = if_reachable(counts.reachable, states < counts.n_states, False)

    def bounds(next_state: Array) -> Array:
        indicators = as_real(real & jnp.stack([states != next_state, states == next_state]))
        others, own = jax.lax.map(lambda u: maximum(u)[index], indicators)
        return jnp.clip(jnp.stack([1 - others, own]), 0, 1)

    return jnp.moveaxis(jax.lax.map(bounds, to), 0, -1)
