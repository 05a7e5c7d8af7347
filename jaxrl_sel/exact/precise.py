"""Policy iteration in decimal arithmetic, for the worlds that float64 cannot resolve."""

from decimal import Context, Decimal, localcontext

import numpy as np
from scipy import sparse

from jaxrl_sel.exact.absorbing import Absorbing
from jaxrl_sel.exact.table import (
    MAX_POLICIES,
    ROUNDING,
    Moves,
    Optimum,
    Table,
    closed_classes,
    decimals,
    improve,
    unsolved,
)

_DIGITS = 100  # beyond those that the sizes of the rewards and the travel times use up
_NOISE = 40  # the last digits, which are not trusted


def solve_precisely(table: Table, policy: np.ndarray, met: np.ndarray) -> Optimum:
    """Multichain policy iteration from `policy` [S]. The bias is 0 at its least in `met` [S]."""
    sizes = np.log10(np.abs(table.rewards[table.rewards != 0]))
    rarest = np.log10(table.transitions.data.min())
    spent = int(np.ptp(sizes) if len(sizes) else 0) - int(rarest)
    with localcontext(Context(prec=_DIGITS + spent, traps=[])) as context:
        rewards, moves = decimals(table.rewards), Moves.of(table.transitions)
        states = np.arange(len(policy))
        for _ in range(MAX_POLICIES):
            earned = rewards[states, policy]
            gains, bias, longest = _evaluate(table.chain(policy), earned)
            if (digits := _DIGITS + spent + 2 * longest.adjusted()) > context.prec + _NOISE // 2:
                context.prec = digits
                continue
            noise = (np.abs(earned).max() * longest).scaleb(_NOISE - context.prec)
            prospects = moves.drift(gains).reshape(rewards.shape)
            advantages = rewards - gains[:, None] + moves.drift(bias).reshape(rewards.shape)
            better = improve(policy, prospects, noise)
            if np.array_equal(better, policy):
                keeps_gain = prospects >= -2 * noise
                better = improve(policy, np.where(keeps_gain, advantages, Decimal("-inf")), noise)
            if np.array_equal(better, policy):
                break
            policy = better
        else:
            raise unsolved()
        start = decimals(table.start)
        gain = start @ gains / start.sum()
        # Actions that tie but for the rounding of the table's own numbers count as tied.
        terms = np.abs(rewards - gains[:, None]) + np.abs(earned - gains)[:, None]
        advantages[np.abs(advantages) <= noise + terms * Decimal(ROUNDING / 100)] = 0
        gaps = _denoised(gain - gains, noise)[:, None] - advantages
        return Optimum(
            float(_denoised(gain, noise)),
            _denoised(bias - bias[met].min(), noise).astype(float),
            policy,
            _denoised(gains, noise).astype(float),
            gaps.astype(float),
        )


def _denoised(values: np.ndarray, noise: Decimal) -> np.ndarray:
    return np.where(np.abs(values) <= noise, Decimal(0), values)


def _evaluate(
    chain: sparse.csr_array, rewards: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Decimal]:
    """A chain's gain [S] and bias [S], and 1 + the longest mean time to a state of bias 0.

    There is one such state in each closed class, whose gain is that of an excursion from it.
    """
    classes = closed_classes(chain)
    # An optimal policy tends to return soon to where it earns most.
    order = np.argsort(-rewards.astype(float), kind="stable")
    labels, firsts = np.unique(classes[order], return_index=True)
    roots = order[firsts[labels >= 0]]
    stopped = Absorbing(chain, np.isin(np.arange(len(rewards)), roots))
    drift, floor = stopped.moves.drift, rewards[roots[0]]
    times, earned = stopped.totals(rewards * 0 + 1), stopped.totals(rewards - floor)
    own = floor + ((rewards - floor + drift(earned)) / (1 + drift(times)))[roots]
    gains = np.full(len(rewards), own[0], object)
    gains[classes >= 0] = own[labels[labels >= 0].searchsorted(classes[classes >= 0])]
    if len(roots) == 1:
        return gains, earned - (own[0] - floor) * times, 1 + times.max()
    gains += stopped.totals(drift(gains))
    return gains, stopped.totals(rewards - gains), 1 + times.max()
