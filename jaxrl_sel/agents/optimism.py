"""The one optimistic planner: a confidence set, a pooling of counts, and stop rules."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.sets import ConfidenceSet
from jaxrl_sel.core.checks import confidence_level, flag, whole
from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.protocols import Description, Spec
from jaxrl_sel.core.rules import PairDoubling, StopRule
from jaxrl_sel.core.trees import Array, Number, pytree, static
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS, evi, greedy

Pooling = Callable[[Counts, Estimate], Estimate]
"""Maps the counts and each pair's own estimate to the estimate to plan on."""

Stopping = Callable[[Counts, Estimate], StopRule]
"""Maps the counts and the estimate planned on to a stop rule for the episode."""


class OptimisticState(NamedTuple):
    """The last bias [S], from which the next plan starts, and what the planner was told."""

    bias: Array
    spec: Spec


@pytree
class Optimistic:
    """Follows the best policy of the best plausible MDP. Made by `optimistic`."""

    confidence: ConfidenceSet
    pooling: Pooling | None
    stopping: tuple[Stopping, ...]
    delta: Number
    max_sweeps: Number
    known_rewards: bool = static()
    about: Description = static()

    def init(self, spec: Spec) -> OptimisticState:
        if self.known_rewards and spec.mean_rewards is None:
            raise ValueError(
                "known_rewards needs an agent that sees the world's own states; "
                "a representation or an observation of them has no mean reward"
            )
        return OptimisticState(jnp.zeros(spec.capacity, np.float32), spec)

    def plan(
        self, state: OptimisticState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[OptimisticState, Plan]:
        n_states = state.spec.n_states
        estimate = Estimate.of(counts, t + 1, n_states)
        if self.pooling is not None:
            estimate = self.pooling(counts, estimate)
        bounds = self.confidence(estimate, jnp.float32(self.delta))
        if self.known_rewards:
            bounds = bounds._replace(rewards=jnp.float32(state.spec.mean_rewards))
        tolerance = jax.lax.rsqrt(jnp.float32(estimate.t))
        solution = evi(
            bounds.backup, state.bias, tolerance, n_states=n_states, max_sweeps=self.max_sweeps
        )
        plan = Plan(
            policy=greedy(solution.values, key),
            rules=tuple(rule(counts, estimate) for rule in self.stopping),
            sweeps=solution.sweeps,
            converged=solution.converged,
            notes={"optimistic_gain": solution.gain, "optimistic_span": solution.span},
        )
        return state._replace(bias=solution.bias), plan

    def describe(self) -> Description:
        settings = {
            "delta": float(self.delta),
            **self.about.settings,
            "known_rewards": self.known_rewards,
            "max_sweeps": int(self.max_sweeps),
        }
        return dataclasses.replace(self.about, settings=settings)


def pair_doubling(counts: Counts, estimate: Estimate) -> PairDoubling:
    """UCRL2's rule: stop when some pair's count has doubled."""
    return PairDoubling(counts.visits)


def optimistic(
    confidence: ConfidenceSet,
    delta: float = 0.05,
    *,
    pooling: Pooling | None = None,
    stopping: Sequence[Stopping] = (pair_doubling,),
    known_rewards: bool = False,
    max_sweeps: int = MAX_SWEEPS,
    about: Description | None = None,
) -> Optimistic:
    """The planner behind UCRL2 and its relatives.

    It runs extended value iteration to a span of 1/sqrt(t), from the last bias, and breaks ties at
    random. Each part may be a plain function, or a callable pytree whose numbers can be swept.

    Args:
      confidence: maps an `Estimate` and δ to `Bounds`.
      delta: δ, the probability that the confidence set is allowed to fail.
      pooling: shares samples among pairs. By default each pair keeps its own.
      stopping: makers of stop rules, any one of which ends an episode.
      known_rewards: whether it is told the mean rewards, and learns only the transitions.
      max_sweeps: the cap on one plan. Plans that reach it are counted in the run's status.
      about: its label and source. By default it is labelled by the name of `confidence`.
    """
    if not callable(confidence):
        raise TypeError(f"confidence is {confidence!r}; it must map (estimate, delta) to Bounds")
    name = getattr(confidence, "__name__", type(confidence).__name__)
    return Optimistic(
        confidence=_as_pytree(confidence),
        pooling=_as_pytree(pooling),
        stopping=tuple(map(_as_pytree, stopping)),
        delta=confidence_level(delta),
        max_sweeps=whole("max_sweeps", max_sweeps, 1, 10**9),
        known_rewards=flag("known_rewards", known_rewards),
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
