"""A problem: a world, some guesses at its state, and the gain to judge agents against."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.descriptions import describe_world
from jaxrl_sel.core.protocols import Outcome, Spec, check_world, own_world
from jaxrl_sel.core.trees import Array, Number, pytree, static
from jaxrl_sel.core.units import InUnits, Units, unit_gain, units_of
from jaxrl_sel.core.versions import runs_code_of
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact import solve
from jaxrl_sel.exact.gain import solve_table
from jaxrl_sel.representations.fitting import check_readable
from jaxrl_sel.representations.markov import induced_mdp
from jaxrl_sel.representations.model import Representation, check_models
from jaxrl_sel.representations.reachable import is_searchable

_SAME_GAIN = 1e-8


@pytree
class Problem(InUnits):
    """A world with candidate representations. `sweep` and `simulate` take it in the world's place.

    Attributes:
      env: the world.
      models: J candidates.
      unit_gain: g* for rewards in [0, 1], or None if it is unknown. `gain` is in the user's units.
      markov: J verdicts on whether each is Markov, with None where that cannot be tested.
      own_gaps: whether the world's Bellman gaps fit this gain. If not, `gap_regret` is `regret`.
    """

    env: Any
    models: tuple[Representation, ...]
    unit_gain: Number | None
    markov: tuple[bool | None, ...] = static()
    own_gaps: bool = static(default=True)

    @property
    def unjudged(self) -> Any:
        return self.env

    @property
    def units(self) -> Units:
        return units_of(self.env)

    @property
    def spec(self) -> Spec:
        return self.env.spec

    @property
    def bounded_rewards(self) -> bool:
        return getattr(self.env, "bounded_rewards", False)

    @property
    def gap_scale(self) -> Number:
        return self.env.gap_scale if self.own_gaps else 1.0

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        return self.env.init(key)

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Outcome]:
        state, outcome = self.env.step(state, action, key)
        if self.own_gaps or self.unit_gain is None:
            return state, outcome
        return state, outcome._replace(gap=jnp.float32(self.unit_gain) - outcome.mean_reward)

    def describe(self) -> dict[str, Any]:
        verdicts = zip(self.models, self.markov, strict=True)
        return {**describe_world(self.env), "markov": [m.name for m, yes in verdicts if yes]}

    def __repr__(self) -> str:
        words = {True: "Markov", False: "not Markov", None: "untested"}
        gain = "unknown" if self.gain is None else f"{float(self.gain):g}"
        verdicts = enumerate(zip(self.models, self.markov, strict=True))
        lines = [f"{j:3} {model!r}, {words[verdict]}" for j, (model, verdict) in verdicts]
        return "\n".join([f"{describe_world(self.env)['name']}, with g* {gain}", *lines])


@runs_code_of("env", "models")
def problem(env: Any, models: Sequence[Representation], gain: float | None = None) -> Problem:
    """A problem of your own world.

    In a finite world each model is tested exactly. It is Markov if the reward and its next state
    depend on the history only through its state and the action.

    Args:
      env: the world.
      models: the candidate representations.
      gain: g*. By default it is that of the best Markov model, or else the world's own if some
        model could not be tested. Without one, results hold rewards and no regret.
    """
    check_world(env)
    env, models = own_world(env), check_models(models)
    gain = units_of(env).checked("gain", gain)
    check_readable(models, env)
    verdicts: list[bool | None] = []
    tables = []
    for model in models:
        if is_searchable(env, model):
            tables.append(induced_mdp(env, model))
            verdicts.append(tables[-1] is not None)
        else:
            verdicts.append(env.is_markov(model) if hasattr(env, "is_markov") else None)
    if gain is None and (mdps := [table for table in tables if table is not None]):
        # No history tells more than a Markov state, so all such models have one gain.
        gain = solve_table(min(mdps, key=lambda table: len(table.start))).gain
    if gain is None and set(verdicts) != {False}:
        gain = unit_gain(env)
    seeing = unit_gain(env)
    if isinstance(env, FiniteWorld) and seeing is None:
        seeing = env.units.scaled(solve(env).gain)
    own_gaps = gain is not None and seeing is not None and abs(gain - seeing) < _SAME_GAIN
    gain = None if gain is None else np.float64(seeing if own_gaps else gain)
    return Problem(env, models, gain, tuple(verdicts), bool(own_gaps))
