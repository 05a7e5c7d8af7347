"""The one optimistic planner: a confidence set, a pooling of counts, and stop rules."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.agents.audit import AuditState, audited
from jaxrl_sel.agents.referee import Referee, referee_of
from jaxrl_sel.agents.stopping import Outlook, Stopping, pair_doubling
from jaxrl_sel.confidence.bounds import (
    Bounds,
    ConfidenceSet,
    RememberingSet,
    bounds_of,
    first_memory,
)
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.parted import crowded_memory, with_crowded
from jaxrl_sel.core.checks import confidence_level, flag, one_of, whole
from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.crowded import Crowded
from jaxrl_sel.core.descriptions import Described, Description
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.protocols import Spec, World, told_rewards
from jaxrl_sel.core.trees import Array, Number, pytree, static
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.equivalence.pooling import KnownPooling
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS, Solution, evi, greedy

PLANNING = (
    "Value iteration is damped, and starts from the last bias.",
    "An episode ends with the step that meets its rule, not before that pair's next step.",
)
"""How this planner departs from every published algorithm that is a preset of it."""

Pooling = Callable[[Estimate, Number, jax.Array | None], Estimate]
"""Maps each pair's own estimate, δ and a key for ties, or None, to the estimate to plan on."""


class OptimisticState(NamedTuple):
    """What the planner keeps from its last plan.

    Attributes:
      bias: [S] the optimistic bias, from which the next plan starts.
      classes: [S, A] the classes that it pooled over, if it pools.
      memories: those of its two confidence sets, or of its one on the usual and the crowded states.
      audit: the audit's state, if it has one.
      covered: whether the true MDP was in the set at every plan, if a referee checks that.
      mean_rewards: [S, A], if the planner was told them.
    """

    bias: Array
    classes: Array | None
    memories: tuple[Any, Any]
    audit: AuditState | None
    covered: Array
    mean_rewards: Array | None


@pytree
class Optimistic(Described):
    """Follows the best policy of the best plausible MDP. Made by `optimistic`.

    `numbers` are a preset's settings for `describe`. In `about`, a change would recompile. A
    preset `keeps_crowded_apart` if it does not pool, and its set takes any number of rows.
    """

    confidence: ConfidenceSet | RememberingSet
    pooling: Pooling | None
    unpooled: ConfidenceSet | RememberingSet | None
    stopping: tuple[Stopping, ...]
    delta: Number
    max_sweeps: Number
    referee: Referee
    numbers: Mapping[str, Number]
    audit: bool = static()
    known_rewards: bool = static()
    ties: str = static()
    about: Description = static()
    keeps_crowded_apart: bool = static(default=False)

    def init(self, spec: Spec) -> OptimisticState:
        pairs, bias = (spec.capacity, spec.n_actions), jnp.zeros(spec.capacity, np.float32)
        return OptimisticState(
            bias=bias,
            classes=None if self.pooling is None else jnp.zeros(pairs, np.int32),
            memories=(
                first_memory(self.confidence, spec),
                crowded_memory(self.confidence, spec)
                if self.unpooled is None
                else first_memory(self.unpooled, spec),
            ),
            audit=AuditState(bias, bias, jnp.bool(False)) if self.audit else None,
            covered=jnp.bool(True),
            mean_rewards=told_rewards(self, spec),
        )

    def plan(
        self, state: OptimisticState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[OptimisticState, Plan]:
        delta, at_random = jnp.float32(self.delta), self.ties == "random"
        own = pooled = Estimate.of(counts, t + 1, state.mean_rewards)
        if self.pooling is not None:
            pooled = self.pooling(own, delta, jax.random.fold_in(key, 1) if at_random else None)
        state, bounds, solution = self._search(state, own, pooled, delta, counts.crowded)

        outlook = Outlook(own, pooled, bounds, solution.bias, delta)
        notes = {
            "optimistic_gain": solution.gain,
            "optimistic_span": solution.span,
            **self.referee.grades(outlook),
        }
        if state.audit is not None:
            notes["audit_passed"] = state.audit.passed
        if self._learns_classes and pooled.classes is not None:
            notes["clusters"] = pooled.n_groups
        if "covered" in notes:
            notes["covered"] &= state.covered
            state = state._replace(covered=notes["covered"])
        plan = Plan(
            policy=greedy(solution.values, key if at_random else None),
            rules=tuple(rule(outlook) for rule in self.stopping),
            sweeps=solution.sweeps,
            converged=solution.converged,
            notes=notes,
        )
        classes = state.classes if pooled.classes is None else pooled.classes
        return state._replace(bias=solution.bias, classes=classes), plan

    def _search(
        self,
        state: OptimisticState,
        own: Estimate,
        pooled: Estimate,
        delta: Array,
        crowded: Crowded | None,
    ) -> tuple[OptimisticState, Bounds, Solution]:
        """The set to plan on, and its most hopeful solution."""

        def solve(bounds: Bounds, bias: Array) -> Solution:
            tolerance = jax.lax.rsqrt(jnp.float32(own.t))
            return evi(
                bounds.backup, bias, tolerance, n_states=own.n_states, max_sweeps=self.max_sweeps
            )

        if self.unpooled is not None and not self.audit:
            delta = delta / 2  # optimism then rests on both sets
        bounds, memory = bounds_of(self.confidence, pooled, delta, state.memories[0])
        if self.unpooled is None:
            second = state.memories[1]
            if crowded is not None:
                bounds, second = with_crowded(bounds, self.confidence, own, crowded, delta, second)
            return state._replace(memories=(memory, second)), bounds, solve(bounds, state.bias)
        safe, safe_memory = bounds_of(self.unpooled, own, delta, state.memories[1])
        state = state._replace(memories=(memory, safe_memory))
        if state.audit is None:
            bounds = safe.tightened(bounds)
            return state, bounds, solve(bounds, state.bias)
        bounds, solution, audit = audited(state.audit, safe, bounds, own, solve)
        return state._replace(audit=audit), bounds, solution

    @property
    def _learns_classes(self) -> bool:
        return self.pooling is not None and not isinstance(self.pooling, KnownPooling)

    def graded(self, world: World, coverage: bool) -> Self:
        """The same planner, with notes that compare its clusters and its set with the truth."""
        if isinstance(world, FiniteWorld) and world.observations is None:
            referee = referee_of(world, clusters=self._learns_classes, coverage=coverage)
            return dataclasses.replace(self, referee=referee)
        if coverage:
            raise ValueError("coverage needs a finite world whose states the agent sees")
        return self

    def describe(self) -> Description:
        settings = {
            "delta": float(self.delta),
            **self.about.settings,
            **self.numbers,
            "known_rewards": self.known_rewards,
            "ties": self.ties,
            "max_sweeps": int(self.max_sweeps),
        }
        return dataclasses.replace(self.about, settings=settings)


def optimistic(
    confidence: ConfidenceSet | RememberingSet,
    delta: float = 0.05,
    *,
    pooling: Pooling | None = None,
    unpooled: ConfidenceSet | RememberingSet | None = None,
    audit: bool = False,
    stopping: Sequence[Stopping] = (pair_doubling,),
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
    about: Description | None = None,
) -> Optimistic:
    """The planner behind UCRL2 and its relatives.

    It runs extended value iteration to a span of 1/sqrt(t), from the last bias. Each part may be a
    plain function, or a callable pytree whose numbers can be swept.

    Args:
      confidence: maps an `Estimate` and δ to `Bounds`.
      delta: δ, the probability that the confidence set is allowed to fail.
      pooling: shares samples among pairs. By default each pair keeps its own.
      unpooled: a second set, on each pair's own estimate. Each pair takes the smaller of its two
        bounds, and the sets share δ.
      audit: for a pooling that may be wrong. The `unpooled` set then has all of δ, and is tightened
        only while that costs the optimistic gain less than 20/sqrt(t).
      stopping: makers of stop rules, any one of which ends an episode.
      known_rewards: whether it is told the mean rewards, and learns only the transitions.
      ties: "random" or "first", among equal actions and among equal counts in a profile. With
        "first" and wide radii an agent may never find the goal.
      max_sweeps: the cap on one plan. Plans that reach it are counted in the run's status.
      about: its label and source. By default it is labelled by the name of `confidence`.
    """
    if not callable(confidence):
        raise TypeError(f"confidence is {confidence!r}; it must map (estimate, delta) to Bounds")
    if flag("audit", audit) and unpooled is None:
        raise ValueError("audit needs an unpooled set to check the pooled plan against")
    name = getattr(confidence, "__name__", type(confidence).__name__)
    return Optimistic(
        confidence=_as_pytree(confidence),
        pooling=_as_pytree(pooling),
        unpooled=_as_pytree(unpooled),
        audit=bool(audit),
        stopping=tuple(map(_as_pytree, stopping)),
        delta=confidence_level(delta),
        max_sweeps=whole("max_sweeps", max_sweeps, 1, 10**9),
        referee=Referee(),
        numbers={},
        known_rewards=flag("known_rewards", known_rewards),
        ties=one_of("tie rule", ties, ("random", "first")),
        about=about or Description(f"optimistic ({name})"),
    )


@pytree
class _Function:
    """A plain function as a pytree without leaves."""

    function: Callable[..., Any] = static()

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)


def _as_pytree(part: Any) -> Any:
    return _Function(part) if jax.tree_util.all_leaves([part]) else part
