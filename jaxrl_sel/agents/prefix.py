"""A wrapper that plays random actions for some steps before its agent takes over."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Int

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
from jaxrl_sel.ops.precision import as_count


class AfterState(NamedTuple):
    """The `inner` agent's state, the random steps that are `left`, and the world's `spec`."""

    inner: Any
    left: Int[Array, ""]
    spec: Spec

    def random_or(self, action: Array, observation: Array, key: jax.Array) -> Array:
        """A random action while random steps are left, and afterwards `action`."""
        return jnp.where(self.left > 0, Uniform().act(self.spec, observation, key), action)


@pytree
class After(Wrapper, Described):
    """The agent that `after` returns.

    The random steps form one episode, so the inner agent plans on them all when they end. The
    methods from `carried` to `update_block` pass the `Blockwise` protocol on to the inner agent.
    """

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
        return AfterState(self.inner.init(spec, observation, key), as_count(self.steps), spec)

    def plan(self, state: AfterState, key: jax.Array, t: Array) -> AfterState:
        return state._replace(inner=self.inner.plan(state.inner, key, t))

    def act(self, state: AfterState, observation: Array, key: jax.Array) -> Array:
        return state.random_or(self.inner.act(state.inner, observation, key), observation, key)

    def update(self, state: AfterState, step: Transition) -> tuple[AfterState, Array]:
        inner, done = self.inner.update(state.inner, step)
        done = jnp.where(state.left > 0, state.left == 1, done)
        return AfterState(inner, jnp.maximum(state.left - 1, 0), state.spec), done

    def carried(self, state: AfterState) -> Any:
        return self.inner.carried(state.inner)

    @property
    def chain(self) -> Any:
        return self.inner.chain

    def act_from(
        self, state: AfterState, carried: Any, observation: Array, key: jax.Array
    ) -> Array:
        action = self.inner.act_from(state.inner, carried, observation, key)
        return state.random_or(action, observation, key)

    def is_randomised(self, state: AfterState) -> bool:
        return Uniform().is_randomised(state.spec) or self.inner.is_randomised(state.inner)

    def move(self, carried: Any, step: Transition) -> Any:
        return self.inner.move(carried, step)

    def update_block(
        self,
        state: AfterState,
        trail: Any,
        steps: Transition,
        max_steps: Array,
        ignore_stop: bool | Array = False,
    ) -> tuple[AfterState, Array, Array]:
        in_prefix = state.left > 0
        max_steps = jnp.where(in_prefix, jnp.minimum(max_steps, state.left), max_steps)
        inner, count, done = self.inner.update_block(
            state.inner, trail, steps, max_steps, ignore_stop | in_prefix
        )
        done = jnp.where(in_prefix, (count == state.left) & jnp.logical_not(ignore_stop), done)
        return AfterState(inner, jnp.maximum(state.left - count, 0), state.spec), count, done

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
    """Plays `steps` uniformly random actions, and then lets `agent` act.

    A representation that was learned from a log of random steps has had those steps for free. This
    wrapper makes them count in the regret. The steps are those that `uniform` plays with the same
    seed, and `agent` learns from them too.

    Args:
      steps: how many random steps to play.
      agent: any agent, planner or selector.

    Returns:
      An agent for `simulate` or `sweep`.

    Example:
      >>> js.agents.after(1000, js.agents.ucrl2()).describe().label
      'UCRL2 (Laplace), after 1,000 random steps'
    """
    return After(whole("steps", steps, 0, 2**31 - 1), agent)
