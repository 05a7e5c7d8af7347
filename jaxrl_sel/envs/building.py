"""Builds a `FiniteWorld` from an MDP: solves it, and lays out the tables that a step reads."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Int, Real, UInt32
from numpy.typing import ArrayLike
from scipy import sparse

from jaxrl_sel._util.checks import flag, one_of
from jaxrl_sel.accounting.accounts import (
    MAX_DEVIATIONS,
    MIN_RESOLUTION,
    Accounts,
    digits_needed,
    digits_of,
    finest_difference,
    scales_for,
)
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.core.world import noise_if_hidden
from jaxrl_sel.counts.crowded import Crowding, crowding_of
from jaxrl_sel.envs.action_sets import by_observation, copied_pairs, huge_penalty
from jaxrl_sel.envs.alias import alias_table, tiled
from jaxrl_sel.envs.finite import FiniteWorld, check_world_size
from jaxrl_sel.envs.gaussian import GaussianNoise, noise_scales, unit_scales
from jaxrl_sel.exact.gain import find_trap, solve_table
from jaxrl_sel.exact.table import Table, reachable

_MAX_GAP = 1e36  # just within float32
_USUAL_GAPS = 2**7  # gaps up to this multiple of the largest reward need no further digit


def finite_world(
    table: Table,
    name: str,
    noise: str,
    parameters: Mapping[str, float] | None = None,
    observations: Real[np.ndarray, "S ..."] | None = None,
    payouts: Float[np.ndarray, " E"] | None = None,
    units: Units | None = None,
    *,
    n_observations: int | None = None,
    show_unreachable: bool = False,
    available: Bool[np.ndarray, "S A"] | None = None,
    noise_scale: ArrayLike | None = None,
) -> FiniteWorld:
    """Solves a valid MDP, and lays it out for stepping.

    Stored zeros keep their slots, so that a factory's shapes do not depend on its probabilities.

    Args:
      table: the MDP, in the user's units.
      name: its name in titles and tables.
      noise: "none", "bernoulli" or "gaussian".
      parameters: the numbers that its factory was given.
      observations: what the agent sees in place of each state.
      payouts: the reward of each stored transition, if rewards depend on the next state.
      units: by default, `Units.default` of the rewards that can occur.
      n_observations: how many there are, which is needed if the largest never occur.
      show_unreachable: whether agents also plan for the states that cannot be reached.
      available: the pairs that exist. In `table` the others must be their `copied_pairs`.
      noise_scale: the standard deviation of Gaussian noise, as the user gave it.

    Returns:
      The world.
    """
    bernoulli = one_of("noise", noise, ("none", "bernoulli", "gaussian")) == "bernoulli"
    n_states, n_actions = shape = table.rewards.shape
    scales = noise_scales(noise, noise_scale, shape, available)
    if scales is not None and available is not None:
        scales = scales.ravel()[copied_pairs(available)].reshape(shape)
    widths = np.diff(table.transitions.indptr).reshape(shape)
    check_world_size(n_states, n_actions, widths.max())
    successors, probabilities, payouts = _sorted_rows(table.transitions, payouts)

    # The units and the solution come from the reachable states alone.
    reached = reachable(table.transitions, table.start)
    possible = (probabilities > 0) & reached.repeat(n_actions)[:, None]
    possible_rewards = table.rewards[reached].ravel() if payouts is None else payouts[possible]
    if scales is not None:
        units = units or Units.of_means(possible_rewards, scales[reached].max() or 1)
        scales = scales * reached[:, None]
    units = units or Units.default(possible_rewards, bernoulli=bernoulli)
    unit_rewards = np.clip(units.scaled(table.rewards), 0, 1)
    gain, bias, gaps, trap = _solve_reachable(table, reached)
    if (largest_gap := abs(gaps).max()) > _MAX_GAP * min(1, units.width):
        raise ValueError(
            f"one action in this world costs {largest_gap:.1e} in the long run, which is too much "
            "to add up. Its best states are all but out of reach; make the way there likelier"
        )

    # The columns of `FiniteWorld.moves`. Agents plan for the `visible` states.
    visible = reached | flag("show_unreachable", show_unreachable)
    widths = widths * visible[:, None]
    slots = _alias_slots(probabilities, visible.repeat(n_actions), widths.max())
    outcomes = np.arange(len(slots))[:, None, None], slots[..., 1:].copy()
    slots[..., 1:] = successors[outcomes]
    by_pair = _float_bits(np.dstack([unit_rewards, gaps / units.width])).reshape(-1, 1, 2)
    columns = [slots, by_pair.repeat(slots.shape[1], 1)]
    entry_rewards = unit_payouts = None
    if payouts is not None:
        unit_payouts = np.clip(units.scaled(payouts), 0, 1)
        columns.append(_float_bits(unit_payouts)[outcomes])
        entry_rewards = np.where(possible, payouts, 0)[outcomes].ravel()
    if bernoulli:
        entry_rewards = np.array([units.low, units.top])
        possible_rewards = np.append(possible_rewards, entry_rewards)
    moves, edges = np.concatenate(columns, -1), np.cumsum(table.start)
    means = table.rewards * reached[:, None]

    if n_observations is None:
        n_observations = n_states if observations is None else _count_observations(observations)
    seen_actions = gaussian = None
    if scales is not None:
        gaussian = _gaussian(scales, units, unit_payouts, possible, hidden=observations is not None)
    if observations is not None and available is not None:
        seen_actions = by_observation(available, observations, n_observations, reached)
    if observations is not None:
        visible = np.isin(np.arange(n_observations), observations[visible]) | show_unreachable
    return FiniteWorld(
        successors=np.where(probabilities > 0, successors, -1).reshape(*shape, -1),
        probabilities=probabilities.reshape(*shape, -1),
        rewards=table.rewards,
        payouts=None if payouts is None else payouts.reshape(*shape, -1),
        unit_rewards=unit_rewards,
        unit_payouts=None if unit_payouts is None else unit_payouts.reshape(*shape, -1),
        units=units,
        accounts=_accounts(possible_rewards, entry_rewards, means, gaps, gain, scales),
        start=table.start,
        observations=observations,
        reachable=None if visible.all() else visible,
        state_gain=np.float64(gain),
        bias=bias,
        span=np.float64(np.ptp(bias[reached])),
        gaps=gaps,
        gap_scale=np.float32(2 ** np.ceil(np.log2(max(1, largest_gap / units.width)))),
        trap=np.int32(trap),
        moves=moves.reshape(-1, moves.shape[-1]),
        start_edges=np.rint(edges / edges[-1] * (2**32 - 1)).astype(np.uint32),
        parameters={key: np.float64(value) for key, value in (parameters or {}).items()},
        n_observations=n_observations,
        branching=int(widths.max()),
        knows_gain=True,
        noise=noise,
        name=name,
        crowding=_crowding(widths, visible) if observations is None else None,
        available=available,
        available_by_observation=seen_actions,
        gaussian=gaussian,
        penalty=huge_penalty(table.rewards, reached),
    )


def _gaussian(
    scales: Float[np.ndarray, "S A"],
    units: Units,
    unit_payouts: Float[np.ndarray, "S*A K"] | None,
    possible: Bool[np.ndarray, "S*A K"],
    *,
    hidden: bool,
) -> GaussianNoise:
    """The noise, and the σ for agents, which also covers how a mean varies with the next state."""
    declared = scaled = unit_scales(scales, units)
    if hidden:
        return GaussianNoise(scales, scaled, noise_if_hidden(scaled))
    if unit_payouts is not None:
        highs = unit_payouts.max(1, where=possible, initial=0)
        spreads = np.maximum(highs - unit_payouts.min(1, where=possible, initial=1), 0)
        declared = np.hypot(scaled, spreads.reshape(scaled.shape) / 2).astype(np.float32)
    return GaussianNoise(scales, scaled, declared)


def _sorted_rows(
    matrix: sparse.csr_array, payouts: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each pair's next states, probabilities and payouts [S·A, K], likeliest first, then zeros."""
    widths = np.diff(matrix.indptr)
    used = np.arange(widths.max()) < widths[:, None]

    def padded(entries: np.ndarray) -> np.ndarray:
        rows = np.zeros(used.shape, entries.dtype)
        rows[used] = entries
        return rows

    order = np.arange(len(used))[:, None], np.argsort(-padded(matrix.data), 1, kind="stable")
    payouts = None if payouts is None else padded(payouts)[order]
    return padded(matrix.indices.astype(np.int32))[order], padded(matrix.data)[order], payouts


def _solve_reachable(
    table: Table, reached: Bool[np.ndarray, " S"]
) -> tuple[float, Float[np.ndarray, " S"], Float[np.ndarray, "S A"], int]:
    """The gain, the bias, the gaps and the trap of the MDP on the states `reached`."""
    part, bias, gaps = table.within(reached), np.zeros(len(reached)), np.zeros(table.rewards.shape)
    optimum = solve_table(part)
    bias[reached], gaps[reached], trap = optimum.bias, optimum.gaps, find_trap(part, optimum)
    trap = -1 if trap < 0 else np.flatnonzero(reached)[trap]
    return optimum.gain, bias, gaps, trap


def _alias_slots(
    probabilities: Float[np.ndarray, "S*A K"], visible: Bool[np.ndarray, " S*A"], branching: int
) -> UInt32[np.ndarray, "S*A W 3"]:
    """Each row's `alias_table`, whose outcomes are the ranks 0 to K - 1 of its next states.

    A wide row of an unreachable state must not change what a seed draws elsewhere. So the `visible`
    rows are built at their width, `branching`, and then tiled to the full one.
    """
    ranks = np.broadcast_to(np.arange(probabilities.shape[1]), probabilities.shape)
    slots = alias_table(ranks, probabilities)
    if branching < probabilities.shape[1]:
        narrow = alias_table(ranks[visible, :branching], probabilities[visible, :branching])
        slots[visible] = tiled(narrow, slots.shape[1])
    return slots


def _float_bits(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32).view(np.uint32)


def _crowding(widths: Int[np.ndarray, "S A"], visible: Bool[np.ndarray, " S"]) -> Crowding | None:
    """The crowded states among the `visible` ones, from each pair's number of next states."""
    if (crowding := crowding_of(widths[visible])) is None:
        return None
    return replace(crowding, states=np.flatnonzero(visible).astype(np.int32)[crowding.states])


def _accounts(
    possible_rewards: np.ndarray,
    entry_rewards: np.ndarray | None,
    means: Float[np.ndarray, "S A"],
    gaps: Float[np.ndarray, "S A"],
    gain: float,
    noise_scale: Float[np.ndarray, "S A"] | None,
) -> Accounts:
    """The fixed-point tables with which a run adds up its rewards and gaps.

    Args:
      possible_rewards: the rewards that can occur, which decide the number of digits.
      entry_rewards: the reward for each value of the "reward" entry of `step_with_entries`, or None
        if that entry is the pair, whose reward then equals its mean.
      means: the mean rewards.
      gaps: the Bellman gaps.
      gain: g*.
      noise_scale: that of Gaussian noise, or None.
    """
    largest, largest_gap = abs(possible_rewards).max(), abs(gaps).max()
    finest = finest_difference(possible_rewards)
    if noise_scale is not None:
        largest = max(largest, MAX_DEVIATIONS * noise_scale.max())
        finest = max(noise_scale.min(where=noise_scale > 0, initial=finest), MIN_RESOLUTION)
    n_digits = digits_needed(max(largest, largest_gap / _USUAL_GAPS), finest)
    terms = {"reward": means} if entry_rewards is None else {"reward": entry_rewards, "mean": means}
    scales = dict.fromkeys(terms, scales_for(largest, n_digits))
    if noise_scale is not None:
        scales["noise"] = scales["reward"]
    terms["gap"], scales["gap"] = gaps, scales_for(largest_gap, n_digits)
    return Accounts(
        scales,
        {name: digits_of(values.ravel(), scales[name]) for name, values in terms.items()},
        digits_of(gain, scales["reward"]),
        by_pair=("reward" if entry_rewards is None else "mean", "gap"),
    )


def _count_observations(observations: np.ndarray) -> int:
    """One more than the largest if they are integers from 0, and otherwise 0."""
    numbered = observations.ndim == 1 and observations.dtype.kind == "i" and observations.min() >= 0
    return int(observations.max()) + 1 if numbered else 0
