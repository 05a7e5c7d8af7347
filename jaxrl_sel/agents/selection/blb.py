"""BLB, the Best Lower Bound selector (Maillard, Munos and Ryabko 2011).

This is the paper's Figure 1, with the method of `Blb` that does each step. A "run" of the paper is
one `Turn`. The constants of each stage are in `blb_stages.py`.

    For each stage i ≥ 1, of 2^i steps:                                       _next_stage
      1. Exploration. For each model j:
         a. Run UCRL2 with δ_i on model j, for n = 2^(2i/3) / J steps.        choose
         b. Compute its mean reward μ_j.                                      _record_mean
      2. Exploitation. Every model is a candidate. Until the stage ends:
         a. Select the candidate with the largest μ_j - 2 B(i, j, δ).         _best
         b. Run UCRL2 with δ_i on it. After n steps, test at each step        choose
            that the run's mean reward is at least that lower bound.          _test
         c. If the test fails, stop and remove the candidate. If none is      _eliminate
            left, every model is a candidate again.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.checks import confidence_level, flag
from jaxrl_sel._util.pytrees import Array, pytree, static, tree_index
from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.ucrl2 import ucrl2
from jaxrl_sel.agents.parts import as_text
from jaxrl_sel.agents.selection.base_learner import check_base
from jaxrl_sel.agents.selection.blb_stages import (
    Stage,
    log2_plus_one,
    stages,
    wide_diameters,
    wide_stages,
)
from jaxrl_sel.agents.selection.selector import Selector, base_settings, with_settings
from jaxrl_sel.agents.selection.turns import History, Turn
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.descriptions import Description, describe
from jaxrl_sel.core.planner import Planner
from jaxrl_sel.core.stop_rules import RewardTest, StepBudget
from jaxrl_sel.core.world import Spec, check_bounded
from jaxrl_sel.ops.indexing import at, put, reduce_max
from jaxrl_sel.ops.precision import as_real, is_wide, real_type
from jaxrl_sel.representations.model import Representation, check_models

_DELTA = 0.05
_NO_RESTARTS = "Every step updates every model's counts, and the base learner never restarts."
_LAPLACE = "The base learner has Laplace radii, at one δ throughout."
_NARROW = "B is 1/sqrt(n), for n steps of exploration a model."


class BlbState(NamedTuple):
    """Where BLB stands.

    Attributes:
      stage: i - 1.
      run: The index of the present run within its stage. The first J explore.
      means: μ, each model's mean reward in this stage's exploration.
      candidates: Which models have not failed the test.
      n_states: Each model's number of states, for B.
      n_actions: A, for B.

    The rest is only recorded:
      leader: The model that was last exploited.
      eliminations: Tests failed so far.
      lower_bounds: μ - 2B in each stage, or NaN until its exploration is over.
      exploited: When each model was first exploited in each stage, or -1.
      eliminated: When it first failed the test, or -1.
    """

    stage: Int[Array, ""]
    run: Int[Array, ""]
    means: Float[Array, " J"]
    candidates: Bool[Array, " J"]
    n_states: Int[Array, " J"]
    n_actions: Int[Array, ""]
    leader: Int[Array, ""]
    eliminations: Int[Array, ""]
    lower_bounds: Float[Array, "I J"]
    exploited: Int[Array, "I J"]
    eliminated: Int[Array, "I J"]

    @property
    def exploring(self) -> Bool[Array, ""]:
        return self.run < len(self.means)


@pytree
class Blb(Selector):
    """Made by `blb`."""

    delta: float
    stages: Stage
    wide_diameters: tuple[float, ...] = static()
    as_published: bool = static()
    f_name: str = static()
    default_f: bool = static()
    traits = AgentTraits()

    def init(self, spec: Spec) -> BlbState:
        check_bounded("BLB", spec.noise_scale)
        n_models, zero = len(self.models), jnp.int32(0)
        never = jnp.full((len(self._stages.end), n_models), -1)
        return BlbState(
            stage=zero,
            run=zero,
            means=jnp.zeros(n_models),
            candidates=jnp.ones(n_models, bool),
            n_states=jnp.ones(n_models, int),
            n_actions=jnp.int32(spec.n_actions),
            leader=zero,
            eliminations=zero,
            lower_bounds=jnp.full(never.shape, np.nan),
            exploited=never,
            eliminated=never,
        )

    def choose(
        self, state: BlbState, history: History, key: jax.Array, t: Array
    ) -> tuple[BlbState, Turn]:
        """Ends the last run, and starts the next: steps 1a and 2b."""
        state = self._record_mean(state, history)
        state = self._eliminate(state, history, t)
        state = self._next_stage(state._replace(run=state.run + (t > 0)), t)

        stage = self._stage(state)
        model = jnp.where(state.exploring, state.run, self._best(state))
        steps = jnp.where(state.exploring, jnp.minimum(stage.end - t, stage.trial), stage.end - t)
        rules = StepBudget(steps), self._test(state, model)
        restart = _at_stage_delta(self.base, stage) if self.as_published else None

        exploited = self._only(model) & ~state.exploring
        state = state._replace(
            leader=jnp.where(state.exploring, state.leader, model),
            exploited=_first_time(state.exploited, state.stage, exploited, t),
        )
        notes = {
            "stage": state.stage + 1,
            "exploring": state.exploring,
            "eliminations": state.eliminations,
        }
        return state, Turn(model, rules, state.leader, notes, restart)

    def _next_stage(self, state: BlbState, t: Array) -> BlbState:
        """If the stage is over, the next begins to explore, with every model a candidate."""
        over = t >= self._stage(state).end
        return state._replace(
            stage=state.stage + over,
            run=jnp.where(over, 0, state.run),
            candidates=state.candidates | over,
        )

    def _record_mean(self, state: BlbState, history: History) -> BlbState:
        """Step 1b, if the last run explored."""
        trial = self._stage(state).trial
        explored = self._only(history.last_model) & state.exploring & (history.last_steps >= trial)
        return state._replace(means=jnp.where(explored, history.last_reward / trial, state.means))

    def _best(self, state: BlbState) -> Int[Array, ""]:
        """Step 2a, equation (2): the candidate with the best lower bound, the first if several."""
        # B is linear in the number of states, and may be so large that it rounds the means away.
        # So the smallest candidate's B is subtracted from all.
        sizes = state.n_states.astype(real_type())
        extra = sizes + reduce_max(jnp.where(state.candidates, -sizes, -np.inf))
        bounds = jnp.where(state.candidates, self._lower_bounds(state, extra), -np.inf)
        return jax.lax.argmax(bounds, 0, np.int32)

    def _lower_bounds(self, state: BlbState, n_states: Array) -> Float[Array, " J"]:
        """μ - 2B, with the B of equation (3), or as repaired with B = 1/sqrt(n)."""
        stage = self._stage(state)
        if self.as_published:
            return state.means - 2 * stage.bound(n_states, state.n_actions, self.delta)
        return state.means - 2 * jax.lax.rsqrt(stage.trial.astype(real_type()))

    def _test(self, state: BlbState, model: Array | int) -> RewardTest:
        """Step 2b, equation (4). During exploration its threshold is 0, so it never fails."""
        bound = at(self._lower_bounds(state, state.n_states), model)
        return RewardTest(jnp.where(state.exploring, 0, bound), grace=self._stage(state).trial)

    def _eliminate(self, state: BlbState, history: History, t: Array) -> BlbState:
        """Step 2c, if the last run failed the test."""
        test = self._test(state, history.last_model)
        failed = test.fires(jnp.int32(0), history.last_steps, history.last_reward)
        removed = self._only(history.last_model) & failed
        candidates = state.candidates & ~removed
        return state._replace(
            candidates=candidates | ~candidates.any(),
            eliminations=state.eliminations + failed,
            eliminated=_first_time(state.eliminated, state.stage, removed, t),
        )

    def revise(self, state: BlbState, turn: Turn, history: History) -> tuple[BlbState, Turn]:
        """Keeps B up to date. Outside finite worlds, a model's states are those seen so far."""
        bounds = jnp.where(state.exploring, np.nan, self._lower_bounds(state, state.n_states))
        state = state._replace(
            n_states=history.n_states, lower_bounds=put(state.lower_bounds, bounds, state.stage)
        )
        rules = turn.rules[0], self._test(state, turn.model)
        return state, dataclasses.replace(turn, rules=rules)

    @property
    def _stages(self) -> Stage:
        return wide_stages(len(self.models), self.wide_diameters) if is_wide() else self.stages

    def _stage(self, state: BlbState) -> Stage:
        return tree_index(self._stages, state.stage)

    def _only(self, model: Array) -> Bool[Array, " J"]:
        return jnp.arange(len(self.models)) == model

    def findings(self, state: BlbState) -> dict[str, Array]:
        return {name: getattr(state, name) for name in ("lower_bounds", "exploited", "eliminated")}

    def describe(self) -> Description:
        base = describe(self.base)
        default = describe(_default_base(float(self.delta), self.as_published))
        usual = base.label == default.label
        repairs = (_NO_RESTARTS, *[_LAPLACE] * usual, _NARROW)
        label = "BLB (as published)" if self.as_published else "BLB (repaired)"
        settings = base_settings(self) | {"as_published": self.as_published}
        if self.as_published:
            settings = with_settings(settings, {"delta": float(self.delta), "f": self.f_name})
        return Description(
            label=label if usual else f"{label} over {base.label}",
            settings=settings,
            source="Maillard, Munos and Ryabko 2011, Figure 1",
            departures=(*(() if self.as_published else repairs), *base.departures),
            proof=self.as_published and self.default_f and base == default,
        )


def _default_base(delta: float, as_published: bool) -> Optimistic:
    return ucrl2(delta, "jaksch" if as_published else "laplace")


def _at_stage_delta(base: Planner, stage: Stage) -> Planner:
    """`base` with δ_i of equation (1) in place of its δ, if it is a planner that has a δ."""
    if not isinstance(base, Optimistic):
        return base
    return dataclasses.replace(base, delta=as_real(base.delta) * stage.delta_ratio)


def _first_time(
    times: Int[Array, "I J"], stage: Array, models: Bool[Array, " J"], t: Array
) -> Int[Array, "I J"]:
    """`times`, with `t` in this `stage` for those of `models` that have no time yet."""
    row = at(times, stage)
    return put(times, jnp.where(models & (row < 0), t, row), stage)


def blb(
    models: Sequence[Representation],
    delta: float | None = None,
    *,
    base: Planner | None = None,
    as_published: bool = False,
    f: Callable[[float], float] = log2_plus_one,
) -> Blb:
    """Makes BLB, the Best Lower Bound selector (Maillard, Munos and Ryabko 2011, Figure 1).

    Stage i lasts 2^i steps. It first runs UCRL2 on each of the J models for n = 2^(2i/3) / J steps,
    which gives a mean reward μ_j. It then plays the model with the largest lower bound μ_j - 2B. A
    model whose mean reward falls below its bound is dropped until the next stage.

    The printed B (see `blb_bound`) is so wide that, at any practical horizon, BLB exploits the
    model with the fewest states. So by default it is repaired: every step is counted under every
    model, nothing restarts, UCRL2 has Laplace radii, and B = 1/sqrt(n). That has no regret bound.

    Args:
      models: The candidate representations.
      delta: δ, by default 0.05, for UCRL2 and for the printed bound. With a `base` and without
        `as_published` nothing would use it, so it is refused.
      base: The planner to run on each model, in place of UCRL2. It keeps the δ that it was made
        with. As published, an optimistic planner runs stage i at δ_i, from equation (1) for that δ.
      as_published: Whether to run the printed algorithm, without the repairs.
      f: The printed algorithm's increasing guess at the diameter, as a function of time. Only
        with the default `f` and base does the description claim the published bound.

    Returns:
      A `js.selection.Selector`. It also records `stage`, `exploring` and `eliminations`, and
      `js.pictures.stages` draws its lower bounds.

    Example:
      >>> models = [js.representations.window(k, 2) for k in (1, 2, 3)]
      >>> js.agents.blb(models).describe().label
      'BLB (repaired)'
      >>> js.agents.blb(models, as_published=True).describe().proof
      True
    """
    models, as_published = check_models(models), flag("as_published", as_published)
    if delta is not None and base is not None and not as_published:
        raise ValueError("delta would go unused, since a base keeps its own; give it to the base")
    delta = confidence_level(_DELTA if delta is None else delta)
    if not as_published and f is not log2_plus_one:
        raise ValueError("f enters only the printed bound; pass as_published=True with it")
    base = _default_base(delta, as_published) if base is None else check_base(base)
    constants = stages(len(models), f), wide_diameters(f)
    return Blb(models, base, delta, *constants, as_published, as_text(f), f is log2_plus_one)
