"""Best Lower Bound: choosing a state representation (Maillard, Munos and Ryabko 2011)."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.agents.represented import check_base
from jaxrl_sel.agents.ucrl import ucrl2
from jaxrl_sel.core.checks import confidence_level, flag
from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.planner import Plan, Planner, View, spec_of_model
from jaxrl_sel.core.protocols import Description, Representation, Spec, describe
from jaxrl_sel.core.rules import RewardTest, StepBudget
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.tables import largest
from jaxrl_sel.core.trees import Array, Number, choose, pytree, static, store, take
from jaxrl_sel.representations.bank import check_models, fit

_N_STAGES = 30  # they last 2**31 - 2 steps, which is past the longest horizon
_REPAIRS = (
    "Every step updates every model's counts, and the base learner never restarts.",
    "The base learner has Laplace radii, at one δ throughout.",
    "B is 1/sqrt(n), for n steps of exploration a model.",
)


class Stage(NamedTuple):
    """The constants of stage i, which lasts 2**i steps.

    Attributes:
      end: the time at which it ends.
      trial: n = max(1, floor(2**(2i/3) / J)), the steps of exploration for each model.
      share: δ_i / δ, from equation (1).
      diameter: f(2**i - 1 + 2**(2i/3)), the guess at the diameter in equation (3).
    """

    end: Array
    trial: Array
    share: Array
    diameter: Array


def stages(n_models: int, f: Callable[[float], float]) -> Stage:
    """All stages, with stage i at index i - 1."""
    rows = []
    for i in range(1, _N_STAGES + 1):
        exploration = 2 ** (2 * i / 3)  # exact when 3 divides i, so the floor is safe
        share = 2 ** (1 - i) / (2**i - (1 / n_models + 1) * exploration + 4)
        trial = max(1, int(exploration) // n_models)
        rows.append((2 ** (i + 1) - 2, trial, share, f(2**i - 1 + exploration)))
    dtypes = (np.int32, np.int32, np.float32, np.float32)
    return Stage(*map(np.array, zip(*rows, strict=True), dtypes))


class BlbState(NamedTuple):
    """Where BLB stands. A run is an unbroken spell on one model, and may span many episodes.

    Attributes:
      stage: the index of the stage, from 0.
      run: runs begun in this stage before the present one. The first J explore.
      model: the model being played.
      began: when the run began.
      earned_before: the reward earned before it.
      counts_before: the model's counts before it, if runs start afresh.
      means: [J] each model's mean reward in this stage's exploration.
      candidates: [J] which models have not failed the test.
      bases: [J] the base learner's state under each model.
      spec: the models' sizes.
    """

    stage: Array
    run: Array
    model: Array
    began: Array
    earned_before: Sum
    counts_before: Counts | None
    means: Array
    candidates: Array
    bases: Any
    spec: Spec


@pytree
class Blb:
    """Made by `blb`."""

    models: tuple[Representation, ...]
    base: Any
    delta: Number
    stages: Stage
    as_published: bool = static()
    f_name: str = static()

    def view(self, world: Any) -> View:
        return fit(self.models, world)

    def init(self, spec: Spec) -> BlbState:
        n_models, zero = len(self.models), jnp.int32(0)
        nothing = Counts.empty((spec.capacity, spec.n_actions), spec.branching)
        return BlbState(
            stage=zero,
            run=zero,
            model=zero,
            began=zero,
            earned_before=Sum.zeros(),
            counts_before=nothing if self.as_published else None,
            means=jnp.zeros(n_models, np.float32),
            candidates=jnp.ones(n_models, bool),
            bases=jax.vmap(self.base.init)(spec),
            spec=spec,
        )

    def plan(
        self, state: BlbState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[BlbState, Plan]:
        earned = take(counts.rewards, 0).total()
        state = self._move_on(state, earned, t)
        stage, steps = take(self.stages, state.stage), t - state.began
        base, own = self.base, take(state.bases, state.model)
        seen, clock = take(counts, state.model), t
        if state.counts_before is not None:  # as published, each run is a new UCRL2
            before = choose(steps == 0, seen, state.counts_before)
            state = state._replace(counts_before=before)
            base = dataclasses.replace(base, delta=jnp.float32(self.delta) * stage.share)
            own = choose(steps == 0, base.init(spec_of_model(state.spec, state.model)), own)
            seen, clock = seen.since(before), steps
        own, plan = base.plan(own, seen, key, clock)

        left = stage.end - t
        budget = jnp.where(self._exploring(state), jnp.minimum(left, stage.trial - steps), left)
        plan = dataclasses.replace(
            plan,
            rules=(*plan.rules, StepBudget(budget), self._test(state, earned, t)),
            model=state.model,
            notes={**(plan.notes or {}), "model": state.model, "stage": state.stage + 1},
        )
        return state._replace(bases=store(state.bases, state.model, own)), plan

    def _exploring(self, state: BlbState) -> Array:
        return state.run < len(self.models)

    def _bound(self, state: BlbState, n_states: Number) -> Array:
        """B for models of `n_states`, from equation (3) or as repaired."""
        stage = take(self.stages, state.stage)
        n = stage.trial.astype(np.float32)
        if not self.as_published:
            return jax.lax.rsqrt(n)
        level = jnp.log(n / stage.share) - jnp.log(jnp.float32(self.delta))
        return 34 * stage.diameter * n_states * jnp.sqrt(state.spec.n_actions * level / n)

    def _test(self, state: BlbState, earned: Sum, t: Array) -> RewardTest:
        """Equation (4). It is silent during exploration."""
        mean, n_states = take((state.means, state.spec.n_states), state.model)
        threshold = jnp.where(self._exploring(state), 0, mean - 2 * self._bound(state, n_states))
        grace = take(self.stages.trial, state.stage)
        return RewardTest(threshold, grace, t - state.began, earned - state.earned_before)

    def _best(self, state: BlbState) -> Array:
        """Equation (2): the candidate with the best lower bound, the first if several."""
        # B is taken relative to the smallest candidate's, or its size would round the means away.
        sizes = state.spec.n_states.astype(np.float32)
        extra = sizes + largest(jnp.where(state.candidates, -sizes, -np.inf))
        lower = jnp.where(state.candidates, state.means - 2 * self._bound(state, extra), -np.inf)
        return jax.lax.argmax(lower, 0, np.int32)

    def _move_on(self, state: BlbState, earned: Sum, t: Array) -> BlbState:
        """Figure 1: if the run is over, score it and begin the next."""
        test, played = self._test(state, earned, t), jnp.arange(len(self.models)) == state.model
        explored = self._exploring(state) & (test.steps >= test.grace)
        failed = test.fires(jnp.int32(0), test.steps, test.earned.value())
        new_stage = t >= take(self.stages.end, state.stage)
        new_run = explored | failed | new_stage
        candidates = state.candidates & ~(played & failed)
        state = state._replace(
            stage=state.stage + new_stage,
            run=jnp.where(new_stage, 0, state.run + new_run),
            began=jnp.where(new_run, t, state.began),
            earned_before=choose(new_run, earned, state.earned_before),
            means=jnp.where(played & explored, test.earned.value() / test.grace, state.means),
            candidates=candidates | new_stage | ~candidates.any(),
        )
        return state._replace(model=jnp.where(self._exploring(state), state.run, self._best(state)))

    def describe(self) -> Description:
        base = describe(self.base)
        usual = base.label == ("UCRL2 (Jaksch)" if self.as_published else "UCRL2 (Laplace)")
        label = "BLB (as published)" if self.as_published else "BLB (repaired)"
        settings = {
            "models": [model.name for model in self.models],
            "base": base.label,
            **base.settings,
            "as_published": self.as_published,
        }
        if self.as_published:
            settings |= {"delta": float(self.delta), "f": self.f_name}
        return Description(
            label=label if usual else f"{label} over {base.label}",
            settings=settings,
            source="Maillard, Munos and Ryabko 2011, Figure 1",
            departures=(*(() if self.as_published else _REPAIRS), *base.departures),
            proof=self.as_published and usual,
        )


def log2_plus_one(t: float) -> float:
    return math.log2(t) + 1


def blb(
    models: Sequence[Representation],
    delta: float = 0.05,
    *,
    base: Planner | None = None,
    as_published: bool = False,
    f: Callable[[float], float] = log2_plus_one,
) -> Blb:
    """BLB: in stages of doubling length, try every model, then play the best lower bound.

    A model that falls below its bound is dropped until the next stage.

    Args:
      models: the candidate representations.
      delta: δ. By default it goes to UCRL2; a `base` that you pass keeps its own.
      base: the planner to run on each model, in place of UCRL2.
      as_published: run the printed algorithm, whose bounds are so wide that it exploits the model
        with the fewest states at any practical horizon. By default it is repaired: all models count
        every step, nothing restarts, the radii are Laplace's, and B = 1/sqrt(n).
      f: the printed algorithm's increasing guess at the diameter, as a function of time.
    """
    models, delta = check_models(models), confidence_level(delta)
    if not flag("as_published", as_published) and f is not log2_plus_one:
        raise ValueError("f enters only the printed bound; pass as_published=True with it")
    if not callable(f):
        raise ValueError(f"f is {f!r}; it must be a function of time")
    if base is None:
        base = ucrl2(delta, "jaksch" if as_published else "laplace")
    name = getattr(f, "__name__", repr(f))
    return Blb(models, check_base(base), delta, stages(len(models), f), bool(as_published), name)
