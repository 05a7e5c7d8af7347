"""Rewards, observations and actions from a user's code that are out of range."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.traits import accounts_of
from jaxrl_sel.core.world import Outcome, World

MESSAGES = {
    "stray_actions": "the agent chose an action that is not a whole number from 0 to the world's "
    "n_actions - 1, or its plan's probabilities in some state were negative or did not sum to 1; "
    "js.check_agent(agent, env) can name it",
    "stray_observations": "the world gave an observation outside 0 to n_states - 1, at its start "
    "or after a step; raise n_states. js.check_env(env) can name it",
    "stray_rewards": "the world paid a reward outside its reward_range, by default [0, 1], or NaN; "
    "widen that. js.check_env(env) can name it",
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
    if is_users_agent(agent):
        counts["stray_actions"] = jnp.int32(0)
    if is_users_world(world):
        counts["stray_rewards"] = jnp.int32(0)
        if "mean" in accounts_of(world).scales and world.gain is not None:
            counts["stray_gaps"] = jnp.int32(0)
        if size := world.spec.capacity:
            counts["stray_observations"] = jnp.int32(_is_outside(observation, size))
    return counts


def out_of_range_in(
    world: World, names: Iterable[str], action: Array, outcome: Outcome
) -> dict[str, Array]:
    """For each of `names`, whether a step adds to that count. `action` is as the agent gave it."""
    tests = {
        "stray_actions": lambda: _is_outside(action, world.spec.n_actions),
        "stray_observations": lambda: _is_outside(outcome.observation, world.spec.capacity),
        "stray_rewards": lambda: ~jnp.bool((outcome.reward >= 0) & (outcome.reward <= 1)),
        # Up to twice their range, they are still added up rightly.
        "stray_gaps": lambda: (
            ~jnp.bool(
                (jnp.abs(outcome.gap) < 2 * world.gap_scale) & (jnp.abs(outcome.mean_reward) < 2)
            )
        ),
    }
    return {name: tests[name]() for name in names}


def _is_outside(value: Array, size: int) -> Array:
    """Whether `value` is not one of the whole numbers below `size`."""
    whole = jnp.asarray(value).astype(np.int32)
    return ((whole < 0) | (whole >= size) | (whole.astype(jnp.result_type(value)) != value)).any()
