"""The optimal gain, bias and policy of a finite MDP, communicating or not.

A world is solved in float64, and the solution is checked against Bellman's equation. If rounding
could hide a difference that matters, it is finished in decimal arithmetic.
"""

import math
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import splu

from jaxrl_sel.exact.precise import solve_precisely
from jaxrl_sel.exact.table import (
    MAX_POLICIES,
    ROUNDING,
    Optimum,
    Table,
    closed_classes,
    improve,
    laplacian,
    reachable,
    rounding,
    too_slow,
)

_SWEEPS_PER_ROUND = 32  # of value iteration, between checks of its progress
_MAX_ROUNDS = 2_000
_SMALL = 256  # up to this many transitions, decimal arithmetic costs next to nothing
_RARE = 1e-4  # a probability that may make the bias far less accurate than Bellman's equation
# Tolerances and limits, in units of the rewards' `_spread`:
_GAIN_SLACK, _TRAP_SLACK, _MAX_ERROR, _MAX_ERROR_IF_SMALL = 1e-11, 1e-9, 1e-7, 1e-11
_MAX_BIAS = 1e12


def solve_table(table: Table) -> Optimum:
    """The solution, in the units of the rewards. Unreachable states change nothing of the rest."""
    table, reached = _canonical(table), reachable(table.transitions, table.start)
    optimum = _solve(table.within(reached))
    if not (np.isfinite(optimum.bias).all() and np.isfinite(optimum.gaps).all()):
        raise too_slow()
    return optimum if reached.all() else _extended(table, reached, optimum)


def find_trap(table: Table, optimum: Optimum) -> int:
    """Finds a trap: a reachable state from which the best rewards can no longer be reached.

    A trap has a lower optimal gain than some other reachable state. An absorbing state is also one
    if the optimal policy earns more on the way to it, and such a state is reported first.

    Returns:
      The state, or -1 if there is no trap.
    """
    table, gains, policy = _canonical(table), optimum.gains, optimum.policy
    edges, shape = table.transitions.indptr, table.rewards.shape
    stays = table.transitions.indices[edges[:-1]].reshape(shape) == np.arange(shape[0])[:, None]
    absorbing = (stays & (np.diff(edges).reshape(shape) == 1)).all(1)
    if not absorbing.any() and gains.min() == gains.max():
        return -1
    reached = reachable(table.transitions, table.start)
    policy_rewards = _policy_rewards(table, policy)
    highest = policy_rewards[reachable(table.chain(policy), table.start)].max()
    best = np.maximum(gains[reached].max(), np.where(absorbing, highest, -np.inf))
    steps = np.diff(np.unique(policy_rewards[reached]))
    slack = 2 * np.spacing(np.abs(best)) + _TRAP_SLACK * (steps.min() if len(steps) else 0)
    traps = np.flatnonzero(reached & (gains < best - slack))
    return int(traps[np.lexsort([gains[traps], ~absorbing[traps]])[0]]) if len(traps) else -1


def uniform_gain(table: Table, available: ArrayLike | None = None) -> float:
    """The average reward, from the start, of playing each `available` [S, A] action equally."""
    available = np.ones(table.rewards.shape, bool) if available is None else np.asarray(available)
    (states, _), n_actions = available.nonzero(), available.sum(1)
    entries = 1 / n_actions[states], (states, np.flatnonzero(available))
    mixing = sparse.csr_array(entries, (len(available), available.size))
    means = np.array([[math.fsum(row)] for row in table.rewards * available / n_actions[:, None]])
    table = _canonical(Table(mixing @ table.transitions, means, table.start))
    reached = reachable(table.transitions, table.start)
    return _solve(table.within(reached)).gain


def _canonical(table: Table) -> Table:
    """The table in float64, with sorted entries and no stored zeros."""
    matrix = table.transitions
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return Table(matrix, np.asarray(table.rewards, float), np.asarray(table.start, float))


def _policy_rewards(table: Table, policy: np.ndarray) -> np.ndarray:
    return table.rewards[np.arange(len(policy)), policy]


def _spread(rewards: np.ndarray) -> float:
    """Roughly the range of `rewards`, leaving out extreme values. It is inf if all are equal."""
    steps = np.sort(np.diff(np.unique(rewards)))
    return float(steps[len(steps) // 4] * len(steps)) if len(steps) else np.inf


def _extended(table: Table, reached: np.ndarray, optimum: Optimum) -> Optimum:
    """The solution in every state, from the `optimum` of the closed set marked in `reached` [S].

    For the other states, entering that set is like earning the bias of the state entered, and
    then its gain for ever. So there is one absorbing state for each such gain, and for g*.
    """
    n_actions, n_others = table.rewards.shape[1], np.count_nonzero(~reached)
    rows = table.transitions[(~reached).repeat(n_actions)]
    entries = rows[:, reached]
    levels, level = np.unique(
        np.append(optimum.gains[entries.indices], [optimum.gain]), return_inverse=True
    )
    ends = sparse.csr_array(
        (entries.data, level[:-1], entries.indptr), (n_others * n_actions, len(levels))
    )
    staying = sparse.kron(sparse.eye_array(len(levels)), np.ones((n_actions, 1)))
    matrix = sparse.block_array([[rows[:, ~reached], ends], [None, staying]], format="csr")
    rewards = table.rewards[~reached] + (entries @ optimum.bias).reshape(-1, n_actions)
    rewards = np.vstack([rewards, levels[:, None].repeat(n_actions, 1)])
    start = np.arange(len(rewards)) == n_others + level[-1]
    others = _solve(_canonical(Table(matrix, rewards, start)))
    others = others._replace(bias=others.bias - others.bias[start])
    order = np.argsort(np.argsort(~reached, kind="stable"))
    joined = (np.concatenate(parts)[order] for parts in zip(optimum[1:], others[1:], strict=True))
    return Optimum(optimum.gain, *joined)


def _solve(table: Table) -> Optimum:
    """In float64 if that satisfies Bellman's equation closely enough, and otherwise in decimals."""
    with np.errstate(all="ignore"):  # an overflow fails the check like any other error
        # Taking out the smallest reward removes a common shift, and rounds away none of the others.
        shift = table.rewards.flat[np.abs(table.rewards).argmin()]
        spread = min(_spread(table.rewards), _spread(table.rewards.max(1)))
        scale = np.exp2(np.ceil(np.log2(spread))) if spread < np.inf else 1.0
        scaled = table._replace(rewards=(table.rewards - shift) / scale)
        policy, gains, bias = _solve_in_floats(scaled)
        if found := _checked(scaled, policy, gains, bias):
            return Optimum(
                float(shift + scale * found.gain),
                scale * found.bias,
                policy,
                shift + scale * found.gains,
                scale * found.gaps,
            )
    return solve_precisely(table, policy)


def _checked(
    table: Table, policy: np.ndarray, gains: np.ndarray, bias: np.ndarray
) -> Optimum | None:
    """The solution with this policy, gains and bias, each [S]; None if it may be inaccurate.

    The rewards' spread is about 1. Small worlds are held to more digits, as decimals cost little.
    """
    small, rare = table.transitions.nnz <= _SMALL, table.transitions.data.min() < _RARE
    states, policy_rewards = np.arange(len(policy)), _policy_rewards(table, policy)
    keeps_gain: np.ndarray | bool = True
    if np.ptp(gains) <= rounding(bias) and not (small and rare):
        gain = np.clip(np.median(gains), table.rewards.min(), table.rewards.max())
        gains = np.full(len(gains), gain)
    elif small or rare:
        return None
    else:
        top = gains[closed_classes(table.chain(policy)) >= 0].max()
        below, rise = gains < top - _TRAP_SLACK, table.expect(gains) - gains[:, None]
        # Even a tiny rise in gain may be the first step of a long path to a much better one.
        slack = rounding(gains) / 50 + _TRAP_SLACK * _variation(table, gains)
        rises, falls = (rise > slack)[below].any(), (rise < -slack)[states, policy].any()
        if rises or falls or not rounding(gains) < _GAIN_SLACK:
            return None
        gains = np.where(below, gains, top)
        gain, keeps_gain = np.average(gains, weights=table.start), rise >= -_GAIN_SLACK

    drift = table.expect(bias) - bias[:, None]
    advantages = table.rewards - gains[:, None] + drift
    chosen, best = advantages[states, policy], np.where(keeps_gain, advantages, -np.inf).max(1)
    error = np.abs([chosen, best]).max() + rounding(bias) / 10
    allowed = _MAX_ERROR_IF_SMALL if small else _MAX_ERROR
    if not error < allowed * min(1, _spread(policy_rewards)):
        return None
    if error >= allowed * abs(gain):  # a gain so near 0 is accurate only if it is exactly 0
        if policy_rewards[closed_classes(table.chain(policy)) >= 0].any():
            return None
        gain, gains = 0, np.zeros(len(gains))
    gaps = (gain - gains + chosen)[:, None] - advantages
    noise = np.where(drift == 0, ROUNDING, 5 * error)  # the bias's error cancels in a self-loop
    gaps[np.abs(gaps) <= noise + noise[states, policy][:, None]] = 0
    return Optimum(gain, bias - bias.min(), policy, gains, gaps)


def _variation(table: Table, values: np.ndarray) -> np.ndarray:
    """[S, A] the expected size of the change in `values` [S] over a step."""
    matrix, shape = table.transitions, table.rewards.shape
    here = values.repeat(np.diff(matrix.indptr[:: shape[1]]))
    sizes = matrix.data * np.abs(values[matrix.indices] - here)
    return np.add.reduceat(sizes, matrix.indptr[:-1]).reshape(shape)


def _solve_in_floats(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A policy [S] with its gains [S] and bias [S], which rounding may have spoilt.

    Value iteration runs while it makes progress, and then policy iteration. If that meets nearly
    singular equations, value iteration is resumed with a stricter test for stopping.
    """
    policy, bias = table.rewards.argmax(1), np.zeros(len(table.rewards))
    for patient in (False, True):
        policy, change, bias = _iterate_values(table, policy, bias, patient)
        if not np.ptp(change) > rounding(bias):  # the gain lies between the extremes of Lu - u
            break
        with suppress(RuntimeError):  # singular in float64
            if found := _iterate_policies(table, policy, np.inf if patient else _MAX_BIAS):
                return found
    return policy, change, bias


def _iterate_values(
    table: Table, policy: np.ndarray, bias: np.ndarray, patient: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A better policy [S], Lu - u, and a better bias u [S].

    This alone solves worlds that mix fast, whose factorisations would be dense. In the others it
    keeps policy iteration away from slowly mixing policies, whose equations are nearly singular.
    It stops once the policy and the span of Lu - u have settled; if `patient`, all of Lu - u.
    """
    change, residual = np.zeros_like(bias), np.inf
    for _ in range(_MAX_ROUNDS):
        before = change
        for _ in range(_SWEEPS_PER_ROUND):
            values = table.rewards + table.expect(bias)
            change = np.asfortranarray(values).max(1) - bias
            bias = bias + 0.9 * change  # damped, for periodic worlds
            bias -= bias.min()
        earlier, policy = policy, improve(policy, values, rounding(bias))
        stalled = np.ptp(change) > 0.9 * residual and np.array_equal(earlier, policy)
        residual = np.ptp(change)
        still_changing = patient and np.abs(change - before).max() > residual / 100
        if (stalled and not still_changing) or not residual > rounding(bias):
            break
    return policy, change, bias


def _iterate_policies(
    table: Table, policy: np.ndarray, max_bias: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Multichain policy iteration: improve the gain where possible, and otherwise the bias.

    It gives a policy [S] with its gains [S] and bias [S], or None if a bias passes `max_bias`.
    """
    tried = set()
    for _ in range(MAX_POLICIES):
        tried.add(hash(policy.tobytes()))
        gains, bias = _evaluate(table.chain(policy), _policy_rewards(table, policy))
        if not np.abs(bias).max() < max_bias:
            return None
        next_gains = table.expect(gains)
        better = improve(policy, next_gains, _GAIN_SLACK)
        if np.array_equal(better, policy):
            keeps_gain = next_gains >= next_gains.max(1, keepdims=True) - _GAIN_SLACK
            values = np.where(keeps_gain, table.rewards + table.expect(bias), -np.inf)
            better = improve(policy, values, rounding(bias))
        if hash(better.tobytes()) in tried:  # unchanged, or cycling among ties
            break
        policy = better
    return policy, gains, bias


def _evaluate(chain: sparse.csr_array, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain [S] and bias [S] of a Markov chain, which is 0 at one state of each closed class."""
    component, generator = closed_classes(chain), laplacian(chain)
    is_transient = component < 0
    recurrent, transient = np.flatnonzero(~is_transient), np.flatnonzero(is_transient)
    gains, bias = np.zeros_like(rewards), np.zeros_like(rewards)

    # In g + (I - P) h = r, each class's gain takes the place of its first state's bias.
    _, firsts, classes = np.unique(component[recurrent], return_index=True, return_inverse=True)
    n = len(recurrent)
    free = np.ones(n)
    free[firsts] = 0
    system = generator[recurrent][:, recurrent] @ sparse.diags_array(free)
    system += sparse.coo_array((np.ones(n), (np.arange(n), firsts[classes])), shape=(n, n))
    unknowns = splu(system.tocsc()).solve(rewards[recurrent])
    gains[recurrent], bias[recurrent] = unknowns[firsts[classes]], unknowns * free

    if len(transient):
        inside, exits = splu(generator[transient][:, transient].tocsc()), chain[transient]
        floor = gains[recurrent].min()  # taken out, so that equal gains stay exactly equal
        gains[transient] = floor + inside.solve(exits @ np.where(is_transient, 0, gains - floor))
        bias[transient] = inside.solve(rewards[transient] - gains[transient] + exits @ bias)
    return gains, bias
