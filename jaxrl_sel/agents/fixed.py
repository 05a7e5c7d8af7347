"""Agents that learn nothing, to set a learner's regret between."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.protocols import Description, Spec, Transition
from jaxrl_sel.core.tables import at
from jaxrl_sel.core.trees import Array, pytree
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact import solve


class _Unchanging:
    def plan(self, state: Any, key: jax.Array, t: Array) -> Any:
        return state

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


def uniform() -> Uniform:
    """Plays every action equally often."""
    return Uniform()


def optimal(env: FiniteWorld) -> Optimal:
    """Plays an optimal policy of `env` from the first step."""
    if env.observations is not None:
        raise ValueError("the optimal policy needs the world's state, which this world hides")
    return Optimal(solve(env).policy.astype(np.int32))
