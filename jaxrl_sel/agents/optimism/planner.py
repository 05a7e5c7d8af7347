"""The one optimistic planner: a confidence set, a pooling of counts, and stop rules."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import confidence_level, flag, one_of, whole
from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.agents.optimism.coverage import CoverageCheck, coverage_check_for
from jaxrl_sel.agents.optimism.stopping import Outlook, Stopping, pair_doubling, replan_test
from jaxrl_sel.agents.parts import as_pytree, as_text, function_of, name_of
from jaxrl_sel.confidence.bounds import (
    Bounds,
    ConfidenceSet,
    RememberingSet,
    bounds_of,
    first_memory,
)
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.parted import crowded_memory, with_crowded, with_likeliest
from jaxrl_sel.core.agent_traits import AgentTraits, known_mean_rewards
from jaxrl_sel.core.descriptions import Described, Description, labelled
from jaxrl_sel.core.internal.wrappers import CoverageChecked
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.world import Spec, World
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.crowded import Crowded
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.equivalence.pooling import KnownPooling
from jaxrl_sel.planning.audit import AuditState, audited
from jaxrl_sel.planning.lazy import LazySet, is_worthwhile
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS, Solution, evi, greedy

PLANNING = (
    "Value iteration is damped, and starts from the last bias.",
    "An episode ends with the step that meets its rule, not before that pair's next step.",
)
"""How this planner departs from every published algorithm that is a preset of it."""

Pooling = Callable[[Estimate, Number, jax.Array | None], Estimate]
"""Maps each pair's own estimate, δ and a key for ties, or None, to the estimate to plan on."""


class Memories(NamedTuple):
    """Those of the planner's confidence sets. A set that is absent, or keeps none, has None."""

    confidence: Any
    unpooled: Any
    crowded: Any


class OptimisticState(NamedTuple):
    """What the planner keeps from its last plan.

    Attributes:
      bias: [S] the optimistic bias, from which the next plan starts.
      classes: [S, A] the classes that it pooled over, if it pools.
      memories: those of its confidence sets.
      visits: [S, A], if its set has a memory. They tell whose part of that is out of date.
      audit: the audit's state, if it has one.
      covered: whether the true MDP was in the set at every plan, if a referee checks that.
      mean_rewards: [S, A], if the planner was told them.
      stage_weights: the plan that the printed replan test is applied to, if it has that test.
    """

    bias: Array
    classes: Array | None
    memories: Memories
    visits: Array | None
    audit: AuditState | None
    covered: Array
    mean_rewards: Array | None
    stage_weights: Any = None


@pytree
class Optimistic(CoverageChecked, Described):
    """Follows the best policy of the best plausible MDP. Made by `optimistic`.

    `numbers` are a preset's settings for `describe`. In `about`, a change would recompile. Without
    an `about`, it is described by its parts.

    A preset that rests on classes may be `rowwise` too. The crowded states then have its `unpooled`
    set, or else the set `apart`.
    """

    confidence: ConfidenceSet | RememberingSet
    pooling: Pooling | None
    unpooled: ConfidenceSet | RememberingSet | None
    stopping: tuple[Stopping, ...]
    delta: Number
    max_sweeps: Number
    coverage_check: CoverageCheck
    numbers: Mapping[str, Number]
    audit: bool = static()
    rowwise: bool = static()
    known_rewards: bool = static()
    ties: str = static()
    about: Description | None = static()
    apart: Any = None

    def init(self, spec: Spec) -> OptimisticState:
        pairs, bias = (spec.capacity, spec.n_actions), jnp.zeros(spec.capacity, np.float32)
        return OptimisticState(
            bias=bias,
            classes=None if self.pooling is None else jnp.zeros(pairs, np.int32),
            memories=Memories(
                memory := first_memory(self.confidence, spec),
                first_memory(self.unpooled, spec),
                crowded_memory(self._row_by_row, spec),
            ),
            visits=None if memory is None else jnp.zeros(pairs, np.int32),
            audit=AuditState(bias, bias, jnp.bool(False)) if self.audit else None,
            covered=jnp.bool(True),
            mean_rewards=known_mean_rewards(self, spec),
        )

    def plan(
        self, state: OptimisticState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[OptimisticState, Plan]:
        delta, at_random = jnp.float32(self.delta), self.ties == "random"
        own = Estimate.of(counts, t + 1, state.mean_rewards)
        if counts.crowded is not None and self._uses_classes:
            own = with_likeliest(own, counts.crowded)
        pooled = own
        if self.pooling is not None:
            pooled = self.pooling(own, delta, jax.random.fold_in(key, 1) if at_random else None)
        one_table = counts.crowded is None and not self._uses_classes
        if self.rowwise and one_table and is_worthwhile(own):
            state, bounds, solution = self._search_lazily(state, own, delta)
        else:
            state, bounds, solution = self._search(state, own, pooled, delta, counts.crowded)

        if counts.crowded is not None and not self._uses_classes and self._has_users_rules:
            own = pooled = Estimate.of(counts.in_one_table(), own.t, state.mean_rewards)
        outlook = Outlook(own, pooled, bounds, solution.bias, delta)
        notes = {
            "optimistic_gain": solution.gain,
            "optimistic_span": solution.span,
            **self.coverage_check.notes_on(outlook),
        }
        if state.audit is not None:
            notes["audit_passed"] = state.audit.passed
        if self._learns_classes and pooled.classes is not None:
            notes["clusters"] = pooled.n_groups
        if "covered" in notes:
            notes["covered"] &= state.covered
            state = state._replace(covered=notes["covered"])
        plan = Plan(
            policy=greedy(solution.values, key if at_random else None, own.reachable),
            rules=tuple(rule(outlook) for rule in self.stopping),
            sweeps=solution.sweeps,
            converged=solution.converged,
            notes=notes,
        )
        classes = state.classes if pooled.classes is None else pooled.classes
        visits = None if state.visits is None else own.visits
        return state._replace(bias=solution.bias, classes=classes, visits=visits), plan

    def _solver(self, own: Estimate) -> Callable[..., Solution]:
        tolerance = jax.lax.rsqrt(jnp.float32(own.t))
        return partial(
            evi,
            tolerance=tolerance,
            n_states=own.n_states,
            reachable=own.reachable,
            max_sweeps=self.max_sweeps,
        )

    def _search(
        self,
        state: OptimisticState,
        own: Estimate,
        pooled: Estimate,
        delta: Array,
        crowded: Crowded | None,
    ) -> tuple[OptimisticState, Bounds, Solution]:
        """The set to plan on, and its most hopeful solution."""
        solve, share, last = self._solver(own), delta, state.memories
        if self.unpooled is not None and not self.audit:
            share = delta = delta / 2  # optimism then rests on both sets
        if self.apart is not None and crowded is not None:
            share = delta * (1 - crowded.share(own.reachable))  # `apart` spends the rest
        bounds, memory = bounds_of(self.confidence, pooled, share, last.confidence)
        safe, memories = bounds, last._replace(confidence=memory)
        if self.unpooled is not None:
            safe, memory = bounds_of(self.unpooled, own, delta, last.unpooled)
            memories = memories._replace(unpooled=memory)
        if crowded is not None:
            safe, memory = with_crowded(safe, self._row_by_row, own, crowded, delta, last.crowded)
            memories = memories._replace(crowded=memory)
        state = state._replace(memories=memories)

        if state.audit is not None:
            bounds, solution, audit = audited(state.audit, safe, bounds, own, solve)
            return state._replace(audit=audit), bounds, solution
        bounds = safe if self.unpooled is None else safe.tightened(bounds)
        return state, bounds, solve(bounds.backup, state.bias)

    def _search_lazily(
        self, state: OptimisticState, own: Estimate, delta: Array
    ) -> tuple[OptimisticState, Bounds, Solution]:
        """The same for one set on a large table, most of which is never built."""
        lazy = LazySet(self.confidence, own, delta, state.memories.confidence)
        if state.visits is not None:
            state = state._replace(memories=Memories(lazy.next_memory(state.visits), None, None))
        return state, lazy.bounds(), lazy.solve(self._solver(own), state.bias, self.max_sweeps)

    @property
    def traits(self) -> AgentTraits:
        return AgentTraits(reads_crowded_rows=self.rowwise)

    @property
    def _has_users_rules(self) -> bool:
        """Whether a stop rule may read the rows of an estimate, as the built-in ones do not."""
        return any(function_of(rule) not in (pair_doubling, replan_test) for rule in self.stopping)

    @property
    def _row_by_row(self) -> ConfidenceSet | RememberingSet:
        return self.unpooled or self.apart or self.confidence

    @property
    def _uses_classes(self) -> bool:
        return self.pooling is not None or self.apart is not None

    @property
    def _learns_classes(self) -> bool:
        return self.pooling is not None and not isinstance(self.pooling, KnownPooling)

    def with_coverage(self, world: World, coverage: bool) -> Self:
        """The same planner, with notes that compare its clusters and its set with the truth."""
        if isinstance(world, FiniteWorld) and world.observations is None:
            told = isinstance(self.pooling, KnownPooling) and self.pooling.profiles is not None
            if world.widened and self.pooling is not None and not told:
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
        """The name of its set, and each part that is not the default, with its numbers."""
        name = name_of(self.confidence)
        parts = {  # each beside what goes without saying
            "confidence": (as_text(self.confidence), name),
            "pooling": (as_text(self.pooling), "None"),
            "unpooled": (as_text(self.unpooled), "None"),
            "stopping": (" or ".join(map(as_text, self.stopping)), name_of(pair_doubling)),
            "audit": (self.audit, False),
            "rowwise": (self.rowwise, False),
        }
        settings = {key: value for key, (value, default) in parts.items() if value != default}
        label = labelled("optimistic", name, "known rewards" * self.known_rewards)
        return Description(label, settings)


def optimistic(
    confidence: ConfidenceSet | RememberingSet,
    delta: float = 0.05,
    *,
    pooling: Pooling | None = None,
    unpooled: ConfidenceSet | RememberingSet | None = None,
    audit: bool = False,
    rowwise: bool = False,
    stopping: Sequence[Stopping] = (pair_doubling,),
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
    about: Description | None = None,
) -> Optimistic:
    """The planner behind UCRL2 and its relatives.

    It runs extended value iteration to a span of 1/sqrt(t), from the last bias. Each part may be a
    plain function or callable object, or a callable pytree whose numbers can be swept.

    Args:
      confidence: maps an `Estimate` and δ to `Bounds`.
      delta: δ, the probability that the confidence set is allowed to fail.
      pooling: shares samples among pairs. By default each pair keeps its own.
      unpooled: a second set, on each pair's own estimate. Each pair takes the smaller of its two
        bounds, and the sets share δ.
      audit: for a pooling that may be wrong. The `unpooled` set then has all of δ, and is tightened
        only while that costs the optimistic gain less than 20/sqrt(t).
      rowwise: your promise that the set bounds each pair by that pair's own figures alone, and lets
        one without samples lead anywhere. It is then built for only the rows that a plan needs,
        which on large worlds is many times faster. Any memory has the leading axes [S, A],
        and changes only for pairs that were played.
      stopping: makers of stop rules, any one of which ends an episode.
      known_rewards: whether it is told the mean rewards, and learns only the transitions.
      ties: "random" or "first", among equal actions and among equal counts in a profile. With
        "first" and wide radii an agent may never find the goal.
      max_sweeps: the cap on one plan. Plans that reach it are counted in the run's status.
      about: its label and source. By default it is labelled by the name of `confidence`, and its
        settings name its parts and their numbers.
    """
    if not callable(confidence):
        raise TypeError(f"confidence is {confidence!r}; it must map (estimate, delta) to Bounds")
    if flag("audit", audit) and unpooled is None:
        raise ValueError("audit needs an unpooled set to check the pooled plan against")
    if flag("rowwise", rowwise) and (pooling or unpooled):
        raise ValueError("rowwise is for one set on each pair's own estimate, without pooling")
    if not (isinstance(stopping, Sequence) and stopping and all(map(callable, stopping))):
        raise TypeError(
            f"stopping is {stopping!r}; it must list at least one maker of a stop rule, "
            "as in [js.agents.pair_doubling]"
        )
    return Optimistic(
        confidence=as_pytree(confidence),
        pooling=as_pytree(pooling),
        unpooled=as_pytree(unpooled),
        audit=bool(audit),
        rowwise=bool(rowwise),
        stopping=tuple(map(as_pytree, stopping)),
        delta=confidence_level(delta),
        max_sweeps=whole("max_sweeps", max_sweeps, 1, 10**9),
        coverage_check=CoverageCheck(),
        numbers={},
        known_rewards=flag("known_rewards", known_rewards),
        ties=one_of("tie rule", ties, ("random", "first")),
        about=about,
    )
