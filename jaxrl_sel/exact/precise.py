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
_MAX_DIGITS = 600  # for distinguishing gains, which is well past the range of float64


def solve_precisely(table: Table, policy: np.ndarray) -> Optimum:
    """Multichain policy iteration from `policy` [S]."""
    sizes = np.log10(np.abs(table.rewards[table.rewards != 0]))
    rarest = np.log10(table.transitions.data.min())
    extra_digits = int(np.ptp(sizes) if len(sizes) else 0) - int(rarest)
    with localcontext(Context(prec=_DIGITS + extra_digits, traps=[])) as context:
        rewards, transitions = decimals(table.rewards), TransitionList.of(table.transitions)
        states = np.arange(len(policy))
        for _ in range(MAX_POLICIES):
            policy_rewards = rewards[states, policy]
            gains, bias, longest = _evaluate(table.chain(policy), policy_rewards)
            digits = _DIGITS + extra_digits + 2 * longest.adjusted()
            if digits > context.prec + _NOISE // 2:
                context.prec = digits
                continue
            noise = (np.abs(policy_rewards).max() * longest).scaleb(_NOISE - context.prec)
            gain_drift = transitions.drift(gains).reshape(rewards.shape)
            # A change of gain too small to trust may begin a long path to a much better gain.
            changes, doubtful = np.abs(gain_drift), noise.scaleb(5 - int(rarest))
            if ((changes > noise.scaleb(-_NOISE // 2)) & (changes < doubtful)).any():
                if context.prec > _MAX_DIGITS + 4 * extra_digits:
                    raise too_slow()
                context.prec *= 2
                continue
            advantages = rewards - gains[:, None] + transitions.drift(bias).reshape(rewards.shape)
            better = improve(policy, gain_drift, noise)
            if np.array_equal(better, policy):
                keeps_gain = gain_drift >= -2 * noise
                better = improve(policy, np.where(keeps_gain, advantages, -_INFINITY), noise)
            if np.array_equal(better, policy):
                break
            policy = better
        else:
            raise unsolved()
        start = decimals(table.start)
        gain = start @ gains / start.sum()
        # Actions that tie but for the rounding of the table's entries count as tied.
        terms = np.abs(rewards - gains[:, None]) + np.abs(policy_rewards - gains)[:, None]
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
    drift, floor = stopped.transitions.drift, rewards[roots[0]]
    times, earned = stopped.totals(rewards * 0 + 1), stopped.totals(rewards - floor)
    class_gains = floor + ((rewards - floor + drift(earned)) / (1 + drift(times)))[roots]
    gains = np.full(len(rewards), class_gains[0], object)
    gains[classes >= 0] = class_gains[labels[labels >= 0].searchsorted(classes[classes >= 0])]
    if len(roots) == 1:
        return gains, earned - (class_gains[0] - floor) * times, 1 + times.max()
    gains += stopped.totals(drift(gains))
    return gains, stopped.totals(rewards - gains), 1 + times.max()
