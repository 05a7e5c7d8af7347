"""Rewards, observations and actions from a user's code that are out of range."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.accounting.accounts import MAX_DEVIATIONS
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.traits import accounts_of
from jaxrl_sel.core.world import Outcome, Spec, World
from jaxrl_sel.ops.indexing import at

_ROUNDING = 1e-5  # by which a reward without noise may differ from its mean

MESSAGES = {
    "stray_actions": "the agent chose an action that is not a whole number from 0 to the world's "
    "n_actions - 1, or that is not available in its state (see spec.available, and a planner's "
    "counts.available), or its plan's probabilities there were negative or did not sum to 1; "
    "js.check_agent(agent, env) can name it",
    "stray_observations": "the world gave an observation outside 0 to n_states - 1, at its start "
    "or after a step; raise n_states. js.check_env(env) can name it",
    "stray_rewards": "the world paid a reward outside its reward_range, by default [0, 1], or NaN; "
    "widen that. Or its mean_reward is outside, or its noise is far over its noise_scale. "
    "js.check_env(env) can name it",
    "stray_gaps": "the world gave a gap larger than its gap_scale, or a mean_reward outside "
    "[0, 1]; js.check_env(env) can name it",
}
"""By the name of each count, causes first: a stray action may lead to the others."""


def is_users_world(world: World) -> bool:
    """Whether it runs a user's code, as any world may that does not pay from a table."""
    return not accounts_of(world).digits


def is_users_agent(agent: Agent) -> bool:
    """Whether it is, or holds, an agent or a planner of a user's own class."""

    def is_users(part: Any) -> bool:
        return hasattr(part, "plan") and not type(part).__module__.startswith("jaxrl_sel.")

    return any(map(is_users, jax.tree.leaves(agent, is_users)))


def first_out_of_range(world: World, agent: Agent, observation: Array) -> dict[str, Array]:
    """The counts that a run keeps, by name, after its first `observation`."""
    counts: dict[str, Array] = {}
    if is_users_agent(agent) or world.spec.available is not None:  # `follow` plays a user's policy
        counts["stray_actions"] = jnp.int32(0)
    if is_users_world(world):
        counts["stray_rewards"] = jnp.int32(0)
        if "mean" in accounts_of(world).scales and world.gain is not None:
            counts["stray_gaps"] = jnp.int32(0)
        if size := world.spec.capacity:
            counts["stray_observations"] = jnp.int32(_is_outside(observation, size))
    return counts


def out_of_range_in(
    world: World, names: Iterable[str], observation: Array, action: Array, outcome: Outcome
) -> dict[str, Array]:
    """For each of `names`, whether a step adds to that count. `action` is as the agent gave it."""
    tests = {
        "stray_actions": lambda: _is_stray_action(world.spec, observation, action),
        "stray_observations": lambda: _is_outside(outcome.observation, world.spec.capacity),
        "stray_rewards": lambda: ~are_in_range(world, observation, action, outcome),
        # Up to twice their range, they are still added up rightly.
        "stray_gaps": lambda: (
            ~jnp.bool(
                (jnp.abs(outcome.gap) < 2 * world.gap_scale) & (jnp.abs(outcome.mean_reward) < 2)
            )
        ),
    }
    return {name: tests[name]() for name in names}


def are_in_range(world: World, observation: Array, action: Array, outcome: Outcome) -> Array:
    """Whether a step's reward, and its mean if `from_function` was given one, are as declared."""
    reward, mean, scale = outcome.reward, outcome.mean_reward, world.spec.noise_scale
    accounts = accounts_of(world)
    if accounts.units is not None:  # its totals add up these outcomes, and so hold no more
        return _is_fraction(reward)
    has_mean = "mean" in accounts.scales
    if scale is None:
        return _is_fraction(reward) & _is_fraction(mean) if has_mean else _is_fraction(reward)
    mean = mean if has_mean else jnp.clip(reward, 0, 1)
    scale = at(scale, observation, jnp.int32(action)) if scale.ndim else scale
    return _is_fraction(mean) & (jnp.abs(reward - mean) <= MAX_DEVIATIONS * scale + _ROUNDING)


def _is_fraction(value: Array) -> Array:
    return jnp.bool((value >= 0) & (value <= 1))


def _is_stray_action(spec: Spec, observation: Array, action: Array) -> Array:
    outside = _is_outside(action, spec.n_actions)
    if spec.available is None:
        return outside
    return outside | ~at(spec.available, observation, jnp.int32(action))


def _is_outside(value: Array, size: int) -> Array:
    """Whether `value` is not one of the whole numbers below `size`."""
    whole = jnp.asarray(value).astype(np.int32)
    return ((whole < 0) | (whole >= size) | (whole.astype(jnp.result_type(value)) != value)).any()
