"""The audit, which lets a planner use a pooling that may be wrong."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array, pytree, static, tree_where, zeros_like_shapes
from jaxrl_sel.confidence.combinators import traits_of_all
from jaxrl_sel.confidence.region import AnySet, BuiltSet, first_memory
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.ops.indexing import reduce_max
from jaxrl_sel.ops.precision import as_real, real_type, widened
from jaxrl_sel.planning.solver import Evi, PlanningProblem, Solved, Solver
from jaxrl_sel.planning.value_iteration import Solution

SLACK = 20  # the tightened gain may fall this many times 1/√t below the safe one


class Start(NamedTuple):
    """The bias that a plan starts from, and the inner solver's memory."""

    bias: Float[Array, " S"]
    memory: Any


class _Plan(NamedTuple):
    """The arrays of a `Solved`."""

    solution: Solution
    memory: Any
    notes: Mapping[str, Array]


class AuditMemory(NamedTuple):
    """What the audit keeps from its last plans.

    Attributes:
      tightened: Where the last tightened plan ended.
      safe: Where the last safe plan ended.
      safe_gain: The gain of that plan.
      safe_time: When it was made, or 0.
      confidence: The memory of the set that is audited.
    """

    tightened: Start
    safe: Start
    safe_gain: Float[Array, ""]
    safe_time: Float[Array, ""]
    confidence: Any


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
      frugal: Whether to save sweeps in two ways. Any earlier safe gain is optimistic too, so the
        safe plan is made again only if the tests fail against the last one, or t has doubled since.
        And the tightened plan resumes from its own last bias, not from that of the plan followed.

    Example:
      >>> from jaxrl_sel.confidence import Pooled, Tight, laplace
      >>> guess = js.equivalence.known_pooling(np.tile([0, 1], (6, 1)))
      >>> agent = js.agents.optimistic(Tight(), solver=js.planning.Audited(Pooled(laplace, guess)))
    """

    confidence: AnySet
    solver: Solver = Evi()
    frugal: bool = static(default=False)

    def init(self, spec: Spec) -> AuditMemory:
        """Makes the memory for the first plan.

        Args:
          spec: The sizes of the tables.

        Returns:
          A bias of zero, and the first memories of the set and the inner solver.
        """
        start = Start(jnp.zeros(spec.capacity, real_type()), first_memory(self.solver, spec))
        never = as_real(0)
        return AuditMemory(start, start, as_real(1), never, first_memory(self.confidence, spec))

    def __call__(self, problem: PlanningProblem) -> Solved:
        region, last = problem.region, problem.memory
        doubted = region._replace(confidence=self.confidence, memory=last.confidence).build()
        safe = region.build()

        estimate, t = region.estimate, as_real(region.estimate.t)
        rewards = if_reachable(estimate.reachable, safe.bounds.rewards, 0)
        # Without the factor r, the slack could hide all of a small gain.
        slack = SLACK * lax.rsqrt(t) * jnp.minimum(reduce_max(rewards.ravel()), 1)

        def passes(tightened: Solution, safe_gain: Array) -> Array:
            return (
                tightened.converged
                & (tightened.gain >= safe_gain - slack)
                & (tightened.span <= estimate.n_states * jnp.log(np.e + t))
            )

        def suffices(tightened: Solution) -> Array:
            return self.frugal & (t < 2 * last.safe_time) & passes(tightened, last.safe_gain)

        def solve(tighten: Array, start: Start, wanted: Array) -> _Plan:
            bounds = safe.bounds.tightened(doubted.bounds, tighten)
            given = region._replace(confidence=lambda estimate, delta: bounds, memory=None)
            cap = jnp.where(wanted, problem.max_sweeps, 0)
            solved = self.solver(problem._replace(region=given, max_sweeps=cap, **start._asdict()))
            return _Plan(solved.solution, widened(solved.memory), solved.notes or {})

        start = last.tightened if self.frugal else last.tightened._replace(bias=problem.bias)
        first, second, made_both = _one_or_two_plans(solve, (start, last.safe), suffices)
        safe_plan = Start(second.solution.bias, second.memory), second.solution.gain, t
        memory = AuditMemory(
            Start(first.solution.bias, first.memory),
            *tree_where(made_both, safe_plan, (last.safe, last.safe_gain, last.safe_time)),
            doubted.memory,
        )
        passed = ~made_both | passes(first.solution, second.solution.gain)
        solution, _, notes = tree_where(passed, first, second)
        bounds = safe.bounds.tightened(doubted.bounds, passed)
        return Solved(
            solution._replace(sweeps=first.solution.sweeps + made_both * second.solution.sweeps),
            BuiltSet(bounds, safe.memory, safe.pooled or doubted.pooled),
            memory,
            {**notes, "audit_passed": passed},
        )

    @property
    def traits(self) -> AgentTraits:
        return traits_of_all(self.confidence, self.solver)


def _one_or_two_plans(
    solve: Callable[[Array, Start, Array], _Plan],
    starts: tuple[Start, Start],
    suffices: Callable[[Solution], Array],
) -> tuple[_Plan, _Plan, Array]:
    """The tightened plan, the safe one unless the first `suffices`, and whether both were made.

    They share one loop, so that the solver is compiled only once. Under `vmap`, every run goes
    through the loop while any does, so `solve` is told whether its plan is wanted.
    """
    traced_once = jax.jit(solve)

    def make_next(carry: tuple[Array, Array, _Plan, _Plan]) -> tuple[Array, Array, _Plan, _Plan]:
        wanted, made, first, _ = carry
        is_first = made == 0
        plan = traced_once(is_first, tree_where(is_first, *starts), wanted)
        another = is_first & ~suffices(plan.solution)
        return another, made + 1, tree_where(is_first, plan, first), plan

    yes = jnp.bool(True)
    blank = zeros_like_shapes(traced_once.eval_shape(yes, starts[0], yes))
    _, made, *plans = lax.while_loop(lambda x: x[0], make_next, (yes, jnp.int32(0), blank, blank))
    return plans[0], plans[1], made == 2
