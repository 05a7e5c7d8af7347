"""What worlds, agents, planners and representations promise one another.

All methods are pure and written for one seed. Every object is a pytree, whose numbers are leaves.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.core.agent_traits import agent_traits, check_names, has_method
from jaxrl_sel.core.chains import Chain
from jaxrl_sel.core.descriptions import Described
from jaxrl_sel.core.traits import traits_of
from jaxrl_sel.core.traits import unwrapped as unwrapped
from jaxrl_sel.counts.step import Transition as Transition


class Outcome(NamedTuple):
    """What one step of a world gives. Agents see only the first two.

    Attributes:
      observation: what the agent sees next.
      reward: what was paid, in [0, 1].
      mean_reward: its expectation, given the world's state and the action.
      gap: the action's Bellman gap.
    """

    observation: Array
    reward: Array
    mean_reward: Array
    gap: Array


@pytree
class Spec:
    """What an agent is told before its first step.

    Attributes:
      capacity: S, the number of rows in its tables. 0 if the observations are not state numbers.
      n_actions: A.
      branching: K, a bound on the next states of a pair. It sizes storage, never a radius.
      mean_rewards: [S, A], only for an agent whose `known_rewards` is true.
      crowded: [W] states that `branching` does not cover, only if it `keeps_crowded_apart`.
      reachable: [S] false for each state that cannot be reached from the start, which the agent
        should plan without. None if every state is to be planned for.
    """

    capacity: int = static()
    n_actions: int = static()
    branching: int = static()
    mean_rewards: Array | None = None
    crowded: Array | None = None
    reachable: Array | None = None


class World(Protocol):
    """An endless stream of observations and rewards.

    Its rewards and observations are checked as they come. A world that subclasses `Declared` can
    make promises in its `WorldTraits`, such as binary rewards, with which it runs faster. One whose
    `units` are a `Units` has its `gain` and its results in those, and may give g* in [0, 1] as
    `unit_gain`. Only the methods `describe` and `is_markov` are looked for besides.
    """

    @property
    def spec(self) -> Spec:
        """Sizes, for an agent that takes observations as states."""

    @property
    def gain(self) -> Number | None:
        """The optimal average reward from the start, g*, or None if it is unknown."""

    @property
    def gap_scale(self) -> Number:
        """A power of two that no Bellman gap exceeds in size."""

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        """The first state and observation."""

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Outcome]:
        """The next state, and what the step gave."""


class Agent(Protocol):
    """A learner. `plan` runs before each episode, then `act` and `update` at each of its steps.

    It may also have `describe() -> Description`; `diagnostics(state, t)`, a dict of arrays to
    record at each checkpoint; and `findings(state, t)`, a dict of arrays to keep at the horizon.
    """

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> Any:
        """The first state."""

    def plan(self, state: Any, key: jax.Array, t: Array) -> Any:
        """The state for an episode that starts after `t` steps."""

    def act(self, state: Any, observation: Array, key: jax.Array) -> Array:
        """The action to play."""

    def update(self, state: Any, step: Transition) -> tuple[Any, Array]:
        """The state after `step`, and whether the episode is over."""


class PerStep(Described):
    """A base for an agent that learns in `update`, and so has nothing to plan."""

    def plan(self, state: Any, key: jax.Array, t: Array) -> Any:
        return state


class Blockwise(Agent, Protocol):
    """An agent whose actions, within an episode, depend on a small moving part of its state alone.

    So a block of steps can be walked first and counted afterwards. Every planner's adapter is one.
    """

    def carried(self, state: Any) -> Any:
        """That part, or None if the observation is enough."""

    @property
    def chain(self) -> Chain | None:
        """The world's states and that part as one chain, if it has such a part and knows one."""

    def act_from(self, state: Any, carried: Any, observation: Array, key: jax.Array) -> Array:
        """The action that `act` would give, were `carried` its moving part."""

    def move(self, carried: Any, step: Transition) -> Any:
        """The moving part after `step`."""

    def update_block(
        self, state: Any, trail: Any, steps: Transition, most: Array, ignore_stop: Number = False
    ) -> tuple[Any, Array, Array]:
        """`update` on the first of `steps` [N], until the episode is over or earlier.

        Args:
          state: before the block.
          trail: [N + 1] the moving part before each step, and after the last.
          steps: the block.
          most: how many it may keep.
          ignore_stop: whether to go on though its episode is over.

        Returns:
          The state, how many steps it kept, and whether the episode is over.
        """


def is_blockwise(agent: Any) -> bool:
    return agent_traits(agent).blockwise


def check_world(env: Any) -> None:
    if not hasattr(env, "step"):
        raise TypeError(f"env is a {type(env).__name__}, not a world; make one with js.envs")
    if np.ndim(env.gap_scale):
        raise ValueError("env is a stack of worlds; run it with jax.vmap over simulate")


def check_states(spec: Spec) -> Spec:
    """`spec`, if its world's observations can index a table."""
    if not spec.capacity:
        raise ValueError(
            "this world's observations are not state numbers; "
            "give a planner a representation, with js.agents.on or js.agents.select"
        )
    return spec


def numbered_states(env: Any) -> int:
    """How many states the world has, if they are the numbers from 0, and otherwise 0."""
    return traits_of(env).n_states


def diagnostics_of(agent: Any, state: Any, t: Array) -> dict[str, Array]:
    """What the agent records at a checkpoint, if anything."""
    records = agent.diagnostics(state, t) if has_method(agent, "diagnostics") else {}
    if isinstance(records, dict) and not agent_traits(agent).built_in:
        check_names("diagnostics", records)
    return records


def findings_of(agent: Any, state: Any, t: Array) -> dict[str, Array]:
    """What the agent keeps at the horizon, if anything."""
    return agent.findings(state, t) if has_method(agent, "findings") else {}


def guesses_sizes(agent: Any) -> bool:
    """Whether the sizes of the agent's tables are a guess, which a run may outgrow."""
    return agent_traits(agent).guesses_sizes


def knows_rewards(agent: Any) -> bool:
    """Whether the agent asks to be handed the mean rewards at `init`."""
    return getattr(agent, "known_rewards", False)


def spec_for(agent: Any, world: World) -> Spec:
    """What `agent` is told of `world`."""
    spec, crowding = world.spec, traits_of(world).crowding
    if crowding is not None and agent_traits(agent).keeps_crowded_apart:
        spec = replace(spec, branching=crowding.others, crowded=crowding.states)
    return spec if knows_rewards(agent) else replace(spec, mean_rewards=None)


def told_rewards(agent: Any, spec: Spec) -> Array | None:
    """[S, A] the mean rewards, if the agent asks for them."""
    if knows_rewards(agent) and spec.mean_rewards is None:
        raise ValueError(
            "known_rewards needs an agent that sees the world's own states; "
            "a representation or an observation of them has no mean reward"
        )
    return spec.mean_rewards if knows_rewards(agent) else None
