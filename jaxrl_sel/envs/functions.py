"""A world from a user's pure functions."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import gist, kind_of, one_of, whole
from jaxrl_sel._util.pytrees import Array, narrow, pytree, static
from jaxrl_sel.accounting.accounts import (
    MAX_DEVIATIONS,
    MIN_RESOLUTION,
    Accounts,
    digits_needed,
    digits_of,
    scales_for,
)
from jaxrl_sel.accounting.units import InUnits, Units
from jaxrl_sel.core.traits import Declared, Entries, WorldTraits
from jaxrl_sel.core.world import Outcome, Spec, noise_if_hidden
from jaxrl_sel.envs.action_sets import action_sets, unless_all
from jaxrl_sel.envs.finite import MAX_STATES, check_world_size
from jaxrl_sel.envs.gaussian import noise_scales, unit_scales
from jaxrl_sel.ops.indexing import once
from jaxrl_sel.versioning.context import runs_code_of

# The rewards are not known in advance. So totals resolve differences down to this fraction of 1,
# of the range's width and of each of its ends.
_RESOLUTION = 2.0**-12


@pytree
class FunctionWorld(Declared, InUnits):
    """A world that calls a user's `init_fn`, `step_fn` and `mean_fn`. See `from_function`."""

    units: Units
    gain: float | None
    accounts: Accounts
    spec: Spec
    init_fn: Callable[..., Any] = static()
    step_fn: Callable[..., Any] = static()
    name: str = static()
    mean_fn: Callable[..., Any] | None = static(default=None)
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
        """`step`, and the reward and any declared mean in the user's units."""
        mean = None if self.mean_fn is None else _one_float(self.mean_fn(state, action))
        state, observation, reward = self.step_fn(state, action, key)
        state, observation = narrow((state, jnp.asarray(observation)))
        if observation.shape == () and observation.dtype == np.int32:
            observation = once(observation)
        reward = _one_float(reward)
        units, gain = jax.tree.map(jnp.float32, (self.units, self.gain))
        scaled = _scaled(units, reward) if self.spec.noise_scale is None else units.scaled(reward)
        scaled_mean = scaled if mean is None else _scaled(units, mean)
        gap = jnp.float32(0) if gain is None else units.scaled(gain) - scaled_mean
        entries = {"reward": reward} if mean is None else {"reward": reward, "mean": mean}
        return state, Outcome(observation, scaled, scaled_mean, gap), entries

    def __repr__(self) -> str:
        coincide = self.gain is not None and self.mean_fn is None
        note = "; its three regrets coincide, as it has no mean_reward" * coincide
        return f"<{self.name}: {self.spec.n_actions} actions{note}>"

    def describe(self) -> dict[str, Any]:
        sizes = {"n_actions": self.spec.n_actions}
        return {"name": self.name, **sizes, "declares_mean": self.mean_fn is not None}


def _one_float(value: Any) -> Array:
    return once(jnp.asarray(value, np.float32).reshape(()))


def _scaled(units: Units, reward: Array) -> Array:
    """Only rounding is clipped. A reward out of range stays so, for the engine to report."""
    scaled = units.scaled(reward)
    return jnp.where(units.holds(reward), jnp.clip(scaled, 0, 1), scaled)


@runs_code_of("init", "step", "mean_reward")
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
    available: ArrayLike | Callable[[Array], Any] | None = None,
    mean_reward: Callable[[Any, Array], Any] | None = None,
    noise: str | None = None,
    noise_scale: ArrayLike | None = None,
) -> FunctionWorld:
    """Makes a world from two pure JAX functions, for dynamics that are not given as a table.

    Its Bellman gaps are unknown, so its `gap_regret` equals its `regret`. Without `mean_reward`,
    all three regrets coincide: each is the `realised_regret`.

    Args:
      init: maps a key to the first state, any pytree of arrays, and the first observation.
      step: maps the state, an action and a key to the next state, its observation, and a reward,
        which is read as a float32.
      n_actions: the number of actions, A.
      name: its name in titles and tables.
      n_states: S, if the observations are integers from 0 to S - 1. Without it, observations may be
        anything, and planners see them through `js.representations`.
      branching: a bound on the next states of a pair, which keeps counts sparse. By default S.
      reward_range: the lowest and the highest reward, which agents see as 0 and 1. With Gaussian
        noise it is the range of the means.
      gain: the optimal average reward g*, if known. Without it, results hold rewards and no regret.
      available: the actions that each observation allows, which needs `n_states`: booleans [S, A],
        or a JAX function from an observation to A booleans.
      mean_reward: maps the state and an action to the mean of the reward that `step` gives.
      noise: "gaussian" declares that `step` adds normal noise to its rewards, or any noise with
        tails as light. By default every reward lies in `reward_range`.
      noise_scale: the standard deviation of that noise, or a bound on it: a number, or with
        `n_states` a table [S, A].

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
    pairs = size, whole("n_actions", n_actions, 1, MAX_STATES)
    if available is not None or noise is not None:
        check_world_size(*pairs, 1)
    mask = None if available is None else _action_sets(available, pairs)
    noise = noise if noise is None else one_of("noise", noise, ["gaussian"])
    declared: Array | None = None
    scales = noise_scales(noise, noise_scale, pairs if size else (), mask)
    if scales is not None:
        declared = (
            unit_scales(scales, units) if size else noise_if_hidden(unit_scales(scales, units))
        )
    spec = Spec(*pairs, branching, available=mask, noise_scale=declared)
    if mean_reward is not None and not callable(mean_reward):
        raise TypeError("mean_reward must be a function of the state and the action")
    checked_gain = units.checked("gain", gain)
    accounts = _accounts(units, checked_gain, declared, has_mean=mean_reward is not None)
    world = FunctionWorld(units, checked_gain, accounts, spec, init, step, str(name), mean_reward)
    key = jax.eval_shape(jax.random.key, 0)
    try:
        first = jax.eval_shape(world.init, key)
        state, outcome = jax.eval_shape(world.step, first[0], np.int32(0), key)
    except (TypeError, ValueError) as error:
        mean = ", and mean_reward(state, action) one number" * (mean_reward is not None)
        raise ValueError(
            "init(key) must give (state, observation), and step(state, action, key) must give "
            f"(state, observation, reward){mean}, as pure JAX functions: {gist(error)}"
        ) from error
    before, after = (jax.tree.map(kind_of, pair) for pair in (first, (state, outcome.observation)))
    if before != after:
        raise ValueError(
            f"init gives a state and an observation of {before}, but step gives {after}"
        )
    if size and before[1] != "int32[]":
        raise ValueError(f"with n_states, an observation must be one integer, not {before[1]}")
    return world


def _action_sets(available: Any, pairs: tuple[int, int]) -> np.ndarray | None:
    """The checked mask, from a table or from a function of the observation."""
    if not pairs[0]:
        raise ValueError("available needs n_states, since it lists the actions of each observation")
    if callable(available):
        observations = np.arange(pairs[0], dtype=np.int32)
        available = jax.vmap(lambda seen: jnp.asarray(available(seen)))(observations)
    return unless_all(action_sets(available, pairs))


def _accounts(
    units: Units, gain: float | None, noise_scale: Array | None, *, has_mean: bool
) -> Accounts:
    ends = [abs(end) for end in (units.low, units.top) if end]
    finest = max(_RESOLUTION * min(1, units.width, *ends), MIN_RESOLUTION)
    largest = max(ends)
    if noise_scale is not None:
        largest += MAX_DEVIATIONS * float(noise_scale.max()) * units.width
    scales = scales_for(largest, digits_needed(largest, finest))
    totals = dict.fromkeys(["reward", "mean"] if has_mean else ["reward"], scales)
    return Accounts(totals, {}, None if gain is None else digits_of(gain, scales))
