"""What a world implements, and what it tells an agent."""

from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, numpy_for, pytree, static


@pytree
class Spec:
    """The sizes of a world, which an agent is given before its first step.

    A user's world sets the first three, and `available` if it needs to.

    Attributes:
      capacity: S, the rows of an agent's tables, if the observations are the numbers from 0 to
        S - 1. Otherwise 0, and a planner then needs a representation.
      n_actions: A.
      branching: K, an upper bound on the next states of any state-action pair. It only sizes the
        table of counts: no confidence set relies on it.
      mean_rewards: Each pair's mean reward. Only an agent with `known_rewards` is given them.
      crowded: The few states with more than K next states. Only some built-in agents are given
        them; for any other, K covers every state.
      reachable: False for each state that cannot be reached from the start, which an agent should
        leave out of its plans. None if it should plan for every state.
      available: False for each action that a state lacks, which an agent must not play. None if
        every state has every action. A planner reads it from its `Counts`.
      noise_scale: None if rewards lie in [0, 1]. Otherwise only their means do, and a reward less
        its mean is sub-Gaussian with this σ: one for each pair, or one number for all.

    Example:
      >>> spec = js.envs.river_swim(6).spec
      >>> spec.capacity, spec.n_actions, spec.branching
      (6, 2, 3)
    """

    capacity: int = static()
    n_actions: int = static()
    branching: int = static()
    mean_rewards: Float[Array, "S A"] | None = None
    crowded: Int[Array, " W"] | None = None
    reachable: Bool[Array, " S"] | None = None
    available: Bool[Array, "S A"] | None = None
    noise_scale: Float[Array, "*pairs"] | None = None


class Outcome(NamedTuple):
    """What one step of a world gives. Agents see the first two, and regret uses the others.

    Attributes:
      observation: What the agent sees next.
      reward: The step's reward, in [0, 1] unless the world's `Spec` has a `noise_scale`.
      mean_reward: Its expectation, given the world's state and the action.
      gap: The action's Bellman gap, g* + h*(s) - r(s, a) - Σ p(y | s, a) h*(y), for the optimal
        gain g* and bias h*. The gaps add up to `gap_regret`. Give 0 if they are unknown.
    """

    observation: Array
    reward: Float[Array, ""]
    mean_reward: Float[Array, ""]
    gap: Float[Array, ""]


class World(Protocol):
    """An environment that never ends: each action gives an observation and a reward.

    Most users need only `js.envs.tabular` or `js.envs.from_function`. For a class that implements
    this protocol, `js.check_env` names the usual faults, and a run that meets a reward or an
    observation out of range is refused.

    These parts are optional:

    - `describe()` gives a dict with the world's "name", for results.
    - `is_markov(model)` says whether a representation is Markov in this world.
    - `units`, if it is a `Units`, maps rewards in [0, 1] to the user's. `gain` and all results are
      then in those, and `unit_gain` may give g* in [0, 1].
    - A subclass of `Declared` can make promises, such as binary rewards, and so run faster.
    """

    @property
    def spec(self) -> Spec:
        """The sizes, for an agent that takes observations as states."""

    @property
    def gain(self) -> Any:
        """The optimal average reward from the start, g*, as a scalar; or None if it is unknown."""

    @property
    def gap_scale(self) -> Any:
        """A power of two that no Bellman gap exceeds in size. Gaps are summed in fixed point."""

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        """Starts a run.

        Args:
          key: A random key for this call.

        Returns:
          The first state, which is any pytree of arrays, and the first observation.
        """

    def step(self, state: Any, action: Int[Array, ""], key: jax.Array) -> tuple[Any, Outcome]:
        """Takes one step.

        Args:
          state: From `init`, or from the last call.
          action: A number from 0 to A - 1.
          key: A random key for this call.

        Returns:
          The next state, with the same shapes and types, and what the step gave.
        """


def check_world(env: Any) -> None:
    """Refuses anything but one world."""
    if not hasattr(env, "step"):
        raise TypeError(f"env is a {type(env).__name__}, not a world; make one with js.envs")
    if np.ndim(env.gap_scale):
        raise ValueError("env is a stack of worlds; run it with jax.vmap over simulate")


def check_bounded(name: str, noise_scale: Array | None) -> None:
    """Refuses Gaussian rewards, for the agent or the part that has this `name`."""
    if noise_scale is not None:
        raise ValueError(
            f"{name} assumes rewards in a bounded range, and has no form for Gaussian noise; use "
            'ucrl2, tight_ucrl or psrl, or give the world noise="bernoulli"'
        )


def no_common_action(name: str) -> ValueError:
    """The error for a representation of this `name`, one of whose states can offer no action."""
    return ValueError(
        f"{name!r} has one state for states of the world that have no available action in common; "
        "refine it so that it tells them apart, as with js.representations.product"
    )


def noise_if_hidden(noise_scale: Array) -> Array:
    """One σ for an agent that does not see the state, whose mean rewards vary within [0, 1] too."""
    xp = numpy_for(noise_scale)
    return xp.asarray(xp.hypot(noise_scale.max(), 0.5), np.float32)


def check_states(spec: Spec) -> Spec:
    """`spec`, if its world's observations can index a table."""
    if not spec.capacity:
        raise ValueError(
            "this world's observations are not state numbers; "
            "give a planner a representation, with js.agents.on or js.agents.select"
        )
    return spec
