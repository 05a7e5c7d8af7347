"""What a world declares of itself, beyond the `World` protocol.

Only a subclass of `Declared` is asked, so the fields of a user's own class may have any names.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, numpy_for
from jaxrl_sel.accounting.accounts import Accounts, digits_of
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.core.chains import Chain
from jaxrl_sel.counts.crowded import Crowding

Entries = dict[str, Array]
"""What a step adds to each total of its world's `Accounts`."""


class WorldTraits(NamedTuple):
    """The first three are promises that make runs faster. The others are for built-in worlds.

    Attributes:
      binary_rewards: whether every reward is 0 or 1.
      fixed_rewards: [S, A] the rewards in [0, 1], if the observation and the action fix them.
      n_states: S if its states are the numbers below S and it has `observe(state)`, or else 0.
      units: what its rewards in [0, 1] stand for.
      accounts: how its totals are kept, or None to add up its outcomes.
      step: `World.step`, which also gives the `Entries` for its `accounts`.
      chain: gives its moves as a `Chain`, or None if they are no small table.
      crowding: its few states with many next states, if it has such.
      trap: a state that can be reached, and from which less can be earned for ever; or -1.
      inner: the world itself, if this is a problem.
      outside: whether it stands in for a simulator that JAX cannot call.
    """

    binary_rewards: bool = False
    fixed_rewards: Array | None = None
    n_states: int = 0
    units: Units = Units()
    accounts: Accounts | None = None
    step: Callable[..., tuple[Any, Any, Entries]] | None = None
    chain: Callable[[], Chain | None] = lambda: None
    crowding: Crowding | None = None
    trap: Number = -1
    inner: Any = None
    outside: bool = False


class Declared:
    """A base for a world that declares its `traits`."""

    @property
    def traits(self) -> WorldTraits:
        return WorldTraits()


def traits_of(world: Any) -> WorldTraits:
    """Those that `world` declares. Any other world may have `units`, if they are a `Units`."""
    if isinstance(world, Declared):
        return world.traits
    units = getattr(world, "units", None)
    return WorldTraits(units=units) if isinstance(units, Units) else WorldTraits()


def accounts_of(world: Any) -> Accounts:
    """The world's own accounts, or else those that add up its outcomes."""
    traits = traits_of(world)
    if traits.accounts is not None:
        return traits.accounts
    one, gain = np.ones(1), traits.units.scaled(world.gain)
    if isinstance(getattr(world, "units", None), Units):  # scaling in float32 would lose digits
        gain = getattr(world, "unit_gain", gain)
    if gain is not None:  # in float32, as its rewards are
        gain = digits_of(numpy_for(gain).float32(gain), one)
    gap_scale = numpy_for(world.gap_scale).reshape(world.gap_scale, 1)
    return Accounts({"reward": one, "mean": one, "gap": gap_scale}, {}, gain, traits.units)


def step_with_entries(world: Any, state: Any, action: Array, key: jax.Array) -> tuple[Any, ...]:
    """`world.step`: the next state and the `Outcome`, and then the step's `Entries`."""
    if (step := traits_of(world).step) is not None:
        return step(state, action, key)
    state, outcome = world.step(state, action, key)
    terms = zip(("reward", "mean", "gap"), outcome[1:], strict=True)
    return state, outcome, {name: jax.numpy.float32(term) for name, term in terms}


def unwrapped(env: Any) -> Any:
    """The world of a problem, or `env` if it is a world already."""
    inner = traits_of(env).inner
    return env if inner is None else inner
