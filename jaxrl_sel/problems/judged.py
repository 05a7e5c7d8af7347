"""A problem: a world, some guesses at its state, and the gain to judge agents against."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.accounting.accounts import finest_difference
from jaxrl_sel.accounting.units import InUnits, Units
from jaxrl_sel.core.descriptions import describe_world
from jaxrl_sel.core.traits import (
    Declared,
    WorldTraits,
    accounts_of,
    step_with_entries,
    traits_of,
    unwrapped,
)
from jaxrl_sel.core.world import Outcome, Spec, check_world
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.gain import solve_table
from jaxrl_sel.representations.fitting import check_readable
from jaxrl_sel.representations.markov import induced_mdp
from jaxrl_sel.representations.model import Representation, check_models
from jaxrl_sel.representations.reachable import is_searchable
from jaxrl_sel.versioning.context import runs_code_of

_OF_RANGE, _OF_DIFFERENCE = 1e-8, 1e-4  # how close two gains must be, to be the same


@pytree
class Problem(Declared, InUnits):
    """A world with candidate representations. `sweep` and `simulate` take it in the world's place.

    Attributes:
      env: the world.
      models: J candidates.
      gain: g* in the user's units, or None if it is unknown.
      markov: J verdicts on whether each is Markov, with None where that cannot be tested.
      own_gaps: whether the world's Bellman gaps fit this gain. If not, `gap_regret` is `regret`.
      gain_digits: [D] the gain in the world's `Accounts`, if they do not.
    """

    env: Any
    models: tuple[Representation, ...]
    gain: Number | None
    markov: tuple[bool | None, ...] = static()
    own_gaps: bool = static(default=True)
    gain_digits: Array | None = None

    @property
    def traits(self) -> WorldTraits:
        accounts = accounts_of(self.env)
        return traits_of(self.env)._replace(
            accounts=accounts if self.own_gaps else accounts.without_gaps(self.gain_digits),
            step=partial(step_with_entries, self.env),
            inner=self.env,
        )

    @property
    def units(self) -> Units:
        return traits_of(self.env).units

    @property
    def spec(self) -> Spec:
        return self.env.spec

    @property
    def gap_scale(self) -> Number:
        return self.env.gap_scale if self.own_gaps else 1.0

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        return self.env.init(key)

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Outcome]:
        state, outcome = self.env.step(state, action, key)
        if self.own_gaps or self.gain is None:
            return state, outcome
        gap = jnp.float32(self.unit_gain) - outcome.mean_reward
        return state, outcome._replace(gap=gap)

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
    env, models = unwrapped(env), check_models(models)
    best: Number = traits_of(env).units.checked("gain", gain)
    check_readable(models, env)
    verdicts: list[bool | None] = []
    tables = []
    for model in models:
        if is_searchable(env, model):
            tables.append(induced_mdp(env, model))
            verdicts.append(tables[-1] is not None)
        else:
            tells = callable(getattr(env, "is_markov", None))
            verdicts.append(env.is_markov(model) if tells else None)
    if best is None and (mdps := [table for table in tables if table is not None]):
        # No history tells more than a Markov state, so all such models have one gain.
        best = np.float64(solve_table(min(mdps, key=lambda table: len(table.start))).gain)
    if best is None and set(verdicts) != {False}:
        best = env.gain
    seeing = env.state_gain if isinstance(env, FiniteWorld) else env.gain
    if best is not None and seeing is not None and _is_same_gain(env, best, seeing):
        return Problem(env, models, np.float64(seeing), tuple(verdicts))
    digits = None if best is None else accounts_of(env).digits_of_gain(best)
    return Problem(env, models, best, tuple(verdicts), False, digits)


def _is_same_gain(env: Any, first: float, second: float) -> bool:
    """Whether they differ only by rounding. The range alone cannot say, as penalties widen it."""
    rewards = env.rewards if isinstance(env, FiniteWorld) else np.ones(1)
    slack = min(_OF_RANGE * traits_of(env).units.width, _OF_DIFFERENCE * finest_difference(rewards))
    return abs(first - second) <= slack + 8 * np.spacing(abs(float(second)))
