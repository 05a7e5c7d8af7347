"""The audit, which lets a planner use a pooling that may be wrong."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array, pytree, tree_where
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.combinators import traits_of_all
from jaxrl_sel.confidence.region import AnySet, BuiltSet, first_memory
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.ops.indexing import reduce_max
from jaxrl_sel.planning.solver import Evi, PlanningProblem, Solved, Solver

SLACK = 20  # the tightened gain may fall this many times 1/√t below the safe one


class AuditMemory(NamedTuple):
    """What the audit keeps from its last plan.

    Attributes:
      safe_bias: The bias of the plan on the safe set. That of the plan followed is the agent's.
      confidence: The memory of the set that is audited.
      solvers: The inner solver's memory for each of the two plans.
    """

    safe_bias: Float[Array, " S"]
    confidence: Any
    solvers: tuple[Any, Any]


@pytree
class Audited:
    """A solver that uses a second set, which may be wrong, only while it can do little harm.

    A set on wrongly pooled samples may exclude the true MDP, and the agent may then lose for ever.
    So this plans twice: on the agent's set, which is safe, and on that set as tightened by the
    second. It follows the tightened plan only if that passes three tests:

    1. Its value iteration converged.
    2. Its gain is at least the safe gain less 20 r/√t, where r ≤ 1 is the largest plausible reward.
    3. The span of its bias is at most S ln(e + t).

    The safe gain is optimistic, so a wrong set can hide at most 20 r/√t a step. Optimism rests on
    the safe set alone, so δ is not split. The outcome is recorded as "audit_passed".

    Attributes:
      confidence: The set that may be wrong, such as a `Pooled` set on learned classes.
      solver: Makes each of the two plans.

    Example:
      >>> from jaxrl_sel.confidence import Pooled, Tight, laplace
      >>> guess = js.equivalence.known_pooling(np.tile([0, 1], (6, 1)))
      >>> agent = js.agents.optimistic(Tight(), solver=js.planning.Audited(Pooled(laplace, guess)))
    """

    confidence: AnySet
    solver: Solver = Evi()

    def init(self, spec: Spec) -> AuditMemory:
        """Makes the memory for the first plan.

        Args:
          spec: The sizes of the tables.

        Returns:
          A bias of zero, and the first memories of the set and the inner solver.
        """
        bias, solver = jnp.zeros(spec.capacity, np.float32), first_memory(self.solver, spec)
        return AuditMemory(bias, first_memory(self.confidence, spec), (solver, solver))

    def __call__(self, problem: PlanningProblem) -> Solved:
        region, last = problem.region, problem.memory
        doubted = region._replace(confidence=self.confidence, memory=last.confidence).build()
        safe = region.build()

        def solve(bounds: Bounds, bias: Array, memory: Any) -> Solved:
            given = region._replace(confidence=lambda estimate, delta: bounds, memory=None)
            return self.solver(problem._replace(region=given, bias=bias, memory=memory))

        first = solve(safe.bounds, last.safe_bias, last.solvers[0])
        second = solve(safe.bounds.tightened(doubted.bounds), problem.bias, last.solvers[1])

        estimate, t = region.estimate, jnp.float32(region.estimate.t)
        rewards = if_reachable(estimate.reachable, safe.bounds.rewards, 0)
        # Without the factor r, the slack could hide all of a small gain.
        slack = SLACK * jax.lax.rsqrt(t) * jnp.minimum(reduce_max(rewards.ravel()), 1)
        passed = (
            second.solution.converged
            & (second.solution.gain >= first.solution.gain - slack)
            & (second.solution.span <= estimate.n_states * jnp.log(np.e + t))
        )
        solution = tree_where(passed, second.solution, first.solution)
        bounds = safe.bounds.tightened(doubted.bounds, passed)
        return Solved(
            solution._replace(sweeps=first.solution.sweeps + second.solution.sweeps),
            BuiltSet(bounds, safe.memory, safe.pooled or doubted.pooled),
            AuditMemory(first.solution.bias, doubted.memory, (first.memory, second.memory)),
            {**tree_where(passed, second.notes or {}, first.notes or {}), "audit_passed": passed},
        )

    @property
    def traits(self) -> AgentTraits:
        return traits_of_all(self.confidence, self.solver)
