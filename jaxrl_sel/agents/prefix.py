"""An agent that begins with random steps, such as those that a model was learned from."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jaxrl_sel._util.checks import whole
from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.agents.fixed import Uniform
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.agent_traits import (
    AgentTraits,
    agent_traits,
    diagnostics_of,
    findings_of,
    knows_rewards,
)
from jaxrl_sel.core.descriptions import Described, Description, describe
from jaxrl_sel.core.internal.wrappers import Wrapper
from jaxrl_sel.core.world import Spec


class AfterState(NamedTuple):
    """The inner agent's state, the random steps that are left, and what the agent was told."""

    inner: Any
    left: Array
    spec: Spec

    def either(self, action: Array, observation: Array, key: jax.Array) -> Array:
        """A random action while any are left, and then `action`."""
        return jnp.where(self.left > 0, Uniform().act(self.spec, observation, key), action)


@pytree
class After(Wrapper, Described):
    """Made by `after`."""

    steps: Number
    inner: Any

    def around(self, fitted: Callable[[Any], Agent]) -> "After":
        return After(self.steps, fitted(self.inner))

    @property
    def known_rewards(self) -> bool:
        return knows_rewards(self.inner)

    @property
    def traits(self) -> AgentTraits:
        inner = agent_traits(self.inner)
        return AgentTraits(blockwise=inner.blockwise, guesses_sizes=inner.guesses_sizes)

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> AfterState:
        return AfterState(self.inner.init(spec, observation, key), jnp.int32(self.steps), spec)

    def plan(self, state: AfterState, key: jax.Array, t: Array) -> AfterState:
        return state._replace(inner=self.inner.plan(state.inner, key, t))

    def act(self, state: AfterState, observation: Array, key: jax.Array) -> Array:
        return state.either(self.inner.act(state.inner, observation, key), observation, key)

    def update(self, state: AfterState, step: Transition) -> tuple[AfterState, Array]:
        inner, over = self.inner.update(state.inner, step)
        over = jnp.where(state.left > 0, state.left == 1, over)
        return AfterState(inner, jnp.maximum(state.left - 1, 0), state.spec), over

    def carried(self, state: AfterState) -> Any:
        return self.inner.carried(state.inner)

    @property
    def chain(self) -> Any:
        return self.inner.chain

    def act_from(
        self, state: AfterState, carried: Any, observation: Array, key: jax.Array
    ) -> Array:
        action = self.inner.act_from(state.inner, carried, observation, key)
        return state.either(action, observation, key)

    def move(self, carried: Any, step: Transition) -> Any:
        return self.inner.move(carried, step)

    def update_block(
        self,
        state: AfterState,
        trail: Any,
        steps: Transition,
        most: Array,
        ignore_stop: Number = False,
    ) -> tuple[AfterState, Array, Array]:
        early = state.left > 0
        most = jnp.where(early, jnp.minimum(most, state.left), most)
        inner, count, over = self.inner.update_block(
            state.inner, trail, steps, most, ignore_stop | early
        )
        over = jnp.where(early, (count == state.left) & jnp.logical_not(ignore_stop), over)
        return AfterState(inner, jnp.maximum(state.left - count, 0), state.spec), count, over

    def diagnostics(self, state: AfterState, t: Array) -> dict[str, Array]:
        return diagnostics_of(self.inner, state.inner, t)

    def findings(self, state: AfterState, t: Array) -> dict[str, Array]:
        return findings_of(self.inner, state.inner, t)

    def describe(self) -> Description:
        inner = describe(self.inner)
        return dataclasses.replace(
            inner,
            label=f"{inner.label}, after {int(self.steps):,} random steps",
            settings={**inner.settings, "random_steps": int(self.steps)},
            proof=False,
        )


def after(steps: int, agent: Any) -> After:
    """Play the first `steps` as `uniform` does, and then as `agent`, which sees them all.

    This charges a run for the log that a candidate was learned from.
    """
    return After(whole("steps", steps, 0, 2**31 - 1), agent)
