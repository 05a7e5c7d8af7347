"""The optimal gain, bias and policy of a finite MDP, communicating or not.

A world is solved in float64, and the solution is checked against Bellman's equation. If rounding
could hide a difference that matters, it is finished in decimal arithmetic.
"""

import math
from contextlib import suppress

import numpy as np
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
)

__all__ = ["Optimum", "find_trap", "solve_table", "uniform_gain"]

_ROUND = 32  # sweeps of value iteration between looks at its progress
_MAX_ROUNDS = 2_000
_FEW = 256  # entries of a table for which decimals cost next to nothing
_GAIN_SLACK, _TRAP_SLACK, _MAX_ERROR = 1e-11, 1e-9, 1e-7  # as shares of the rewards' spread


def solve_table(table: Table) -> Optimum:
    """The solution, in the units of the rewards. Unreachable states change nothing of the rest."""
    table, met = _tidy(table), reachable(table.transitions, table.start)
    optimum = _solve(table.within(met), met[met])
    if not (np.isfinite(optimum.bias).all() and np.isfinite(optimum.gaps).all()):
        raise ValueError(
            "this world's bias is past the range of float64: some state takes too long to leave, "
            "or some reward is too large"
        )
    if met.all():
        return optimum
    whole = _solve(table, met)
    for everywhere, own in zip(whole[1:], optimum[1:], strict=True):
        everywhere[met] = own
    return whole._replace(gain=optimum.gain)


def find_trap(table: Table, optimum: Optimum) -> int:
    """A state that can be reached, but not left for the better rewards elsewhere; or -1.

    That is one of a lower optimal gain than another, or one that no action leaves, if the optimal
    policy earns more on its way. The second kind is named first.
    """
    table, gains, policy = _tidy(table), optimum.gains, optimum.policy
    edges, shape = table.transitions.indptr, table.rewards.shape
    stays = table.transitions.indices[edges[:-1]].reshape(shape) == np.arange(shape[0])[:, None]
    stuck = (stays & (np.diff(edges).reshape(shape) == 1)).all(1)
    if not stuck.any() and gains.min() == gains.max():
        return -1
    met, earned = reachable(table.transitions, table.start), _earned(table, policy)
    highest = earned[reachable(table.chain(policy), table.start)].max()
    best = np.maximum(gains[met].max(), np.where(stuck, highest, -np.inf))
    steps = np.diff(np.unique(earned[met]))
    slack = 2 * np.spacing(np.abs(best)) + _TRAP_SLACK * (steps.min() if len(steps) else 0)
    traps = np.flatnonzero(met & (gains < best - slack))
    return int(traps[np.lexsort([gains[traps], ~stuck[traps]])[0]]) if len(traps) else -1


def uniform_gain(table: Table) -> float:
    """The average reward, from the start, of playing every action equally often."""
    n_states, n_actions = table.rewards.shape
    mixing = sparse.kron(sparse.eye_array(n_states), np.full((1, n_actions), 1 / n_actions), "csr")
    means = np.array([[math.fsum(row)] for row in table.rewards / n_actions])
    table = _tidy(Table(mixing @ table.transitions, means, table.start))
    met = reachable(table.transitions, table.start)
    return _solve(table.within(met), met[met]).gain


def _tidy(table: Table) -> Table:
    """The table in float64, with sorted entries and no stored zeros."""
    matrix = table.transitions
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    return Table(matrix, np.asarray(table.rewards, float), np.asarray(table.start, float))


def _earned(table: Table, policy: np.ndarray) -> np.ndarray:
    return table.rewards[np.arange(len(policy)), policy]


def _spread(rewards: np.ndarray) -> float:
    """Roughly the range of `rewards`, leaving out penalties and jackpots; inf if all are equal."""
    steps = np.sort(np.diff(np.unique(rewards)))
    return float(steps[len(steps) // 4] * len(steps)) if len(steps) else np.inf


def _solve(table: Table, met: np.ndarray) -> Optimum:
    """By value iteration while that makes headway, then by policy iteration."""
    policy = table.rewards.argmax(1)
    # An overflow, or a singular system, fails the check like any other error.
    with np.errstate(all="ignore"), suppress(RuntimeError):
        # Taking out the smallest reward removes a common shift, and rounds away none of the others.
        shift = table.rewards.flat[np.abs(table.rewards).argmin()]
        spread = min(_spread(table.rewards), _spread(_earned(table, policy)))
        scale = np.ldexp(1.0, np.frexp(spread)[1])
        scaled = table._replace(rewards=(table.rewards - shift) / scale)
        policy, bias, change = _iterate_values(scaled)
        gains = change  # the gain lies between the extremes of Lu - u
        if np.ptp(change) > rounding(bias):
            policy, gains, bias = _iterate_policies(scaled, policy)
        gain = np.clip(np.median(gains), scaled.rewards.min(), scaled.rewards.max())
        gaps, error = _gaps(scaled, policy, gain, bias)
        finest = min(1, abs(gain), _spread(_earned(scaled, policy)))
        if error <= _MAX_ERROR * finest and table.transitions.nnz > _FEW:
            gain, bias = float(shift + scale * gain), scale * (bias - bias[met].min())
            return Optimum(gain, bias, policy, np.full(len(bias), gain), scale * gaps)
    return solve_precisely(table, policy, met)


def _gaps(
    table: Table, policy: np.ndarray, gain: float, bias: np.ndarray
) -> tuple[np.ndarray, float]:
    """[S, A] the gaps if every state has this gain, and the error in Bellman's equation."""
    drift, states = table.expect(bias) - bias[:, None], np.arange(len(policy))
    values = table.rewards - gain + drift
    own = values[states, policy]
    error = np.abs([own, values.max(1)]).max() + rounding(bias) / 10
    # An action that stays put shares in no error of the bias.
    noise = np.where(drift == 0, ROUNDING, 5 * error)
    gaps = own[:, None] - values
    return np.where(gaps <= noise + noise[states, policy][:, None], 0, gaps), error


def _iterate_values(table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A good policy, its approximate bias u, and Lu - u.

    This alone solves worlds that mix fast, whose factorisations would be dense. In the others it
    keeps policy iteration away from aimless policies, whose equations are nearly singular.
    """
    bias, residual = np.zeros(len(table.rewards)), np.inf
    policy = table.rewards.argmax(1)
    for _ in range(_MAX_ROUNDS):
        for _ in range(_ROUND):
            values = table.rewards + table.expect(bias)
            change = np.asfortranarray(values).max(1) - bias
            bias += 0.9 * change  # damped, for periodic worlds
            bias -= bias.min()
        earlier, policy = policy, improve(policy, values, rounding(bias))
        stalled = np.ptp(change) > 0.9 * residual and np.array_equal(earlier, policy)
        residual = np.ptp(change)
        if stalled or not residual > rounding(bias):
            break
    return policy, bias, change


def _iterate_policies(table: Table, policy: np.ndarray) -> tuple[np.ndarray, ...]:
    """Multichain policy iteration: improve the gain where possible, and otherwise the bias."""
    tried = set()
    for _ in range(MAX_POLICIES):
        tried.add(hash(policy.tobytes()))
        gains, bias = _evaluate(table.chain(policy), _earned(table, policy))
        prospects = table.expect(gains)
        better = improve(policy, prospects, _GAIN_SLACK)
        if np.array_equal(better, policy):
            keeps_gain = prospects >= prospects.max(1, keepdims=True) - _GAIN_SLACK
            values = np.where(keeps_gain, table.rewards + table.expect(bias), -np.inf)
            better = improve(policy, values, rounding(bias))
        if hash(better.tobytes()) in tried:  # unchanged, or circling among ties
            break
        policy = better
    return policy, gains, bias


def _evaluate(chain: sparse.csr_array, rewards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gain [S] and bias [S] of a Markov chain, which is 0 at one state a closed class."""
    component, generator = closed_classes(chain), laplacian(chain)
    leaks = component < 0
    recurrent, transient = np.flatnonzero(~leaks), np.flatnonzero(leaks)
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
        gains[transient] = floor + inside.solve(exits @ np.where(leaks, 0, gains - floor))
        bias[transient] = inside.solve(rewards[transient] - gains[transient] + exits @ bias)
    return gains, bias
