"""What a world declares of itself, beyond the `World` protocol.

Only a subclass of `Declared` is asked, so the fields of a user's class may have any names.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, numpy_for
from jaxrl_sel.accounting.accounts import Accounts, digits_of
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.counts.crowded import Crowding

Entries = dict[str, Array]
"""What a step adds to each total of its world's `Accounts`."""


class WorldTraits(NamedTuple):
    """What a `Declared` world promises, so that it runs faster.

    A user's world may set the first three. The others are for the built-in worlds.

    Attributes:
      binary_rewards: Whether every reward is 0 or 1.
      fixed_rewards: The rewards in [0, 1], if the observation and the action determine them.
      n_states: S if its states are the numbers below S and it has `observe(state)`, or else 0.
      units: How its rewards in [0, 1] map to the user's units.
      accounts: How its total reward and regret are kept, or None to add up its outcomes.
      step: Like `World.step`, but it also gives what the step adds to each of those totals.
      chain: Gives its transitions as one small table for the batched schedule, or None.
      crowding: Its few states with many next states, if it has such.
      trap: A state that can be reached, and from which less can be earned for ever; or -1.
      penalty: A pair s·A + a whose reward is so low that the others look equal to agents; or None.
      inner: The world itself, if this is a problem.
      outside: Whether it stands in for a simulator that JAX cannot call.
      finite: Whether it is a `FiniteWorld`, whose float64 tables the leaping schedule reads.
    """

    binary_rewards: bool = False
    fixed_rewards: Float[Array, "S A"] | None = None
    n_states: int = 0
    units: Units = Units()
    accounts: Accounts | None = None
    step: Callable[..., tuple[Any, Any, Entries]] | None = None
    chain: Callable[[], Chain | None] = lambda: None
    crowding: Crowding | None = None
    trap: Int[Array, ""] | int = -1
    penalty: Int[Array, ""] | None = None
    inner: Any = None
    outside: bool = False
    finite: bool = False


class Declared:
    """A base class for a world that makes promises, in order to run faster.

    Example:
      >>> class Coin(js.core.Declared):
      ...     traits = js.core.WorldTraits(binary_rewards=True)
      >>> Coin().traits.binary_rewards
      True
    """

    @property
    def traits(self) -> WorldTraits:
        """Its promises. By default there are none."""
        return WorldTraits()


def traits_of(world: Any) -> WorldTraits:
    """Those that `world` declares. Any other world may have `units`, if they are a `Units`."""
    if isinstance(world, Declared):
        return world.traits
    units = getattr(world, "units", None)
    return WorldTraits(units=units) if isinstance(units, Units) else WorldTraits()


def accounts_of(world: Any) -> Accounts:
    """The accounts that the world declares, or else those that add up its outcomes."""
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


def numbered_states(env: Any) -> int:
    """How many states the world has, if they are the numbers from 0, and otherwise 0."""
    return traits_of(env).n_states
