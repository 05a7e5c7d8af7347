"""Agents that learn nothing, to set a learner's regret between."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, numbers, whole
from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.core.agent import PerStep, Transition
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.traits import unwrapped
from jaxrl_sel.core.world import Spec
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact import solve
from jaxrl_sel.ops.indexing import at
from jaxrl_sel.representations.model import Representation, check_model, symbol


class _Unchanging(PerStep):
    """An agent that no step changes, so that a GPU can take a whole block of them at once."""

    traits, chain = AgentTraits(blockwise=True), None

    def update(self, state: Any, step: Transition) -> tuple[Any, Array]:
        return state, jnp.bool(False)

    def carried(self, state: Any) -> None:
        return None

    def move(self, carried: None, step: Transition) -> None:
        return None

    def act_from(self: Any, state: Any, carried: None, observation: Array, key: jax.Array) -> Array:
        return self.act(state, observation, key)

    def update_block(
        self, state: Any, trail: None, steps: Transition, most: Array, ignore_stop: Any = False
    ) -> tuple[Any, Array, Array]:
        return state, most, jnp.bool(False)


@pytree
class Uniform(_Unchanging):
    def init(self, spec: Spec, observation: Array, key: jax.Array) -> Spec:
        return spec

    def act(self, state: Spec, observation: Array, key: jax.Array) -> Array:
        return (jax.random.bits(key, (), np.uint32) % state.n_actions).astype(np.int32)

    def describe(self) -> Description:
        return Description("uniform")


@pytree
class Optimal(_Unchanging):
    policy: Array
    n_actions: int = static()

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> None:
        if self.n_actions > spec.n_actions:
            raise ValueError(
                f"this policy is for {self.n_actions} actions, but the world has {spec.n_actions}"
            )
        if len(self.policy) != spec.capacity:
            raise ValueError(
                f"this policy is for {len(self.policy)} states, but the world has {spec.capacity}"
            )

    def act(self, state: None, observation: Array, key: jax.Array) -> Array:
        return at(self.policy, observation)

    def describe(self) -> Description:
        return Description("optimal policy")


class FollowState(NamedTuple):
    """The model's memory, and the steps [1] at which it gave a state outside its size."""

    memory: Any
    misread: Array


@pytree
class Follow(PerStep):
    model: Representation
    policy: Array
    highest: int = static()
    traits = AgentTraits()

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> FollowState:
        if self.highest >= spec.n_actions:
            raise ValueError(f"this policy plays action {self.highest}, which the world lacks")
        return self._counted(self.model.init(observation), jnp.zeros(1, np.int32))

    def act(self, state: FollowState, observation: Array, key: jax.Array) -> Array:
        return at(self.policy, self.model.index(state.memory))

    def update(self, state: FollowState, step: Transition) -> tuple[FollowState, Array]:
        return self._counted(self.model.update(state.memory, step), state.misread), jnp.bool(False)

    def _counted(self, memory: Any, misread: Array) -> FollowState:
        index = jnp.asarray(self.model.index(memory))
        return FollowState(memory, misread + (symbol(index, self.model.size) < 0))

    def diagnostics(self, state: FollowState, t: Array) -> dict[str, Array]:
        return {"misread": state.misread}

    def describe(self) -> Description:
        return Description(f"a fixed policy on {self.model.name}", {"models": [self.model.name]})


def follow(model: Representation, policy: Mapping[int, int] | ArrayLike) -> Follow:
    """Plays `policy[state]` in each state of `model`.

    Args:
      model: a representation. A run in which it gives a state outside its size is refused.
      policy: an action for each of its states, such as `js.solve(env).policy`. Or a dict, such as
        `results.policy(label).actions`; the states that it leaves out get action 0.
    """
    size = check_model(model).size
    if isinstance(policy, Mapping):
        table = np.zeros(size, int)
        for state, action in policy.items():
            table[whole("a state", state, 0, size - 1)] = whole("an action", action, 0, 2**31 - 1)
    elif np.shape(policy) != (size,):
        raise ValueError(
            f"policy must be a dict, or {size} actions, one for each state of {model.name!r}; "
            f"this has shape {np.shape(policy)}"
        )
    else:
        table = numbers("policy", policy, int)
        check_entries("policy", table, (table >= 0) & (table < 2**31), "an action, from 0")
    return Follow(model, table.astype(np.int32), int(table.max()))


def uniform() -> Uniform:
    """Plays every action equally often."""
    return Uniform()


def optimal(env: FiniteWorld) -> Optimal:
    """Plays an optimal policy of `env` from the first step."""
    env = unwrapped(env)
    if not isinstance(env, FiniteWorld) or env.observations is not None:
        raise ValueError("the optimal policy needs the world's state, which this world hides")
    return Optimal(solve(env).policy.astype(np.int32), env.n_actions)
