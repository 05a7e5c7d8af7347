"""Best Lower Bound: choosing a state representation (Maillard, Munos and Ryabko 2011)."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import confidence_level, flag
from jaxrl_sel._util.pytrees import (
    Array,
    Number,
    pytree,
    static,
    tree_index,
    tree_update,
    tree_where,
)
from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.ucrl2 import ucrl2
from jaxrl_sel.agents.parts import as_text
from jaxrl_sel.agents.selection.blb_stages import N_STAGES, Stage, log2_plus_one, stages
from jaxrl_sel.agents.selection.selector import OverModels, check_base, plan_on, with_selector_rules
from jaxrl_sel.core.descriptions import Description, describe
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.protocols import Spec
from jaxrl_sel.core.stop_rules import RewardTest, StepBudget
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import at, put, reduce_max, repeat
from jaxrl_sel.representations.model import Representation, check_models

_DELTA = 0.05
_NO_RESTARTS = "Every step updates every model's counts, and the base learner never restarts."
_LAPLACE = "The base learner has Laplace radii, at one δ throughout."
_NARROW = "B is 1/sqrt(n), for n steps of exploration a model."


class Trace(NamedTuple):
    """What became of each model in each of the I stages.

    Attributes:
      lower_bounds: [I, J] mean - 2B, once the stage's exploration is over, and NaN until then.
      exploited: [I, J] when it was first chosen to exploit, or -1.
      eliminated: [I, J] when it first failed the test, or -1.
    """

    lower_bounds: Array
    exploited: Array
    eliminated: Array


class BlbState(NamedTuple):
    """Where BLB stands. A run is an unbroken spell on one model, and may span many episodes.

    Attributes:
      stage: the index of the stage, from 0.
      run: runs begun in this stage before the present one. The first J explore.
      model: the model being played.
      leader: the model that was last exploited.
      began: when the run began.
      earned_before: the reward earned before it.
      counts_before: the model's counts before it, if runs start afresh.
      means: [J] each model's mean reward in this stage's exploration.
      candidates: [J] which models have not failed the test.
      eliminations: tests failed so far.
      trace: of all stages.
      bases: [J] the base learner's state under each model.
      n_states: [J] the models' sizes.
      spec: what it was told.
    """

    stage: Array
    run: Array
    model: Array
    leader: Array
    began: Array
    earned_before: Sum
    counts_before: Counts | None
    means: Array
    candidates: Array
    eliminations: Array
    trace: Trace
    bases: Any
    n_states: Array
    spec: Spec


@pytree
class Blb(OverModels):
    """Made by `blb`."""

    delta: Number
    stages: Stage
    as_published: bool = static()
    f_name: str = static()
    default_f: bool = static()

    def init(self, spec: Spec) -> BlbState:
        n_models, zero = len(self.models), jnp.int32(0)
        nothing = Counts.empty((spec.capacity, spec.n_actions), spec.branching)
        never = jnp.full((N_STAGES, n_models), -1, np.int32)
        return BlbState(
            stage=zero,
            run=zero,
            model=zero,
            leader=zero,
            began=zero,
            earned_before=Sum.zeros(),
            counts_before=nothing.tallies if self.as_published else None,
            means=jnp.zeros(n_models, np.float32),
            candidates=jnp.ones(n_models, bool),
            eliminations=zero,
            trace=Trace(jnp.full(never.shape, np.nan, np.float32), never, never),
            bases=self.bases(spec),
            n_states=jnp.ones(n_models, np.int32),
            spec=spec,
        )

    def plan(
        self, state: BlbState, model_counts: ModelCounts, key: jax.Array, t: Array
    ) -> tuple[BlbState, Plan]:
        earned = model_counts.total_reward
        state = self._move_on(state, earned, t)._replace(n_states=model_counts.n_states)
        stage, steps = tree_index(self.stages, state.stage), t - state.began
        base, own = self.base, tree_index(state.bases, state.model)
        before, clock = state.counts_before, t
        if before is not None:  # as published, each run is a new UCRL2
            before = repeat(steps == 0, lambda *_: model_counts.counts(state.model).tallies, before)
            state, clock = state._replace(counts_before=before), steps
            if isinstance(base, Optimistic):
                base = dataclasses.replace(base, delta=jnp.float32(base.delta) * stage.share)
            own = tree_where(steps == 0, base.init(state.spec), own)
        own, plan = plan_on(base, own, model_counts, state.model, key, clock, before)

        left = stage.end - t
        budget = jnp.where(self._exploring(state), jnp.minimum(left, stage.trial - steps), left)
        notes = {
            "leader": state.leader,
            "stage": state.stage + 1,
            "exploring": self._exploring(state),
            "eliminations": state.eliminations,
        }
        plan = with_selector_rules(
            plan, state.model, (StepBudget(budget), self._test(state, earned, t)), notes
        )
        return state._replace(bases=tree_update(state.bases, state.model, own)), plan

    def findings(self, state: BlbState) -> dict[str, Array]:
        return state.trace._asdict()

    def _exploring(self, state: BlbState) -> Array:
        return state.run < len(self.models)

    def _bound(self, state: BlbState, n_states: Number) -> Array:
        """B for models of `n_states`, from equation (3) or as repaired."""
        stage = tree_index(self.stages, state.stage)
        if self.as_published:
            return stage.bound(n_states, state.spec.n_actions, self.delta)
        return jax.lax.rsqrt(stage.trial.astype(np.float32))

    def _lower_bounds(self, state: BlbState) -> Array:
        return state.means - 2 * self._bound(state, state.n_states)

    def _test(self, state: BlbState, earned: Sum, t: Array) -> RewardTest:
        """Equation (4). It is silent during exploration."""
        threshold = jnp.where(self._exploring(state), 0, at(self._lower_bounds(state), state.model))
        grace = tree_index(self.stages.trial, state.stage)
        return RewardTest(threshold, grace, t - state.began, earned - state.earned_before)

    def _best(self, state: BlbState) -> Array:
        """Equation (2): the candidate with the best lower bound, the first if several."""
        # B is taken relative to the smallest candidate's, or its size would round the means away.
        sizes = state.n_states.astype(np.float32)
        extra = sizes + reduce_max(jnp.where(state.candidates, -sizes, -np.inf))
        lower = jnp.where(state.candidates, state.means - 2 * self._bound(state, extra), -np.inf)
        return jax.lax.argmax(lower, 0, np.int32)

    def _move_on(self, state: BlbState, earned: Sum, t: Array) -> BlbState:
        """Figure 1: if the run is over, score it and begin the next."""
        models, test = jnp.arange(len(self.models)), self._test(state, earned, t)
        played = models == state.model
        explored = self._exploring(state) & (test.steps >= test.grace)
        failed = test.fires(jnp.int32(0), test.steps, test.earned.value())
        new_stage = t >= tree_index(self.stages.end, state.stage)
        new_run = explored | failed | new_stage
        candidates = state.candidates & ~(played & failed)
        eliminated = _first_time(state.trace.eliminated, state.stage, played & failed, t)
        state = state._replace(
            stage=state.stage + new_stage,
            run=jnp.where(new_stage, 0, state.run + new_run),
            began=jnp.where(new_run, t, state.began),
            earned_before=tree_where(new_run, earned, state.earned_before),
            means=jnp.where(played & explored, test.earned.value() / test.grace, state.means),
            candidates=candidates | new_stage | ~candidates.any(),
            eliminations=state.eliminations + failed,
        )
        exploring, best = self._exploring(state), jnp.where(new_run, self._best(state), state.model)
        bounds = jnp.where(exploring, np.nan, self._lower_bounds(state))
        trace = Trace(
            put(state.trace.lower_bounds, bounds, state.stage),
            _first_time(state.trace.exploited, state.stage, (models == best) & ~exploring, t),
            eliminated,
        )
        model, leader = (jnp.where(exploring, other, best) for other in (state.run, state.leader))
        return state._replace(model=model, leader=leader, trace=trace)

    def describe(self) -> Description:
        base = describe(self.base)
        default = describe(_default_base(float(self.delta), self.as_published))
        usual = base.label == default.label
        repairs = (_NO_RESTARTS, *[_LAPLACE] * usual, _NARROW)
        label = "BLB (as published)" if self.as_published else "BLB (repaired)"
        settings = {**self.settings(), "as_published": self.as_published}
        if self.as_published:
            if settings.get("delta", self.delta) != self.delta:
                settings["base_delta"] = settings["delta"]
            settings |= {"delta": float(self.delta), "f": self.f_name}
        return Description(
            label=label if usual else f"{label} over {base.label}",
            settings=settings,
            source="Maillard, Munos and Ryabko 2011, Figure 1",
            departures=(*(() if self.as_published else repairs), *base.departures),
            proof=self.as_published and self.default_f and base == default,
        )


def _default_base(delta: float, as_published: bool) -> Optimistic:
    return ucrl2(delta, "jaksch" if as_published else "laplace")


def _first_time(times: Array, stage: Array, now: Array, t: Array) -> Array:
    """`times` [I, J], with `t` in this `stage` for the models `now` [J] that have no time yet."""
    row = at(times, stage)
    return put(times, jnp.where(now & (row < 0), t, row), stage)


def blb(
    models: Sequence[Representation],
    delta: float | None = None,
    *,
    base: Planner | None = None,
    as_published: bool = False,
    f: Callable[[float], float] = log2_plus_one,
) -> Blb:
    """BLB: in stages of doubling length, try every model, then play the best lower bound.

    A model that falls below its bound is dropped until the next stage.

    Args:
      models: the candidate representations.
      delta: δ, by default 0.05, for UCRL2 and for the printed bound. With a `base` and without
        `as_published` nothing would use it, so it is refused.
      base: the planner to run on each model, in place of UCRL2. It keeps its own δ. As published,
        an optimistic base runs each stage at that stage's share of its δ.
      as_published: run the printed algorithm, whose bounds are so wide that it exploits the model
        with the fewest states at any practical horizon. By default it is repaired: all models count
        every step, nothing restarts, the radii are Laplace's, and B = 1/sqrt(n).
      f: the printed algorithm's increasing guess at the diameter, as a function of time. Only
        with the default `f` and base does the description claim the published bound.
    """
    models, as_published = check_models(models), flag("as_published", as_published)
    if delta is not None and base is not None and not as_published:
        raise ValueError("delta would go unused, since a base keeps its own; give it to the base")
    delta = confidence_level(_DELTA if delta is None else delta)
    if not as_published and f is not log2_plus_one:
        raise ValueError("f enters only the printed bound; pass as_published=True with it")
    base = _default_base(delta, as_published) if base is None else check_base(base)
    constants = stages(len(models), f)
    return Blb(models, base, delta, constants, as_published, as_text(f), f is log2_plus_one)
