"""Policy iteration in decimal arithmetic, for the worlds that float64 cannot resolve."""

from decimal import Context, Decimal, localcontext

import numpy as np
from scipy import sparse

from jaxrl_sel.exact.absorbing import Absorbing
from jaxrl_sel.exact.table import (
    MAX_POLICIES,
    ROUNDING,
    Optimum,
    Table,
    TransitionList,
    closed_classes,
    decimals,
    improve,
    too_slow,
    unsolved,
)

_DIGITS = 100  # beyond those that the sizes of the rewards and the travel times use up
_NOISE = 40  # the last digits, which are not trusted
_INFINITY = np.array(Decimal("inf"))
_MAX_DIGITS = 600  # for telling gains apart, which is well past the range of float64


def solve_precisely(table: Table, policy: np.ndarray) -> Optimum:
    """Multichain policy iteration from `policy` [S]."""
    sizes = np.log10(np.abs(table.rewards[table.rewards != 0]))
    rarest = np.log10(table.transitions.data.min())
    spent = int(np.ptp(sizes) if len(sizes) else 0) - int(rarest)
    with localcontext(Context(prec=_DIGITS + spent, traps=[])) as context:
        rewards, moves = decimals(table.rewards), TransitionList.of(table.transitions)
        states = np.arange(len(policy))
        for _ in range(MAX_POLICIES):
            earned = rewards[states, policy]
            gains, bias, longest = _evaluate(table.chain(policy), earned)
            if (digits := _DIGITS + spent + 2 * longest.adjusted()) > context.prec + _NOISE // 2:
                context.prec = digits
                continue
            noise = (np.abs(earned).max() * longest).scaleb(_NOISE - context.prec)
            prospects = moves.drift(gains).reshape(rewards.shape)
            # A change of gain too faint to trust may start a long way to a much better gain.
            changes, faint = np.abs(prospects), noise.scaleb(5 - int(rarest))
            if ((changes > noise.scaleb(-_NOISE // 2)) & (changes < faint)).any():
                if context.prec > _MAX_DIGITS + 4 * spent:
                    raise too_slow()
                context.prec *= 2
                continue
            advantages = rewards - gains[:, None] + moves.drift(bias).reshape(rewards.shape)
            better = improve(policy, prospects, noise)
            if np.array_equal(better, policy):
                keeps_gain = prospects >= -2 * noise
                better = improve(policy, np.where(keeps_gain, advantages, -_INFINITY), noise)
            if np.array_equal(better, policy):
                break
            policy = better
        else:
            raise unsolved()
        start = decimals(table.start)
        gain = start @ gains / start.sum()
        # Actions that tie but for the rounding of the table's own numbers count as tied.
        terms = np.abs(rewards - gains[:, None]) + np.abs(earned - gains)[:, None]
        finest = Decimal(np.diff(np.unique(table.rewards)).min(initial=np.inf)).scaleb(-9)
        tied = np.minimum(terms * Decimal(ROUNDING / 100), np.array(finest))
        advantages[np.abs(advantages) <= noise + tied] = 0
        gaps = _denoised(gain - gains, noise)[:, None] - advantages
        return Optimum(
            float(_denoised(gain, noise)),
            _denoised(bias - bias.min(), noise).astype(float),
            policy,
            _denoised(gains, noise).astype(float),
            gaps.astype(float),
        )


def _denoised(values: np.ndarray, noise: Decimal) -> np.ndarray:
    return np.where(np.abs(values) <= noise, np.array(Decimal(0)), values)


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
