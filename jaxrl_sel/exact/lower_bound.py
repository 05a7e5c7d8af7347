"""The constant K of the asymptotic lower bound on regret, K·ln T, where it has a closed form.

A suboptimal pair with the gap Δ would be optimal if its mean reward and the mean bias of its next
state together rose by Δ. Each rise has a cost, the least KL divergence that achieves it. The pair's
C is the least total cost over the ways of splitting Δ between the two.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import sparse
from scipy.special import xlog1py

from jaxrl_sel._util.checks import check_size
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.exact.gain import solve_table
from jaxrl_sel.exact.table import ROUNDING, Table, closed_classes, rows_of

MAX_TRANSITIONS = 10**6  # of the suboptimal pairs, each of which is read about 2,000 times
_SEARCH_STEPS = 45  # of golden-section search, which leave 4e-10 of the interval
_LOG_SMALLEST = -40.0  # of the dual variable, as a share of its largest value
_TIE = 1e-9  # a pair whose value can rise by its gap, but by no more than this share, only ties

PerPair = Float[np.ndarray, " N"]  # a number for each suboptimal pair


class _Rise(NamedTuple):
    """How the mean of each pair's distribution can be raised, in the user's units.

    Attributes:
      most: the largest rise.
      cost: the least KL divergence from the distribution to one whose mean is higher by so much.
    """

    most: PerPair
    cost: Callable[[PerPair], PerPair]


def lower_bound(env: Any) -> float:
    """Computes the constant K in the asymptotic lower bound on regret, K·ln T.

    A learner is consistent if its regret grows more slowly than every power of T, in every
    communicating MDP with these states and actions. Its expected regret then has
    liminf regret / ln T ≥ K, although at a finite horizon it may lie below K·ln T.

    K has a closed form if some optimal policy is recurrent on all the states (Boone's thesis, 2024,
    Theorem III.5 and Proposition III.8). With the optimal bias h and the Bellman gaps Δ,

        K = Σ Δ(s, a) / C(s, a) over the available pairs with Δ(s, a) > 0,
        C(s, a) = inf KL(r ‖ r') + KL(p ‖ p') over r' and p' with r' + p'·h > g* + h(s).

    Here p' may lead to any state. With `noise="bernoulli"`, r' is any mean in the range of the
    rewards. With `noise="gaussian"` it is any number, and KL(r ‖ r') = (r' - r)² / 2σ². With
    `noise="none"`, or where σ = 0, one try reveals a reward, so it counts as known and r' = r.

    Args:
      env: a finite world that shows its state, and whose rewards do not depend on the next state.
        Its suboptimal pairs may have up to a million transitions in all.

    Returns:
      K, in the user's units. It is 0 if no suboptimal pair could be mistaken for an optimal one.

    Raises:
      ValueError: if the closed form does not apply to this world.

    Example:
      >>> for noise in "bernoulli", "none":
      ...     print(f"{js.lower_bound(js.envs.river_swim(6, noise=noise)):.3f}")
      25.610
      25.176
    """
    table, states = _table_of(env)
    optimum = solve_table(table)
    suboptimal = optimum.gaps > ROUNDING * np.ptp(optimum.bias) + 4 * np.spacing(abs(optimum.gain))
    _check_recurrent(table, ~suboptimal, states)
    if env.available is not None:  # in the table, the other pairs are copies of available ones
        suboptimal &= np.asarray(env.available)[states]
    if not suboptimal.any():
        return 0.0
    gaps, rows = optimum.gaps[suboptimal], table.transitions[suboptimal.ravel()]
    check_size("the lower bound's table of transitions", (rows.nnz,), MAX_TRANSITIONS)
    if env.noise == "gaussian":
        reward = _gaussian_rise(np.asarray(env.noise_scale, float)[states][suboptimal])
    elif env.noise == "bernoulli":
        reward = _bernoulli_rise(table.rewards[suboptimal], env.units)
    else:
        reward = _gaussian_rise(np.zeros_like(gaps))
    bias = _bias_rise(rows, optimum.bias)

    # The search is over the reward's part of the gap. A pair that cannot become optimal has C = ∞.
    with np.errstate(all="ignore"):
        low, high = np.maximum(gaps - bias.most, 0), np.minimum(gaps, reward.most)
        costs = _minimum(lambda part: reward.cost(part) + bias.cost(gaps - part), low, high)
        return float(np.sum(gaps / costs, where=reward.most + bias.most > gaps * (1 + _TIE)))


def _table_of(env: Any) -> tuple[Table, np.ndarray]:
    """The MDP on the states that agents plan for, and the world's numbers of those states."""
    if not hasattr(env, "table"):
        raise TypeError(
            f"lower_bound takes a finite world, such as those of js.envs.tabular, not a "
            f"{type(env).__name__}; of a problem, pass its env"
        )
    table = env.table()
    if env.observations is not None:
        raise ValueError(
            "the lower bound is for agents that see the state, and this world shows observations; "
            "build it without them"
        )
    if env.payouts is not None:
        raise ValueError(
            "the lower bound has no closed form here, as this world's rewards depend on the next "
            "state; give tabular their means, of shape [S, A]"
        )
    kept = np.ones(len(table.start), bool) if env.reachable is None else np.asarray(env.reachable)
    return table.within(kept), np.flatnonzero(kept)


def _check_recurrent(table: Table, optimal: Bool[np.ndarray, "S A"], states: np.ndarray) -> None:
    """Refuses the world unless the `optimal` pairs lead from every state to every other."""
    pairs = np.flatnonzero(optimal)
    entries = np.ones(len(pairs)), (pairs // optimal.shape[1], pairs)
    mixing = sparse.csr_array(entries, (len(optimal), optimal.size))
    classes = closed_classes(mixing @ table.transitions)
    inside = classes == classes.max()
    if not inside.all():
        raise ValueError(
            "the lower bound has a closed form only if some optimal policy keeps visiting every "
            f"state, but in this world optimal play never leads from state {states[inside][0]} to "
            f"state {states[~inside][0]}; an ergodic world always has such a policy"
        )


def _gaussian_rise(scales: PerPair) -> _Rise:
    """The rise of mean rewards whose noise has the standard deviations `scales`, which may be 0."""

    def gaussian_divergence(rise: PerPair) -> PerPair:
        return np.where(scales > 0, np.square(rise / scales) / 2, 0)

    return _Rise(np.where(scales > 0, np.inf, 0), gaussian_divergence)


def _bernoulli_rise(rewards: PerPair, units: Units) -> _Rise:
    """The rise of the mean `rewards`, each of which is paid as an end of the range of `units`."""
    above, below = np.maximum(rewards - units.low, 0), np.maximum(units.top - rewards, 0)

    def bernoulli_divergence(rise: PerPair) -> PerPair:
        total = xlog1py(above, rise / above) + xlog1py(below, -rise / below)
        return np.where(rise > 0, -total / units.width, 0)

    return _Rise(below, bernoulli_divergence)


def _bias_rise(rows: sparse.csr_array, bias: Float[np.ndarray, " S"]) -> _Rise:
    """The rise of p·h, for each row p of `rows` [N, S].

    By duality, reaching the mean m costs the maximum of Σ p·ln(1 - λ(h - m)) over
    0 ≤ λ ≤ 1/(max h - m). The search is over the logarithm of λ's share of that range.
    """
    deficits, pair = bias.max() - bias, rows_of(rows)
    most = rows @ deficits

    def cost(rise: PerPair) -> PerPair:
        slopes = deficits[rows.indices] / (most - rise)[pair] - 1

        def negated_dual(log_share: PerPair) -> PerPair:
            return -np.bincount(pair, rows.data * np.log1p(np.exp(log_share)[pair] * slopes))

        ends = np.full(len(rise), _LOG_SMALLEST), np.zeros(len(rise))
        return np.where((rise > 0) & (most > 0), -_minimum(negated_dual, *ends), 0)

    return _Rise(most, cost)


def _minimum(function: Callable[[PerPair], PerPair], low: PerPair, high: PerPair) -> PerPair:
    """The least value of each entry of a unimodal `function`, by golden-section search."""
    shorter = (3 - np.sqrt(5)) / 2
    near, far = low, high  # the ends of the interval, named for their distance from `best`
    best = near + shorter * (far - near)
    least = function(best)
    for _ in range(_SEARCH_STEPS):
        value = function(trial := best + shorter * (far - best))
        better = value < least
        near, far = np.where(better, best, trial), np.where(better, far, near)
        best, least = np.where(better, trial, best), np.where(better, value, least)
    return least
