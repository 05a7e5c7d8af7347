"""A wrapper that logs each episode of a planner. It writes at each plan, and never at a step."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from jaxrl_sel._util.checks import whole
from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.agents.optimism.published_replan import PublishedReplan
from jaxrl_sel.agents.prefix import After
from jaxrl_sel.core.agent import Agent, Transition
from jaxrl_sel.core.agent_traits import diagnostics_of, findings_of, has_method
from jaxrl_sel.core.descriptions import Described, Description, describe
from jaxrl_sel.core.internal.tallies import Resumed, has_fired
from jaxrl_sel.core.internal.wrappers import Wrapper
from jaxrl_sel.core.world import Spec
from jaxrl_sel.ops.indexing import put
from jaxrl_sel.ops.precision import as_count, count_type

MAX_EPISODES = 10**7
ENDED_BY = "ended by "
"""Begins the name of each finding that says which episodes a rule ended."""

# What the engine reads of an agent without giving it the agent's state.
_PASSED_ON = ("traits", "known_rewards", "chain", "move")


@pytree
class LoggedState:
    """The `inner` agent's state, whose attributes it also has, and the log.

    Attributes:
      inner: That state.
      count: The episodes begun.
      log: For each episode its start, its model, and whether each rule ended the one before. The
        last two rows are for the end of the last episode that fits, and for all later writes.
    """

    inner: Any
    count: Int[Array, ""]
    log: Int[Array, "limit+2 2+rules"]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "inner":
            raise AttributeError(name)
        return getattr(self.inner, name)


@pytree
class EpisodeLog(Wrapper, Described):
    """The agent that `log_episodes` returns."""

    inner: Any
    limit: int = static()
    passes_steps = True

    def __getattr__(self, name: str) -> Any:
        if name not in _PASSED_ON:
            raise AttributeError(name)
        return getattr(self.inner, name)

    def around(self, fitted: Callable[[Any], Agent]) -> "EpisodeLog":
        return EpisodeLog(fitted(self.inner), self.limit)

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> LoggedState:
        inner = self.inner.init(spec, observation, key)
        columns = 2 + len(jax.eval_shape(_causes, self.inner, inner, count_type()(0)))
        return LoggedState(inner, jnp.int32(0), jnp.zeros((self.limit + 2, columns), count_type()))

    def plan(self, state: LoggedState, key: jax.Array, t: Array) -> LoggedState:
        inner = self.inner.plan(state.inner, key, t)
        last, plan = (innermost(x).plan for x in (state.inner, inner))
        causes = _causes(self.inner, state.inner, t, plan.new)
        begins = plan.new | (plan.model != last.model) | (state.count == 0)
        log = self._written(state, begins, t, plan.model, causes)
        return LoggedState(inner, state.count + jnp.int32(begins), log)

    def _written(
        self, state: LoggedState, begins: Any, t: Array, model: Any, causes: dict[str, Array]
    ) -> Array:
        """The log with one more row, if an episode `begins` and there is room."""
        row = jnp.stack([as_count(x) for x in (t, model, *causes.values())])
        spare = self.limit + 1
        return put(state.log, row, jnp.where(begins, jnp.minimum(state.count, spare), spare))

    def findings(self, state: LoggedState, t: Array) -> dict[str, Array]:
        """The log by name, each [limit] and padded with zeros, and how many episodes there were."""
        causes = _causes(self.inner, state.inner, t)
        log = self._written(state, True, t, 0, causes)[:-1]
        real = jnp.arange(self.limit, dtype=np.int32) < state.count
        return findings_of(self.inner, state.inner, t) | {
            "episode_count": state.count,
            "episode_lengths": jnp.where(real, jnp.diff(log[:, 0]), 0),
            "episode_models": log[:-1, 1],
            **{ENDED_BY + name: log[1:, i] > 0 for i, name in enumerate(causes, 2)},
        }

    def act(self, state: LoggedState, observation: Array, key: jax.Array) -> Array:
        return self.inner.act(state.inner, observation, key)

    def update(self, state: LoggedState, step: Transition) -> tuple[LoggedState, Array]:
        inner, over = self.inner.update(state.inner, step)
        return dataclasses.replace(state, inner=inner), over

    def carried(self, state: LoggedState) -> Any:
        return self.inner.carried(state.inner)

    def act_from(self, state: LoggedState, *rest: Any) -> Array:
        return self.inner.act_from(state.inner, *rest)

    def is_randomised(self, state: LoggedState) -> bool:
        return self.inner.is_randomised(state.inner)

    def update_block(self, state: LoggedState, *rest: Any) -> tuple[LoggedState, Array, Array]:
        inner, count, over = self.inner.update_block(state.inner, *rest)
        return dataclasses.replace(state, inner=inner), count, over

    def diagnostics(self, state: LoggedState, t: Array) -> dict[str, Array]:
        return diagnostics_of(self.inner, state.inner, t)

    def describe(self) -> Description:
        return describe(self.inner)


def innermost(wrapped: Any) -> Any:
    """A fitted planner or its state, from within any wrappers."""
    return innermost(wrapped.inner) if hasattr(wrapped, "inner") else wrapped


def _causes(
    agent: Any, state: Any, t: Array, new_plan: Array | bool = False
) -> dict[str, Bool[Array, ""]]:
    """By name, whether each rule ends the episode at time `t`. `new_plan` says if one follows."""
    if isinstance(agent, After):  # whose random steps ignore the rules
        inner = _causes(agent.inner, state.inner, t, new_plan)
        causes = {name: fired & (t > agent.steps) for name, fired in inner.items()}
        return causes | {"random steps": causes.get("random steps", False) | (t == agent.steps)}
    causes = {}
    for rule, tally in zip(state.plan.rules, state.tallies, strict=True):
        name, fired = _name_of(rule), has_fired(rule, rule.start(), tally)
        if not causes and isinstance(agent.planner.base, PublishedReplan):
            name, fired = "replan test", jnp.bool(new_plan)  # its rule only calls it at each step
        numbered = (name, *(f"{name} {i}" for i in range(2, len(causes) + 2)))
        causes[next(x for x in numbered if x not in causes)] = fired
    if (lost := agent.state_map.lost_action(state.memory)) is not None:
        causes["lost action"] = lost
    return causes


def _name_of(rule: Any) -> str:
    """Its class's name in words, such as "pair doubling", marked if it is a selector's rule."""
    if isinstance(rule, Resumed):
        return f"turn's {_name_of(rule.rule)}"
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", type(rule).__name__).strip().lower()


def log_episodes(agent: Any, limit: int = 10_000) -> EpisodeLog:
    """Makes a planner or a selector keep the start, length, cause and model of each episode.

    The agent's runs and its label stay the same, and a step does no more work. After `simulate` or
    `sweep`, `js.agents.episodes` reads the log.

    Args:
      agent: a planner or a selector. With `after`, write `log_episodes(after(steps, planner))`,
        since a log on the inside does not know of the random steps.
      limit: how many episodes of each run to keep, from the first. It is at most 1e7, and each
        takes about 16 bytes whether it occurs or not.

    Returns:
      An agent for `simulate` or `sweep`.

    Example:
      >>> js.agents.log_episodes(js.agents.ucrl2())
      <UCRL2 (Laplace): delta=0.05, ...>
    """
    planner = agent
    while isinstance(planner, After):
        planner = planner.inner
    if has_method(planner, "act") or not has_method(planner, "plan") or isinstance(planner, type):
        raise TypeError(
            f"log_episodes takes a planner or a selector, such as ucrl2(), whose episodes end by "
            f"stop rules; {planner!r} is neither, or is logged already"
        )
    return EpisodeLog(agent, whole("limit", limit, 1, MAX_EPISODES))
