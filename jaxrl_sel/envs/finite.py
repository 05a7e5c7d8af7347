"""The finite world: a solved table that can be stepped inside `jit`."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxrl_sel.core.checks import check_size, one_of
from jaxrl_sel.core.crowded import Crowding, crowding_of
from jaxrl_sel.core.protocols import Outcome, Spec
from jaxrl_sel.core.tables import at
from jaxrl_sel.core.trees import Array, Number, pytree, static
from jaxrl_sel.core.units import InUnits, Units
from jaxrl_sel.envs.alias import alias_table, draw
from jaxrl_sel.exact.gain import find_trap, solve_table
from jaxrl_sel.exact.table import Table

MAX_STATES = 10**6
MAX_ENTRIES = 2**26
_MAX_SHOWN = 2500  # cells
_PLAIN = Units(np.float64(0), np.float64(1))


@pytree
class FiniteWorld(InUnits):
    """A finite MDP, seen whole or through an observation of its state.

    Its `rewards`, `gain`, `span` and `gaps` are in the user's units. What it pays is in [0, 1].

    Attributes:
      successors: [S, A, K] next states, likeliest first, and -1 in unused slots.
      probabilities: [S, A, K] float64.
      unit_rewards: [S, A] float64 means, in [0, 1].
      payouts: [S, A, K] the same for each next state, or None if they do not depend on it.
      units: what those stand for.
      start: [S] float64, the distribution of the first state.
      observations: [S] or [S, D] what the agent sees of each state, or None if it sees the state.
      unit_gain: g* on their scale, or None if the state is hidden and g* is unknown.
      span: of the optimal bias, for an agent that sees the state.
      gaps: [S, A] Bellman gaps, for an agent that sees the state.
      gap_scale: a power of two that no gap on that scale exceeds in size.
      trap: a state that can be reached, and from which less can be earned for ever; or -1.
      moves: [S·A·W, 5] uint32, all that a step reads: a slot of the pair's alias table, then the
        float32 bits of its mean reward and its gap. Any `payouts` of its two outcomes follow.
      start_edges: [S] uint32: a random word above the first s of them starts in state s.
      parameters: the numbers that its factory was given.
      n_observations: how many there are, if they are numbers from 0, and otherwise 0.
      noise: "none" pays the mean reward, and "bernoulli" pays 1 with that probability.
      name: for titles and tables.
      cells: [H, W] the state of each cell of a grid, and -1 in walls. None if it is no grid.
      crowding: its few states with many next states, if it has such.
      origins: [S] each state's number in the file or the environment that it came from, or None.
    """

    successors: Array
    probabilities: Array
    unit_rewards: Array
    payouts: Array | None
    units: Units
    start: Array
    observations: Array | None
    unit_gain: Number | None
    span: Number
    gaps: Array
    gap_scale: Number
    trap: Number
    moves: Array
    start_edges: Array
    parameters: Mapping[str, Number]
    n_observations: int = static()
    noise: str = static()
    name: str = static()
    cells: Array | None = None
    crowding: Crowding | None = None
    origins: Array | None = None
    bounded_rewards = True

    @property
    def rewards(self) -> Array:
        """[S, A] the mean rewards."""
        return self.units.restored(self.unit_rewards)

    @property
    def n_states(self) -> int:
        return self.unit_rewards.shape[-2]

    @property
    def n_actions(self) -> int:
        return self.unit_rewards.shape[-1]

    @property
    def spec(self) -> Spec:
        size = self.n_observations
        if self.observations is not None:
            return Spec(size, self.n_actions, size)
        return Spec(size, self.n_actions, self.successors.shape[-1], self.unit_rewards)

    @property
    def binary_rewards(self) -> bool:
        return self.noise == "bernoulli"

    @property
    def fixed_rewards(self) -> Array | None:
        fixed = self.noise == "none" and self.observations is None and self.payouts is None
        return self.unit_rewards if fixed else None

    @property
    def definition(self) -> Any:
        """What makes it this world, apart from all that is worked out from that."""
        rewards = self.unit_rewards if self.payouts is None else self.payouts
        return (
            self.successors,
            self.probabilities,
            rewards,
            self.units,
            self.start,
            self.observations,
        )

    def init(self, key: jax.Array) -> tuple[Array, Array]:
        word = jnp.maximum(jax.random.bits(key, (), np.uint32), 1)
        state = (word > self.start_edges).sum(dtype=np.int32)
        return state, self.observe(state)

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Outcome]:
        move, pay = jax.random.bits(key, (2,), np.uint32)
        width = len(self.moves) // self.unit_rewards.size
        pair = (state * self.n_actions + action).astype(np.uint32)
        row = at(self.moves, pair * width + move % width)
        mean, gap = (jax.lax.bitcast_convert_type(row[i], np.float32) for i in (3, 4))
        reward = mean
        if self.payouts is not None:
            reward = jax.lax.bitcast_convert_type(
                jnp.where(move < row[0], row[5], row[6]), np.float32
            )
        if self.noise == "bernoulli":
            reward = ((pay >> 8).astype(np.float32) * 2.0**-24 < reward).astype(np.float32)
        following = draw(row[:3], move)
        return following, Outcome(self.observe(following), reward, mean, gap)

    def observe(self, state: Array) -> Array:
        return state if self.observations is None else at(self.observations, state)

    def describe(self) -> dict[str, Any]:
        """What results record of it."""
        sizes = {"n_states": self.n_states, "n_actions": self.n_actions}
        parameters = {name: float(value) for name, value in self.parameters.items()}
        return {
            "name": self.name,
            **sizes,
            "noise": self.noise,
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
    def marks(self) -> np.ndarray:
        """[S] each state's letter on a map."""
        paid, start = np.asarray(self.unit_rewards)[:, 0], np.asarray(self.start)
        return np.select([paid == 1, start > 0, paid > 0], ["G", "S", "g"], ".")

    def table(self) -> Table:
        """The MDP on the host."""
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


def finite_world(
    table: Table,
    name: str,
    noise: str,
    parameters: Mapping[str, float] | None = None,
    observations: np.ndarray | None = None,
    payouts: np.ndarray | None = None,
    units: Units = _PLAIN,
) -> FiniteWorld:
    """Solve a valid table with rewards in [0, 1], and lay it out for stepping.

    Stored zeros keep their slots, so that a factory's shapes do not depend on its probabilities.
    Any `payouts` are those of its stored entries.
    """
    one_of("noise", noise, ("none", "bernoulli"))
    matrix, (n_states, n_actions) = table.transitions, table.rewards.shape
    widths = np.diff(matrix.indptr)
    check_world_size(n_states, n_actions, widths.max())
    used = np.arange(widths.max()) < widths[:, None]

    def in_slots(entries: np.ndarray, order: Any = None) -> np.ndarray:
        rows = np.zeros(used.shape, entries.dtype)
        rows[used] = entries
        return rows if order is None else np.take_along_axis(rows, order, 1)

    order = np.argsort(-in_slots(matrix.data), axis=1, kind="stable")
    successors = in_slots(matrix.indices.astype(np.int32), order)
    probabilities = in_slots(matrix.data, order)

    matrix = matrix.copy()
    matrix.eliminate_zeros()
    optimum = solve_table(table._replace(transitions=matrix))
    edges = np.cumsum(table.start)
    slots = alias_table(np.broadcast_to(np.arange(used.shape[1]), used.shape), probabilities)
    rows, outcomes = np.arange(len(used))[:, None, None], slots[..., 1:].copy()
    slots[..., 1:] = successors[rows, outcomes]
    bits = np.dstack([table.rewards, optimum.gaps]).astype(np.float32).view(np.uint32)
    words = [slots, bits.reshape(-1, 1, 2).repeat(slots.shape[1], 1)]
    if payouts is not None:
        payouts = in_slots(payouts, order)
        words.append(payouts.astype(np.float32).view(np.uint32)[rows, outcomes])
    moves = np.concatenate(words, -1)
    return FiniteWorld(
        successors=np.where(probabilities > 0, successors, -1).reshape(n_states, n_actions, -1),
        probabilities=probabilities.reshape(n_states, n_actions, -1),
        unit_rewards=table.rewards,
        payouts=None if payouts is None else payouts.reshape(n_states, n_actions, -1),
        units=units,
        start=table.start,
        observations=observations,
        unit_gain=np.float64(optimum.gain),
        span=units.width * np.ptp(optimum.bias),
        gaps=(units.width * optimum.gaps).astype(np.float32),
        gap_scale=np.float32(2 ** np.ceil(np.log2(max(1, np.abs(optimum.gaps).max())))),
        trap=np.int32(find_trap(table._replace(transitions=matrix), optimum)),
        moves=moves.reshape(-1, moves.shape[-1]),
        start_edges=np.rint(edges / edges[-1] * (2**32 - 1)).astype(np.uint32),
        parameters={key: np.float64(value) for key, value in (parameters or {}).items()},
        n_observations=n_states if observations is None else _count(observations),
        noise=noise,
        name=name,
        crowding=crowding_of(widths.reshape(n_states, -1)) if observations is None else None,
    )


def _count(observations: np.ndarray) -> int:
    numbered = observations.ndim == 1 and observations.dtype.kind == "i" and observations.min() >= 0
    return int(observations.max()) + 1 if numbered else 0
