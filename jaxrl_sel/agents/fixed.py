"""Agents that learn nothing, as baselines for a learner's regret."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, numbers, whole
from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.core.agent import PerStep, Transition
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.internal.wrappers import FixedPolicy
from jaxrl_sel.core.traits import unwrapped
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.available import nth_available
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact import solve
from jaxrl_sel.ops.indexing import at, reduce_sum
from jaxrl_sel.representations.model import Representation, check_model, symbol


class _Memoryless(PerStep, FixedPolicy):
    """The base of agents whose state no step changes.

    It implements `Blockwise` trivially, so that a GPU can take a whole block of steps at once.
    """

    traits, chain = AgentTraits(blockwise=True), None

    def update(self, state: Any, step: Transition) -> tuple[Any, Array]:
        return state, jnp.bool(False)

    def carried(self, state: Any) -> None:
        return None

    def move(self, carried: None, step: Transition) -> None:
        return None

    def act_from(self: Any, state: Any, carried: None, observation: Array, key: jax.Array) -> Array:
        return self.act(state, observation, key)

    def is_randomised(self, state: Any) -> bool:
        return False

    def update_block(
        self,
        state: Any,
        trail: None,
        steps: Transition,
        max_steps: Array,
        ignore_stop: bool | Array = False,
    ) -> tuple[Any, Array, Array]:
        return state, max_steps, jnp.bool(False)


@pytree
class Uniform(_Memoryless):
    """The agent that `uniform` returns. Its state is the world's `Spec`."""

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> Spec:
        return spec

    def act(self, state: Spec, observation: Array, key: jax.Array) -> Array:
        bits = jax.random.bits(key, (), np.uint32)
        if state.available is not None:
            return nth_available(at(state.available, observation), bits)
        return (bits % state.n_actions).astype(np.int32)

    def is_randomised(self, state: Spec) -> bool:
        return state.available is not None

    def policy_in(self, spec: Spec) -> Array:
        shape = spec.capacity, spec.n_actions
        weights = jnp.ones(shape) if spec.available is None else jnp.asarray(spec.available, float)
        return weights / reduce_sum(weights, 1)[:, None]

    def describe(self) -> Description:
        return Description("uniform")


@pytree
class Optimal(_Memoryless):
    """The agent that `optimal` returns."""

    policy: Int[Array, " S"]
    n_actions: int = static()

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> None:
        self._check(spec)

    def _check(self, spec: Spec) -> None:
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

    def policy_in(self, spec: Spec) -> Array:
        self._check(spec)
        return self.policy

    def describe(self) -> Description:
        return Description("optimal policy")


class FollowState(NamedTuple):
    """The representation's `memory`, and at how many steps its state was out of range."""

    memory: Any
    misread: Int[Array, " 1"]


@pytree
class Follow(PerStep):
    """The agent that `follow` returns."""

    model: Representation
    policy: Int[Array, " S"]
    max_action: int = static()
    traits = AgentTraits()

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> FollowState:
        if self.max_action >= spec.n_actions:
            raise ValueError(f"this policy plays action {self.max_action}, which the world lacks")
        return self._state_with(self.model.init(observation), jnp.zeros(1, np.int32))

    def act(self, state: FollowState, observation: Array, key: jax.Array) -> Array:
        return at(self.policy, self.model.index(state.memory))

    def update(self, state: FollowState, step: Transition) -> tuple[FollowState, Array]:
        memory = self.model.update(state.memory, step)
        return self._state_with(memory, state.misread), jnp.bool(False)

    def _state_with(self, memory: Any, misread: Array) -> FollowState:
        index = jnp.asarray(self.model.index(memory))
        return FollowState(memory, misread + (symbol(index, self.model.size) < 0))

    def diagnostics(self, state: FollowState, t: Array) -> dict[str, Array]:
        return {"misread": state.misread}

    def describe(self) -> Description:
        return Description(f"a fixed policy on {self.model.name}", {"models": [self.model.name]})


def follow(model: Representation, policy: Mapping[int, int] | ArrayLike) -> Follow:
    """Plays `policy[state]` in each state of the representation `model`.

    Use it to evaluate a policy that was learned or solved for elsewhere.

    Args:
      model: a representation from `js.representations`. A run in which it gives a state outside
        its size, or in which the policy plays an unavailable action, raises an error.
      policy: an action for each of its states, such as `js.solve(env).policy`. Or a dict from
        states to actions, such as `results.policy(label).actions`; other states get action 0.

    Returns:
      An agent for `simulate` or `sweep`.

    Example:
      >>> agent = js.agents.follow(js.representations.identity(6), {0: 1, 1: 1})
      >>> agent.policy.tolist()
      [1, 1, 0, 0, 0, 0]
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
    """Plays a uniformly random action at every step, from those that are available.

    Its regret is linear, and shows what an agent that learns nothing would lose.

    Returns:
      An agent for `simulate` or `sweep`.

    Example:
      >>> js.agents.uniform()
      <uniform>
    """
    return Uniform()


def optimal(env: FiniteWorld) -> Optimal:
    """Plays an optimal policy of `env` from the first step.

    Its expected regret is at most the span of the bias, so its curves show the noise alone.

    Args:
      env: a finite world whose state the agent sees, or a problem in one.

    Returns:
      An agent for `simulate` or `sweep`, which plays `js.solve(env).policy`.

    Example:
      >>> js.agents.optimal(js.envs.river_swim(6)).policy.tolist()
      [1, 1, 1, 1, 1, 1]
    """
    env = unwrapped(env)
    if not isinstance(env, FiniteWorld) or env.observations is not None:
        raise ValueError("the optimal policy needs the world's state, which this world hides")
    return Optimal(solve(env).policy.astype(np.int32), env.n_actions)
