"""A world from a user's pure functions."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import gist, kind_of, whole
from jaxrl_sel._util.pytrees import Array, narrow, pytree, static
from jaxrl_sel.accounting.accounts import Accounts, digits_needed, digits_of, scales_for
from jaxrl_sel.accounting.units import InUnits, Units
from jaxrl_sel.core.traits import Declared, Entries, WorldTraits
from jaxrl_sel.core.world import Outcome, Spec
from jaxrl_sel.envs.finite import MAX_STATES
from jaxrl_sel.ops.indexing import once
from jaxrl_sel.versioning.context import runs_code_of

# The rewards are not known in advance. So totals resolve differences down to this fraction of 1,
# of the range's width and of each of its ends.
_RESOLUTION = 2.0**-12
_MIN_RESOLUTION = 2.0**-60  # below this, the last digit's scale is too small for float32


@pytree
class FunctionWorld(Declared, InUnits):
    """A world that calls a user's `init_fn` and `step_fn`. See `from_function`."""

    units: Units
    gain: float | None
    accounts: Accounts
    spec: Spec
    init_fn: Callable[..., Any] = static()
    step_fn: Callable[..., Any] = static()
    name: str = static()
    gap_scale = 1.0

    @property
    def traits(self) -> WorldTraits:
        return WorldTraits(units=self.units, accounts=self.accounts, step=self.step_with_entries)

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        state, observation = self.init_fn(key)
        return narrow((state, jnp.asarray(observation)))

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Outcome]:
        return self.step_with_entries(state, action, key)[:2]

    def step_with_entries(
        self, state: Any, action: Array, key: jax.Array
    ) -> tuple[Any, Outcome, Entries]:
        """`step`, and the reward in the user's units."""
        state, observation, reward = self.step_fn(state, action, key)
        state, observation = narrow((state, jnp.asarray(observation)))
        if observation.shape == () and observation.dtype == np.int32:
            observation = once(observation)
        reward = once(jnp.asarray(reward, np.float32).reshape(()))
        units, gain = jax.tree.map(jnp.float32, (self.units, self.gain))
        scaled = units.scaled(reward)
        # Only rounding is clipped. A reward out of range stays so, for the engine to report.
        scaled = jnp.where(units.holds(reward), jnp.clip(scaled, 0, 1), scaled)
        gap = jnp.float32(0) if gain is None else units.scaled(gain) - scaled
        return state, Outcome(observation, scaled, scaled, gap), {"reward": reward}

    def __repr__(self) -> str:
        return f"<{self.name}: {self.spec.n_actions} actions>"

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "n_actions": self.spec.n_actions}


@runs_code_of("init", "step")
def from_function(
    init: Callable[[jax.Array], tuple[Any, Any]],
    step: Callable[[Any, Array, jax.Array], tuple[Any, Any, Any]],
    n_actions: int,
    name: str = "world",
    *,
    n_states: int | None = None,
    branching: int | None = None,
    reward_range: Sequence[float] = (0, 1),
    gain: float | None = None,
) -> FunctionWorld:
    """Makes a world from two pure JAX functions, for dynamics that are not given as a table.

    Args:
      init: maps a key to the first state, any pytree of arrays, and the first observation.
      step: maps the state, an action and a key to the next state, its observation, and a reward,
        which is read as a float32.
      n_actions: the number of actions, A.
      name: its name in titles and tables.
      n_states: S, if the observations are integers from 0 to S - 1. Without it, observations may be
        anything, and planners see them through `js.representations`.
      branching: a bound on the next states of a pair, which keeps counts sparse. By default S.
      reward_range: the lowest and the highest reward, which agents see as 0 and 1.
      gain: the optimal average reward g*, if known. Without it, results hold rewards and no regret.

    Returns:
      The world.

    Example:
      >>> def step(position, action, key):
      ...     position = (position + action) % 5
      ...     return position, position, position == 4
      >>> js.envs.from_function(lambda key: (0, 0), step, n_actions=2, name="ring", n_states=5)
      <ring: 2 actions>
    """
    size = 0 if n_states is None else whole("n_states", n_states, 1, MAX_STATES)
    units = Units.of(reward_range)
    if branching is not None and not size:
        raise ValueError("branching would go unused without n_states; pass both, or neither")
    branching = size if branching is None else whole("branching", branching, 1, MAX_STATES)
    spec = Spec(size, whole("n_actions", n_actions, 1, MAX_STATES), branching)
    checked_gain = units.checked("gain", gain)
    world = FunctionWorld(
        units, checked_gain, _accounts(units, checked_gain), spec, init, step, str(name)
    )
    key = jax.eval_shape(jax.random.key, 0)
    try:
        first = jax.eval_shape(world.init, key)
        state, outcome = jax.eval_shape(world.step, first[0], np.int32(0), key)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "init(key) must give (state, observation), and step(state, action, key) must give "
            f"(state, observation, reward), as pure JAX functions: {gist(error)}"
        ) from error
    before, after = (jax.tree.map(kind_of, pair) for pair in (first, (state, outcome.observation)))
    if before != after:
        raise ValueError(
            f"init gives a state and an observation of {before}, but step gives {after}"
        )
    if size and before[1] != "int32[]":
        raise ValueError(f"with n_states, an observation must be one integer, not {before[1]}")
    return world


def _accounts(units: Units, gain: float | None) -> Accounts:
    ends = [abs(end) for end in (units.low, units.top) if end]
    finest = max(_RESOLUTION * min(1, units.width, *ends), _MIN_RESOLUTION)
    scales = scales_for(max(ends), digits_needed(max(ends), finest))
    return Accounts({"reward": scales}, {}, None if gain is None else digits_of(gain, scales))
