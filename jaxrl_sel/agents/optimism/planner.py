"""The one optimistic planner: a confidence set, a solver and stop rules."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.checks import confidence_level, flag, kind_of, one_of, whole
from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.agents.optimism.coverage import CoverageCheck, coverage_check_for
from jaxrl_sel.agents.optimism.stopping import Outlook, Stopping, pair_doubling
from jaxrl_sel.agents.parts import as_pytree, as_text, name_of
from jaxrl_sel.confidence.combinators import (
    Intersection,
    Pooled,
    Pooling,
    pooling_in,
    traits_of_all,
)
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.region import AnySet, Region, first_memory
from jaxrl_sel.confidence.rowwise import Rowwise
from jaxrl_sel.core.agent_traits import RESERVED, AgentTraits, check_names, known_mean_rewards
from jaxrl_sel.core.descriptions import Described, Description, labelled
from jaxrl_sel.core.internal.wrappers import CoverageChecked
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.world import Spec, World
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.equivalence.pooling import KnownPooling
from jaxrl_sel.ops.precision import as_real, real_type
from jaxrl_sel.planning.audit import Audited
from jaxrl_sel.planning.lazy import LazyEvi
from jaxrl_sel.planning.solver import Evi, PlanningProblem, Solved, Solver
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS, greedy


class OptimisticState(NamedTuple):
    """What the planner keeps from its last plan.

    Attributes:
      bias: The optimistic bias, from which the next plan starts.
      classes: The classes that it pooled over, if it pools.
      confidence: The memory of its confidence set.
      solver: The memory of its solver.
      covered: Whether the true MDP was in the set at every plan, if coverage is checked.
      mean_rewards: The true mean rewards, if it knows them.
      standing_plan: Only for `PublishedReplan`, which keeps a plan for many calls.
    """

    bias: Float[Array, " S"]
    classes: Int[Array, "S A"] | None
    confidence: Any
    solver: Any
    covered: Bool[Array, ""]
    mean_rewards: Float[Array, "S A"] | None
    standing_plan: Any = None


@pytree
class Optimistic(CoverageChecked, Described):
    """Follows the best policy of the best plausible MDP. `optimistic` makes it, and says more."""

    confidence: AnySet
    solver: Solver
    stopping: tuple[Stopping, ...]
    delta: float | Array
    max_sweeps: int | Array
    coverage_check: CoverageCheck
    numbers: Mapping[str, float | Array]
    known_rewards: bool = static()
    ties: str = static()
    about: Description | None = static()

    def init(self, spec: Spec) -> OptimisticState:
        pairs = spec.capacity, spec.n_actions
        return OptimisticState(
            bias=jnp.zeros(spec.capacity, real_type()),
            classes=None if self.pooling is None else jnp.zeros(pairs, np.int32),
            confidence=first_memory(self.confidence, spec),
            solver=first_memory(self.solver, spec),
            covered=jnp.bool(True),
            mean_rewards=known_mean_rewards(self, spec),
        )

    def plan(
        self, state: OptimisticState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[OptimisticState, Plan]:
        delta, tie_key = as_real(self.delta), key if self.ties == "random" else None
        estimate = Estimate.of(counts, t + 1, state.mean_rewards)
        region = Region(self.confidence, estimate, delta, state.confidence, tie_key, delta)
        tolerance = jax.lax.rsqrt(as_real(estimate.t))
        problem = PlanningProblem(region, state.bias, tolerance, self.max_sweeps, state.solver)
        solved = _checked(self.solver(problem))
        solution, outlook = solved.solution, _outlook(region, solved)
        notes = self._notes(state, outlook, solved)
        policy = greedy(solution.values, tie_key, estimate.reachable)
        rules = tuple(make_rule(outlook) for make_rule in self.stopping)
        plan = Plan(policy, rules, 0, solution.sweeps, solution.converged, notes)
        return _next_state(state, outlook, solved, notes), plan

    def _notes(self, state: OptimisticState, outlook: Outlook, solved: Solved) -> dict[str, Any]:
        """What to record of this plan, by name."""
        notes: dict[str, Any] = {
            "optimistic_gain": solved.solution.gain,
            "optimistic_span": solved.solution.span,
            **self.coverage_check.notes_on(outlook),
        }
        if self._learns_classes and outlook.pooled.classes is not None:
            notes["clusters"] = outlook.pooled.n_groups
        if "covered" in notes:
            notes["covered"] &= state.covered
        check_names("a solver's notes", solved.notes or {}, {*RESERVED, *notes, "sweeps"})
        return {**notes, **(solved.notes or {})}

    @property
    def traits(self) -> AgentTraits:
        return traits_of_all(self.confidence, self.solver)

    @property
    def pooling(self) -> Pooling | None:
        """The pooling in its set or in its solver, if there is one."""
        return pooling_in((self.confidence, self.solver))

    @property
    def _learns_classes(self) -> bool:
        return self.pooling is not None and not isinstance(self.pooling, KnownPooling)

    def with_coverage(self, world: World, coverage: bool) -> Self:
        """The same planner, with notes that compare its clusters and its set with the truth."""
        if isinstance(world, FiniteWorld) and world.observations is None:
            pooling = self.pooling
            knows_profiles = isinstance(pooling, KnownPooling) and pooling.profiles is not None
            if world.widened and pooling is not None and not knows_profiles:
                raise ValueError(
                    "this agent estimates profiles, whose random ties depend on the most next "
                    "states of a pair; stack only worlds that share their spec.branching"
                )
            coverage_check = coverage_check_for(
                world, clusters=self._learns_classes, coverage=coverage
            )
            return dataclasses.replace(self, coverage_check=coverage_check)
        if coverage:
            raise ValueError("coverage needs a finite world whose states the agent sees")
        return self

    def describe(self) -> Description:
        about = self.about or self._by_parts()
        settings = {
            "delta": float(self.delta),
            **about.settings,
            **self.numbers,
            "known_rewards": self.known_rewards,
            "ties": self.ties,
            "max_sweeps": int(self.max_sweeps),
        }
        return dataclasses.replace(about, settings=settings)

    def _by_parts(self) -> Description:
        """The name of its set, and each keyword of `optimistic` that is not at its default."""
        confidence, solver, pooling, unpooled = self.confidence, self.solver, None, None
        if isinstance(solver, Audited):
            unpooled, confidence, solver = confidence, solver.confidence, solver.solver
        elif isinstance(confidence, Intersection):
            unpooled, confidence = confidence.first, confidence.second
        if isinstance(confidence, Pooled):
            pooling, confidence = confidence.pooling, confidence.confidence
        inner = confidence.confidence if isinstance(confidence, Rowwise) else confidence
        with_defaults = {
            "confidence": (as_text(inner), name_of(inner)),
            "pooling": (as_text(pooling), "None"),
            "unpooled": (as_text(unpooled), "None"),
            "stopping": (" or ".join(map(as_text, self.stopping)), name_of(pair_doubling)),
            "audit": (solver is not self.solver, False),
            "frugal": (isinstance(self.solver, Audited) and self.solver.frugal, False),
            "rowwise": (inner is not confidence, False),
            "solver": (as_text(solver), as_text(_default_solver(self.confidence, unpooled))),
        }
        settings = {key: value for key, (value, usual) in with_defaults.items() if value != usual}
        label = labelled("optimistic", name_of(inner), "known rewards" * self.known_rewards)
        return Description(label, settings)


def _checked(solved: object) -> Solved:
    if not isinstance(solved, Solved):
        raise TypeError(f"a solver must give a js.planning.Solved, not {kind_of(solved)}")
    return solved


def _outlook(region: Region, solved: Solved) -> Outlook:
    estimate = region.estimate
    if estimate.split_counts is not None:  # XLA drops this table, unless a user's rule reads it
        estimate = estimate.with_rows(estimate.split_counts.in_one_table())
    bounds, _, pooled = solved.built
    return Outlook(estimate, pooled or estimate, bounds, solved.solution.bias, region.delta)


def _next_state(
    state: OptimisticState, outlook: Outlook, solved: Solved, notes: Mapping[str, Array]
) -> OptimisticState:
    pools = state.classes is not None and outlook.pooled.classes is not None
    return state._replace(
        bias=solved.solution.bias,
        classes=outlook.pooled.classes if pools else state.classes,
        confidence=solved.built.memory,
        solver=solved.memory,
        covered=notes.get("covered", state.covered),
    )


def _default_solver(confidence: AnySet, unpooled: AnySet | None) -> Solver:
    return LazyEvi() if isinstance(confidence, Rowwise) and unpooled is None else Evi()


def optimistic(
    confidence: AnySet,
    delta: float = 0.05,
    *,
    solver: Solver | None = None,
    stopping: Sequence[Stopping] = (pair_doubling,),
    pooling: Pooling | None = None,
    unpooled: AnySet | None = None,
    audit: bool = False,
    rowwise: bool = False,
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
    about: Description | None = None,
    numbers: Mapping[str, float] | None = None,
) -> Optimistic:
    """Builds an optimistic agent from its parts. UCRL2 and its relatives are presets of this.

    At the start of each episode, the agent:

    1. Estimates the MDP from its counts.
    2. Puts a `confidence` set of plausible MDPs around that estimate.
    3. Has its `solver` find the policy with the best gain in any of them, to within 1/√t.
    4. Plays that policy until one of the rules in `stopping` ends the episode.

    Each part may be a plain function or a callable object. Make it a callable pytree, such as a
    `jax.tree_util.Partial`, to change its numbers without recompiling.

    Args:
      confidence: Maps an `Estimate` and δ to `Bounds`. It may also be a `RememberingSet`, or be
        composed with `Intersection`, `Pooled` and `Rowwise` of `js.confidence`.
      delta: δ, the probability that the confidence set is allowed to fail.
      solver: A `js.planning.Solver`. By default extended value iteration from the last bias:
        `LazyEvi()` for a rowwise set, and `Evi()` for any other.
      stopping: Functions from an `Outlook` to a stop rule. Any one of the rules ends an episode.
      pooling: Shares samples among pairs. It is short for `Pooled(confidence, pooling)`.
      unpooled: A second set, on each pair's unpooled samples. It is short for
        `Intersection(unpooled, confidence)`, which gives each set δ/2.
      audit: For a pooling that may be wrong. The `unpooled` set then has all of δ, and the solver
        is `Audited(confidence, solver)`.
      rowwise: Your promise that the set bounds each pair from that pair's samples alone, which
        makes large worlds many times faster. It is short for `Rowwise(confidence)`.
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.
      ties: "random" or "first", among equal actions and among equal counts in a profile. With
        "first" and wide radii an agent may never find the goal.
      max_sweeps: The most sweeps of value iteration in one plan. Plans that reach it are counted in
        the run's status.
      about: Its label, settings and source. By default it is labelled by the name of `confidence`,
        and its settings name its parts and their numbers.
      numbers: More settings to describe it by. Unlike those in `about`, they can change without
        recompiling.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.optimistic(js.confidence.bernstein, delta=0.1)
      <optimistic (bernstein): delta=0.1, known_rewards=False, ties=random, max_sweeps=100000>
    """
    if not callable(confidence):
        raise TypeError(f"confidence is {confidence!r}; it must map (estimate, delta) to Bounds")
    if flag("audit", audit) and unpooled is None:
        raise ValueError("audit needs an unpooled set to check the pooled plan against")
    if flag("rowwise", rowwise) and (pooling is not None or unpooled is not None):
        raise ValueError("rowwise is for one set on each pair's own estimate, without pooling")
    if not (isinstance(stopping, Sequence) and stopping and all(map(callable, stopping))):
        raise TypeError(
            f"stopping is {stopping!r}; it must list at least one maker of a stop rule, "
            "as in [js.agents.pair_doubling]"
        )
    confidence, unpooled = as_pytree(confidence), as_pytree(unpooled)
    if rowwise:
        confidence = Rowwise(confidence)
    if pooling is not None:
        confidence = Pooled(confidence, as_pytree(pooling))
    solver = _default_solver(confidence, unpooled) if solver is None else as_pytree(solver)
    if unpooled is not None and audit:
        confidence, solver = unpooled, Audited(confidence, solver)
    elif unpooled is not None:
        confidence = Intersection(unpooled, confidence)
    return Optimistic(
        confidence=confidence,
        solver=solver,
        stopping=tuple(map(as_pytree, stopping)),
        delta=confidence_level(delta),
        max_sweeps=whole("max_sweeps", max_sweeps, 1, 10**9),
        coverage_check=CoverageCheck(),
        numbers=dict(numbers or {}),
        known_rewards=flag("known_rewards", known_rewards),
        ties=one_of("tie rule", ties, ("random", "first")),
        about=about,
    )
