"""The finite world: a solved table that can be stepped inside `jit`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from jaxrl_sel._util.checks import check_size, flag, one_of
from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.accounting.accounts import (
    Accounts,
    digits_needed,
    digits_of,
    finest_difference,
    scales_for,
)
from jaxrl_sel.accounting.units import InUnits, Units
from jaxrl_sel.core.internal.chains import MAX_SLOTS, Chain
from jaxrl_sel.core.traits import Declared, Entries, WorldTraits
from jaxrl_sel.core.world import Outcome, Spec
from jaxrl_sel.counts.crowded import Crowding, crowding_of
from jaxrl_sel.envs.alias import alias_table, draw, tiled
from jaxrl_sel.exact.gain import find_trap, solve_table
from jaxrl_sel.exact.table import Table, reachable
from jaxrl_sel.ops.indexing import at

MAX_STATES = 10**6
MAX_ENTRIES = 2**26
_MAX_SHOWN = 2500  # cells
_MAX_GAP = 1e36  # just within float32
_USUAL_GAPS = 2**7  # gaps up to so many times the largest reward take no further digit


@pytree
class FiniteWorld(Declared, InUnits):
    """A finite MDP, seen whole or through an observation of its state.

    Its `rewards`, `payouts`, `gain`, `span` and `gaps` are float64 in the user's units. Agents are
    paid in [0, 1]. Only the states that can be reached from the start are solved for.

    Attributes:
      successors: [S, A, K] next states, likeliest first, and -1 in unused slots.
      probabilities: [S, A, K] float64.
      rewards: [S, A] means.
      payouts: [S, A, K] the same for each next state, or None if they do not depend on it.
      unit_rewards: [S, A] `rewards` in [0, 1].
      unit_payouts: [S, A, K] `payouts` in [0, 1], or None.
      units: what those stand for.
      accounts: how a run's totals are kept.
      start: [S] float64, the distribution of the first state.
      observations: [S] or [S, D] what the agent sees of each state, or None if it sees the state.
      reachable: as in `Spec`, for each observation.
      state_gain: g* for an agent that sees the state.
      span: of the optimal bias, for an agent that sees the state.
      gaps: [S, A] Bellman gaps, for an agent that sees the state. 0 where it cannot be reached.
      gap_scale: a power of two that no gap exceeds in size, with rewards in [0, 1].
      trap: a state that can be reached, and from which less can be earned for ever; or -1.
      moves: [S·A·W, 5] uint32, all that a step reads: a slot of the pair's alias table, then the
        float32 bits of its mean reward and its gap. Any `payouts` of its two outcomes follow.
      start_edges: [S] uint32: a random word above the first s of them starts in state s.
      parameters: the numbers that its factory was given.
      n_observations: how many there are, if they are numbers from 0, and otherwise 0.
      branching: the most next states of a pair that agents are told of.
      knows_gain: whether `state_gain` is its g*, which it need not be if the state is hidden.
      noise: "none" pays the mean reward, and "bernoulli" pays 1 with that probability.
      name: for titles and tables.
      cells: [H, W] the state of each cell of a grid, and -1 in walls. None if it is no grid.
      crowding: its few states with many next states, if it has such.
      origins: [S] each state's number in the file or the environment that it came from, or None.
      widened: whether it is a stack in which agents give some world more slots a pair than alone.
    """

    successors: Array
    probabilities: Array
    rewards: Array
    payouts: Array | None
    unit_rewards: Array
    unit_payouts: Array | None
    units: Units
    accounts: Accounts
    start: Array
    observations: Array | None
    reachable: Array | None
    state_gain: Number
    span: Number
    gaps: Array
    gap_scale: Number
    trap: Number
    moves: Array
    start_edges: Array
    parameters: Mapping[str, Number]
    n_observations: int = static()
    branching: int = static()
    knows_gain: bool = static()
    noise: str = static()
    name: str = static()
    cells: Array | None = None
    crowding: Crowding | None = None
    origins: Array | None = None
    widened: bool = static(default=False)

    @property
    def gain(self) -> Number | None:
        """g*, or None if the state is hidden and g* is unknown."""
        return self.state_gain if self.knows_gain else None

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
            return Spec(size, self.n_actions, size, reachable=self.reachable)
        return Spec(
            size, self.n_actions, self.branching, self.unit_rewards, reachable=self.reachable
        )

    @property
    def traits(self) -> WorldTraits:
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
        )

    def chain(self) -> Chain | None:
        """Its moves as a chain whose nodes are its states, unless it is too large for one."""
        if len(self.moves) > MAX_SLOTS:
            return None
        slots = self.moves.reshape(self.n_states, self.n_actions, -1, self.moves.shape[-1])
        states = np.arange(self.n_states, dtype=np.int32)
        return Chain(states, None, slots[..., 0], slots[..., 1:3].astype(np.int32))

    def init(self, key: jax.Array) -> tuple[Array, Array]:
        word = jnp.maximum(jax.random.bits(key, (), np.uint32), 1)
        state = (word > self.start_edges).sum(dtype=np.int32)
        return state, self.observe(state)

    def step(self, state: Array, action: Array, key: jax.Array) -> tuple[Array, Outcome]:
        return self.step_with_entries(state, action, key)[:2]

    def step_with_entries(
        self, state: Array, action: Array, key: jax.Array
    ) -> tuple[Array, Outcome, Entries]:
        """`step`, and the rows of its `accounts` that the step adds."""
        move, pay = jax.random.bits(key, (2,), np.uint32)
        width = len(self.moves) // self.unit_rewards.size
        pair = (state * self.n_actions + action).astype(np.uint32)
        row = at(self.moves, slot := pair * width + move % width)
        mean, gap = (jax.lax.bitcast_convert_type(row[i], np.float32) for i in (3, 4))
        reward, entry = mean, pair
        if self.payouts is not None:
            first = move < row[0]
            reward = jax.lax.bitcast_convert_type(jnp.where(first, row[5], row[6]), np.float32)
            entry = 2 * slot + (~first).astype(np.uint32)
        if self.noise == "bernoulli":
            won = (pay >> 8).astype(np.float32) * 2.0**-24 < reward
            reward, entry = won.astype(np.float32), won.astype(np.uint32)
        following = draw(row[:3], move)
        outcome = Outcome(self.observe(following), reward, mean, gap)
        return following, outcome, {"reward": entry, "mean": pair, "gap": pair}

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
        paid, start = np.asarray(self.rewards)[:, 0], np.asarray(self.start)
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
    units: Units | None = None,
    *,
    n_observations: int | None = None,
    show_unreachable: bool = False,
) -> FiniteWorld:
    """Solve a valid table, and lay it out for stepping.

    Stored zeros keep their slots, so that a factory's shapes do not depend on its probabilities.

    Args:
      table: the MDP, in the user's units.
      name: for titles and tables.
      noise: "none" or "bernoulli".
      parameters: the numbers that its factory was given.
      observations: [S] or [S, D] what the agent sees in place of each state.
      payouts: what each stored entry of the table pays, if that depends on the next state.
      units: by default, `Units.default` of the rewards that can be paid.
      n_observations: how many there are, if some of the last never occur.
      show_unreachable: whether agents plan for the states that cannot be reached, too.
    """
    bernoulli = one_of("noise", noise, ("none", "bernoulli")) == "bernoulli"
    matrix, pairs = table.transitions, table.rewards.shape
    widths = np.diff(matrix.indptr)
    check_world_size(pairs[0], pairs[1], widths.max())
    used = np.arange(widths.max()) < widths[:, None]

    def in_slots(entries: np.ndarray, order: Any = None) -> np.ndarray:
        rows = np.zeros(used.shape, entries.dtype)
        rows[used] = entries
        return rows if order is None else np.take_along_axis(rows, order, 1)

    order = np.argsort(-in_slots(matrix.data), axis=1, kind="stable")
    successors = in_slots(matrix.indices.astype(np.int32), order)
    probabilities = in_slots(matrix.data, order)
    payouts = None if payouts is None else in_slots(payouts, order)

    reached = reachable(matrix, table.start)
    told = reached | flag("show_unreachable", show_unreachable)
    possible = (probabilities > 0) & reached.repeat(pairs[1])[:, None]
    payable = table.rewards[reached].ravel() if payouts is None else payouts[possible]
    units = units or Units.default(payable, bernoulli=bernoulli)
    unit_rewards = np.clip(units.scaled(table.rewards), 0, 1)
    gain, span, gaps, trap = _solved(table, reached)
    if (widest := abs(gaps).max()) > _MAX_GAP * min(1, units.width):
        raise ValueError(
            f"one action in this world costs {widest:.1e} in the long run, which is too much to "
            "add up. Its best states are all but out of reach; make the way there likelier"
        )

    widths = widths.reshape(pairs) * told[:, None]
    slots = _alias_slots(probabilities, told.repeat(pairs[1]), widths.max())
    outcomes = np.arange(len(used))[:, None, None], slots[..., 1:].copy()
    slots[..., 1:] = successors[outcomes]
    bits = np.dstack([unit_rewards, gaps / units.width]).astype(np.float32).view(np.uint32)
    words = [slots, bits.reshape(-1, 1, 2).repeat(slots.shape[1], 1)]
    paid = unit_payouts = None
    if payouts is not None:
        unit_payouts = np.clip(units.scaled(payouts), 0, 1)
        words.append(unit_payouts.astype(np.float32).view(np.uint32)[outcomes])
        paid = np.where(possible, payouts, 0)[outcomes].ravel()
    if bernoulli:
        paid = np.array([units.low, units.top])
        payable = np.append(payable, paid)
    moves, edges = np.concatenate(words, -1), np.cumsum(table.start)

    if n_observations is None:
        n_observations = pairs[0] if observations is None else _count(observations)
    if observations is not None:
        told = np.isin(np.arange(n_observations), observations[told]) | show_unreachable
    return FiniteWorld(
        successors=np.where(probabilities > 0, successors, -1).reshape(*pairs, -1),
        probabilities=probabilities.reshape(*pairs, -1),
        rewards=table.rewards,
        payouts=None if payouts is None else payouts.reshape(*pairs, -1),
        unit_rewards=unit_rewards,
        unit_payouts=None if unit_payouts is None else unit_payouts.reshape(*pairs, -1),
        units=units,
        accounts=_accounts(payable, paid, table.rewards * reached[:, None], gaps, gain),
        start=table.start,
        observations=observations,
        reachable=None if told.all() else told,
        state_gain=np.float64(gain),
        span=np.float64(span),
        gaps=gaps,
        gap_scale=np.float32(2 ** np.ceil(np.log2(max(1, abs(gaps).max() / units.width)))),
        trap=np.int32(trap),
        moves=moves.reshape(-1, moves.shape[-1]),
        start_edges=np.rint(edges / edges[-1] * (2**32 - 1)).astype(np.uint32),
        parameters={key: np.float64(value) for key, value in (parameters or {}).items()},
        n_observations=n_observations,
        branching=int(widths.max()),
        knows_gain=True,
        noise=noise,
        name=name,
        crowding=_crowding(widths, told) if observations is None else None,
    )


def _solved(table: Table, reached: np.ndarray) -> tuple[float, float, np.ndarray, int]:
    """The gain, the span, the gaps [S, A] and the trap, from the states `reached` [S] alone."""
    part, gaps = table.within(reached), np.zeros(table.rewards.shape)
    optimum = solve_table(part)
    gaps[reached], trap = optimum.gaps, find_trap(part, optimum)
    trap = -1 if trap < 0 else np.flatnonzero(reached)[trap]
    return optimum.gain, np.ptp(optimum.bias), gaps, trap


def _alias_slots(probabilities: np.ndarray, told: np.ndarray, branching: int) -> np.ndarray:
    """`alias_table` of the places in each row [P, K]. No other row changes the `told` [P] ones."""
    places = np.broadcast_to(np.arange(probabilities.shape[1]), probabilities.shape)
    slots = alias_table(places, probabilities)
    if branching < probabilities.shape[1]:
        narrow = alias_table(places[told, :branching], probabilities[told, :branching])
        slots[told] = tiled(narrow, slots.shape[1])
    return slots


def _crowding(widths: np.ndarray, told: np.ndarray) -> Crowding | None:
    """From the number of next states [S, A] of each pair, among the states that are `told` [S]."""
    if (crowding := crowding_of(widths[told])) is None:
        return None
    return replace(crowding, states=np.flatnonzero(told).astype(np.int32)[crowding.states])


def _accounts(
    payable: np.ndarray, paid: np.ndarray | None, means: np.ndarray, gaps: np.ndarray, gain: float
) -> Accounts:
    """The accounts of a table.

    Args:
      payable: the rewards that can be paid, which decide the digits.
      paid: [E] the reward of each entry of `step_with_entries`, or None if that is the pair.
      means: [S, A] mean rewards.
      gaps: [S, A] Bellman gaps.
      gain: g*.
    """
    largest, widest = abs(payable).max(), abs(gaps).max()
    n_digits = digits_needed(max(largest, widest / _USUAL_GAPS), finest_difference(payable))
    terms = {"reward": means} if paid is None else {"reward": paid, "mean": means}
    scales = dict.fromkeys(terms, scales_for(largest, n_digits))
    terms["gap"], scales["gap"] = gaps, scales_for(widest, n_digits)
    return Accounts(
        scales,
        {name: digits_of(own.ravel(), scales[name]) for name, own in terms.items()},
        digits_of(gain, scales["reward"]),
        by_pair=("reward" if paid is None else "mean", "gap"),
    )


def _count(observations: np.ndarray) -> int:
    numbered = observations.ndim == 1 and observations.dtype.kind == "i" and observations.min() >= 0
    return int(observations.max()) + 1 if numbered else 0
