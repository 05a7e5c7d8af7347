"""The finite world: a solved MDP whose tables can be stepped inside `jit`.

`envs/building.py` computes those tables.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, Real, Shaped, UInt32
from scipy import sparse

from jaxrl_sel._util.checks import check_size
from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.accounting.accounts import (
    Accounts,
)
from jaxrl_sel.accounting.units import InUnits, Units
from jaxrl_sel.core.internal.chains import MAX_SLOTS, Chain
from jaxrl_sel.core.traits import Declared, Entries, WorldTraits
from jaxrl_sel.core.world import Outcome, Spec
from jaxrl_sel.counts.crowded import Crowding
from jaxrl_sel.envs.alias import draw
from jaxrl_sel.envs.gaussian import GaussianNoise
from jaxrl_sel.exact.table import Table
from jaxrl_sel.ops.indexing import at, once
from jaxrl_sel.ops.random import normal

MAX_STATES = 10**6
MAX_ENTRIES = 2**26  # of a transition table, S·A·K
_MAX_SHOWN = 2500  # the largest grid, in cells, whose map a notebook prints


@pytree
class FiniteWorld(Declared, InUnits):
    """A finite MDP, of which the agent sees either the state or an observation of it.

    The factories of `js.envs` make these. `rewards`, `payouts`, `gain`, `span` and `gaps` are
    float64, in the user's units. Agents receive rewards rescaled to [0, 1]. The gain, the span and
    the gaps are those of the states that can be reached from the start. In every table, an action
    that is not `available` is a copy of the first available one in its state.

    Attributes:
      successors: each pair's next states, likeliest first, with -1 in unused slots.
      probabilities: the probability of each of those next states, in float64.
      rewards: the mean rewards r(s, a).
      payouts: the mean rewards r(s, a, s') of the `successors`, or None if they do not depend on
        the next state.
      unit_rewards: `rewards` rescaled to [0, 1].
      unit_payouts: `payouts` rescaled to [0, 1], or None.
      units: the map between [0, 1] and the user's units.
      accounts: the tables with which a run adds up its rewards and gaps exactly.
      start: the distribution of the first state, in float64.
      observations: the number or vector that the agent sees in each state, or None if it sees
        the state.
      reachable: whether each observation can occur, or None if agents plan for all of them.
      state_gain: the optimal gain of an agent that sees the state.
      bias: the optimal bias h of an agent that sees the state. It is 0 in unreachable states.
      span: max h - min h.
      gaps: the Bellman gaps g* + h(s) - r(s, a) - P(s, a)·h. They are 0 in unreachable states.
      gap_scale: a power of two that bounds the size of the gaps, for rewards in [0, 1].
      trap: a reachable state from which the best rewards can no longer be reached, or -1.
      moves: all that a step reads, with a row for each of the W slots of each pair's alias table.
        Columns 0 to 2 are the slot's threshold and its two next states. Columns 3 and 4 are the
        float32 bits of the pair's rescaled mean reward and gap. With `payouts`, columns 5 and 6
        are the bits of the `unit_payouts` of the two next states.
      start_edges: the cumulative distribution of the first state, scaled to 32 bits.
      parameters: the numbers that its factory was given.
      n_observations: the number of observations O if they are integers from 0, and otherwise 0.
      branching: the largest number of next states of any pair that agents plan for.
      knows_gain: whether `state_gain` is g*, which it need not be if the state is hidden.
      noise: "none" if a reward equals its mean, "bernoulli" if agents receive 0 or 1, or
        "gaussian".
      name: its name in titles and tables.
      cells: the state of each cell of a grid, with -1 in walls. None if it is not a grid.
      crowding: its crowded states, the few that have many next states, or None.
      origins: each state's number in the file or the environment that it came from, or None.
      widened: whether it is a stack in which some world's counts get more slots for each pair
        than they would outside the stack.
      available: whether each state has each action, or None if all have all.
      available_by_observation: the same for each observation, if agents do not see the state.
      gaussian: the scales of its Gaussian noise, or None.
      penalty: a pair s·A + a whose reward is so low that agents see the others as equal, or None.
    """

    successors: Int[Array, "S A K"]
    probabilities: Float[Array, "S A K"]
    rewards: Float[Array, "S A"]
    payouts: Float[Array, "S A K"] | None
    unit_rewards: Float[Array, "S A"]
    unit_payouts: Float[Array, "S A K"] | None
    units: Units
    accounts: Accounts
    start: Float[Array, " S"]
    observations: Real[Array, "S ..."] | None
    reachable: Bool[Array, " O"] | None
    state_gain: float
    bias: Float[Array, " S"]
    span: Number
    gaps: Float[Array, "S A"]
    gap_scale: Number
    trap: Any
    moves: UInt32[Array, "S*A*W columns"]
    start_edges: UInt32[Array, " S"]
    parameters: Mapping[str, Number]
    n_observations: int = static()
    branching: int = static()
    knows_gain: bool = static()
    noise: str = static()
    name: str = static()
    cells: Int[Array, "height width"] | None = None
    crowding: Crowding | None = None
    origins: Int[Array, " S"] | None = None
    widened: bool = static(default=False)
    available: Bool[Array, "S A"] | None = None
    available_by_observation: Bool[Array, "O A"] | None = None
    gaussian: GaussianNoise | None = None
    penalty: Any = None

    @property
    def gain(self) -> float | None:
        """The optimal average reward g*, or None if the state is hidden and g* is unknown."""
        return self.state_gain if self.knows_gain else None

    @property
    def n_states(self) -> int:
        """The number of states, S."""
        return self.unit_rewards.shape[-2]

    @property
    def n_actions(self) -> int:
        """The number of actions, A."""
        return self.unit_rewards.shape[-1]

    @property
    def noise_scale(self) -> Float[Array, "S A"] | None:
        """The standard deviation of each pair's Gaussian noise in the user's units, or None."""
        return None if self.gaussian is None else self.gaussian.scale

    @property
    def spec(self) -> Spec:
        """What an agent knows of the world before its first step."""
        size = self.n_observations
        hidden = self.observations is not None
        return Spec(
            size,
            self.n_actions,
            size if hidden else self.branching,
            None if hidden else self.unit_rewards,
            reachable=self.reachable,
            available=self.available_by_observation if hidden else self.available,
            noise_scale=None if self.gaussian is None else self.gaussian.declared,
        )

    @property
    def traits(self) -> WorldTraits:
        """The facts that the engine may rely on."""
        fixed = self.noise == "none" and self.observations is None and self.payouts is None
        return WorldTraits(
            binary_rewards=self.noise == "bernoulli",
            fixed_rewards=self.unit_rewards if fixed else None,
            n_states=self.n_states,
            units=self.units,
            accounts=self.accounts,
            step=self.step_with_entries,
            chain=self.chain,
            crowding=self.crowding,
            trap=self.trap,
            penalty=self.penalty,
            finite=True,
        )

    def chain(self) -> Chain | None:
        """Gives the alias tables in the form from which a GPU samples many steps at once.

        Returns:
          A `Chain` whose nodes are the states, or None if the world is too large for one.
        """
        if len(self.moves) > MAX_SLOTS:
            return None
        slots = self.moves.reshape(self.n_states, self.n_actions, -1, self.moves.shape[-1])
        states = np.arange(self.n_states, dtype=np.int32)
        return Chain(states, None, slots[..., 0], slots[..., 1:3].astype(np.int32))

    def init(self, key: jax.Array) -> tuple[Int[Array, ""], Array]:
        """Draws the first state from `start`.

        Args:
          key: a random key.

        Returns:
          The state and its observation.
        """
        bits = jnp.maximum(jax.random.bits(key, (), np.uint32), 1)
        state = (bits > self.start_edges).sum(dtype=np.int32)
        return state, self.observe(state)

    def step(
        self, state: Int[Array, ""], action: Int[Array, ""], key: jax.Array
    ) -> tuple[Int[Array, ""], Outcome]:
        """Draws the next state and the reward, in constant time.

        Args:
          state: the current state.
          action: the action played.
          key: a random key.

        Returns:
          The next state, and the step's `Outcome`, whose mean reward is in [0, 1].
        """
        return self.step_with_entries(state, action, key)[:2]

    def step_with_entries(
        self, state: Int[Array, ""], action: Int[Array, ""], key: jax.Array
    ) -> tuple[Int[Array, ""], Outcome, Entries]:
        """Takes a `step`, and says what it adds to the run's totals.

        Args:
          state: the current state.
          action: the action played.
          key: a random key.

        Returns:
          The next state, the `Outcome`, and the step's entry for each total of `accounts`.
        """
        transition_bits, reward_bits = jax.random.bits(key, (2,), np.uint32)
        width = len(self.moves) // self.unit_rewards.size
        pair = (state * self.n_actions + action).astype(np.uint32)
        row = at(self.moves, slot := pair * width + transition_bits % width)
        mean, gap = (jax.lax.bitcast_convert_type(row[i], np.float32) for i in (3, 4))
        reward, entry = mean, pair
        if self.payouts is not None:
            below = transition_bits < row[0]
            reward = jax.lax.bitcast_convert_type(jnp.where(below, row[5], row[6]), np.float32)
            entry = 2 * slot + (~below).astype(np.uint32)
        if self.noise == "bernoulli":
            success = (reward_bits >> 8).astype(np.float32) * 2.0**-24 < reward
            reward, entry = success.astype(np.float32), success.astype(np.uint32)
        entries = {"reward": entry, "mean": pair, "gap": pair}
        if self.gaussian is not None:
            deviation = once(normal(reward_bits))
            reward = once(
                reward + deviation * at(jnp.float32(self.gaussian.unit_scale).ravel(), pair)
            )
            entries["noise"] = deviation * at(jnp.float32(self.gaussian.scale).ravel(), pair)
        next_state = draw(row[:3], transition_bits)
        outcome = Outcome(self.observe(next_state), reward, mean, gap)
        return next_state, outcome, entries

    def observe(self, state: Int[Array, ""]) -> Array:
        """Gives what the agent sees in a state.

        Args:
          state: a state of the world.

        Returns:
          Its row of `observations`, or the state itself if there is no such table.
        """
        return state if self.observations is None else at(self.observations, state)

    def describe(self) -> dict[str, Any]:
        """Lists the facts that are stored with results.

        Returns:
          Its name, sizes, noise, parameters and span, its trap if it has one, and its number of
          pairs if some are not available.
        """
        sizes = {"n_states": self.n_states, "n_actions": self.n_actions}
        parameters = {name: float(value) for name, value in self.parameters.items()}
        return {
            "name": self.name,
            **sizes,
            **({} if self.available is None else {"n_pairs": int(self.available.sum())}),
            "noise": self.noise,
            **({} if self.gaussian is None else {"noise_scale": float(self.gaussian.scale.max())}),
            **parameters,
            "span": float(self.span),
            **({"trap": int(self.trap)} if self.trap >= 0 else {}),
        }

    def __repr__(self) -> str:
        return f"<{self.name}: {self.n_states} states, {self.n_actions} actions>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """In a notebook, a grid also shows its map."""
        printer.text(repr(self))
        if self.cells is not None and self.cells.size <= _MAX_SHOWN:
            rows = np.append(self.marks, "#")[self.cells]
            printer.text("".join("\n" + " ".join(row) for row in rows))

    @property
    def marks(self) -> Shaped[np.ndarray, " S"]:
        """Each state's letter on a map: G for a goal, S a start, g a decoy, and otherwise a dot."""
        reward, start = np.asarray(self.rewards)[:, 0], np.asarray(self.start)
        return np.select([reward == 1, start > 0, reward > 0], ["G", "S", "g"], ".")

    def table(self) -> Table:
        """Gives the MDP on the host, in float64 and in the user's units.

        Returns:
          A `Table` with the sparse matrix `transitions` [S·A, S], whose row s·A + a is P(s, a), the
          mean `rewards` [S, A], and the distribution `start` [S]. An unavailable action is a copy
          of the first available one in its state.
        """
        if self.rewards.ndim != 2:
            raise ValueError("this takes one world; only jax.vmap takes a stack of them")
        probabilities = np.asarray(self.probabilities, float).reshape(self.rewards.size, -1)
        rows, slots = probabilities.nonzero()
        columns = np.asarray(self.successors).reshape(probabilities.shape)[rows, slots]
        weights = probabilities[rows, slots] / probabilities.sum(1)[rows]
        matrix = sparse.csr_array((weights, (rows, columns)), (self.rewards.size, self.n_states))
        return Table(matrix, np.asarray(self.rewards, float), np.asarray(self.start, float))


def check_world_size(n_states: int, n_actions: int, branching: int) -> None:
    """Refuse a world that is too large, before its tables are made."""
    check_size("the state space", (n_states,), MAX_STATES)
    check_size("the transition table", (n_states, n_actions, branching), MAX_ENTRIES)
