"""A problem: a world, candidate representations, and the gain that regret is measured against."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.accounting.accounts import finest_difference
from jaxrl_sel.accounting.units import InUnits, Units
from jaxrl_sel.core.agent_traits import has_method
from jaxrl_sel.core.descriptions import describe_world
from jaxrl_sel.core.traits import (
    Declared,
    WorldTraits,
    accounts_of,
    step_with_entries,
    traits_of,
    unwrapped,
)
from jaxrl_sel.core.world import Outcome, Spec, World, check_world
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.gain import solve_table
from jaxrl_sel.representations.fitting import check_readable
from jaxrl_sel.representations.markov import induced_mdp
from jaxrl_sel.representations.model import Representation, check_models
from jaxrl_sel.representations.reachable import is_searchable
from jaxrl_sel.versioning.context import runs_code_of

# Two gains count as equal within these fractions of the rewards' range and least difference.
_OF_RANGE, _OF_DIFFERENCE = 1e-8, 1e-4


@pytree
class Problem(Declared, InUnits):
    """A world with J candidate representations, and the gain that regret is measured against.

    It is a world too, so `sweep`, `simulate` and `rank` take it. `js.problem` and the factories of
    `js.problems` make these.

    Attributes:
      env: the world.
      models: the candidates.
      gain: g* in the user's units, or None if it is unknown.
      markov: for each candidate, whether it is Markov, or None if that cannot be tested.
      has_gaps: whether `gain` is the world's gain, so that the world's Bellman gaps add up to the
        regret. If not, `gap_regret` equals `regret`.
      gain_digits: without `has_gaps`, the gain in the fixed-point form of the world's totals.
    """

    env: Any
    models: tuple[Representation, ...]
    gain: float | None
    markov: tuple[bool | None, ...] = static()
    has_gaps: bool = static(default=True)
    gain_digits: Int[Array, " D"] | None = None

    @property
    def traits(self) -> WorldTraits:
        """The world's traits, with regret measured against this `gain`."""
        accounts = accounts_of(self.env)
        return traits_of(self.env)._replace(
            accounts=accounts if self.has_gaps else accounts.without_gaps(self.gain_digits),
            step=partial(step_with_entries, self.env),
            inner=self.env,
        )

    @property
    def units(self) -> Units:
        """The map between rewards in [0, 1] and the user's units."""
        return traits_of(self.env).units

    @property
    def spec(self) -> Spec:
        """What an agent knows of the world before its first step."""
        return self.env.spec

    @property
    def gap_scale(self) -> Number:
        """A power of two that bounds the size of the gaps."""
        return self.env.gap_scale if self.has_gaps else 1.0

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        """Starts the world.

        Args:
          key: a random key.

        Returns:
          The first state and observation.
        """
        return self.env.init(key)

    def step(self, state: Any, action: Int[Array, ""], key: jax.Array) -> tuple[Any, Outcome]:
        """Takes a step in the world.

        Args:
          state: the world's state.
          action: the action played.
          key: a random key.

        Returns:
          The next state and the `Outcome`. If the gain is known but the gaps are not, the outcome's
          gap is g* minus the mean reward.
        """
        state, outcome = self.env.step(state, action, key)
        if self.has_gaps or self.gain is None:
            return state, outcome
        gap = jnp.float32(self.unit_gain) - outcome.mean_reward
        return state, outcome._replace(gap=gap)

    def describe(self) -> dict[str, Any]:
        """Lists the facts that are stored with results.

        Returns:
          The world's description, with the names of the Markov candidates under "markov".
        """
        verdicts = zip(self.models, self.markov, strict=True)
        return {**describe_world(self.env), "markov": [m.name for m, yes in verdicts if yes]}

    def __repr__(self) -> str:
        labels = {True: "Markov", False: "not Markov", None: "untested"}
        gain = "unknown" if self.gain is None else f"{float(self.gain):g}"
        verdicts = enumerate(zip(self.models, self.markov, strict=True))
        lines = [f"{j:3} {model!r}, {labels[verdict]}" for j, (model, verdict) in verdicts]
        return "\n".join([f"{describe_world(self.env)['name']}, with g* {gain}", *lines])


@runs_code_of("env", "models")
def problem(env: World, models: Sequence[Representation], gain: float | None = None) -> Problem:
    """Joins a world and candidate representations into a problem, and tests which are Markov.

    A model is Markov if the reward and its next state depend on the history only through its state
    and the action. In a finite world that is tested exactly. In any other the verdict is None,
    unless the world has a method `is_markov(model)`.

    Args:
      env: the world.
      models: the candidate representations.
      gain: the optimal average reward g*. By default it is that of the Markov models, which all
        have the same. If there is none but some model is untested, it is the world's gain.
        Otherwise it is unknown, and results hold rewards and no regret.

    Returns:
      The problem, which `sweep`, `simulate` and `rank` take in place of a world.

    Example:
      >>> r = js.representations
      >>> js.problem(js.envs.river_swim(6), [r.constant(), r.identity(6)])
      RiverSwim-6, with g* 0.916667
        0 <constant: 1 state>, not Markov
        1 <observation: 6 states>, Markov
    """
    check_world(env)
    world, models = unwrapped(env), check_models(models)
    best: float | None = traits_of(world).units.checked("gain", gain)
    check_readable(models, world)
    verdicts: list[bool | None] = []
    tables = []
    for model in models:
        if is_searchable(world, model):
            tables.append(induced_mdp(world, model))
            verdicts.append(tables[-1] is not None)
        else:
            verdicts.append(world.is_markov(model) if has_method(world, "is_markov") else None)
    if best is None and (mdps := [table for table in tables if table is not None]):
        # A Markov state predicts as well as the whole history, so all such models have one gain.
        best = np.float64(solve_table(min(mdps, key=lambda table: len(table.start))).gain)
    if best is None and set(verdicts) != {False}:
        best = world.gain
    state_gain = world.state_gain if isinstance(world, FiniteWorld) else world.gain
    if best is not None and state_gain is not None and _is_same_gain(world, best, state_gain):
        return Problem(world, models, np.float64(state_gain), tuple(verdicts))
    digits = None if best is None else accounts_of(world).digits_of_gain(best)
    return Problem(world, models, best, tuple(verdicts), False, digits)


def _is_same_gain(env: World, first: float, second: float) -> bool:
    """Whether they differ only by rounding. The range alone cannot say, as penalties widen it."""
    rewards = env.rewards if isinstance(env, FiniteWorld) else np.ones(1)
    slack = min(_OF_RANGE * traits_of(env).units.width, _OF_DIFFERENCE * finest_difference(rewards))
    return abs(first - second) <= slack + 8 * np.spacing(abs(float(second)))
