"""Agents that learn nothing, to set a learner's regret between."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.checks import whole
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.protocols import PerStep, Spec, Transition, own_world
from jaxrl_sel.core.tables import at
from jaxrl_sel.core.trees import Array, pytree, static
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact import solve
from jaxrl_sel.representations.model import Representation, check_model


class _Unchanging(PerStep):
    def update(self, state: Any, step: Transition) -> tuple[Any, Array]:
        return state, jnp.bool(False)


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

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> None:
        if len(self.policy) != spec.capacity:
            raise ValueError(
                f"this policy is for {len(self.policy)} states, but the world has {spec.capacity}"
            )

    def act(self, state: None, observation: Array, key: jax.Array) -> Array:
        return at(self.policy, observation)

    def describe(self) -> Description:
        return Description("optimal policy")


@pytree
class Follow(_Unchanging):
    model: Representation
    policy: Array
    highest: int = static()

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> Any:
        if self.highest >= spec.n_actions:
            raise ValueError(f"this policy plays action {self.highest}, which the world lacks")
        return self.model.init(observation)

    def act(self, state: Any, observation: Array, key: jax.Array) -> Array:
        return at(self.policy, self.model.index(state))

    def update(self, state: Any, step: Transition) -> tuple[Any, Array]:
        return self.model.update(state, step), jnp.bool(False)

    def describe(self) -> Description:
        return Description(f"a fixed policy on {self.model.name}")


def follow(model: Representation, policy: Mapping[int, int]) -> Follow:
    """Plays `policy[state]` in each state of `model`, and action 0 in states that it leaves out.

    The policy is typically `results.policy(label).actions`.
    """
    table = np.zeros(check_model(model).size, np.int32)
    for state, action in policy.items():
        table[whole("a state", state, 0, model.size - 1)] = whole("an action", action, 0, 2**31 - 1)
    return Follow(model, table, int(table.max()))


def uniform() -> Uniform:
    """Plays every action equally often."""
    return Uniform()


def optimal(env: FiniteWorld) -> Optimal:
    """Plays an optimal policy of `env` from the first step."""
    env = own_world(env)
    if not isinstance(env, FiniteWorld) or env.observations is not None:
        raise ValueError("the optimal policy needs the world's state, which this world hides")
    return Optimal(solve(env).policy.astype(np.int32))
