"""Expected totals in an absorbing Markov chain, to the digits of the current decimal context."""

import heapq
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, getcontext

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from jaxrl_sel.exact.table import TransitionList, decimals, laplacian

_SMALL = 32  # up to this many states, elimination is quicker than iterative refinement
_MAX_UPDATES = 10**8

Solver = Callable[[np.ndarray], np.ndarray]


class Absorbing:
    """The `chain` [S, S], stopped at the states marked in `ends` [S], which it is sure to reach."""

    def __init__(self, chain: sparse.csr_array, ends: np.ndarray) -> None:
        self.transitions, self._transient = TransitionList.of(chain), np.flatnonzero(~ends)
        self._factors = None
        self._eliminated: Solver | None = None
        if len(self._transient) > _SMALL:
            with suppress(RuntimeError):  # singular in float64
                self._factors = splu(laplacian(chain)[self._transient][:, self._transient].tocsc())

    def totals(self, rewards: np.ndarray) -> np.ndarray:
        """[S] the expected sum of `rewards` [S] before it stops, from each state. Both decimal."""
        if self._eliminated is None:
            if (totals := self._refined(rewards)) is not None:
                return totals
            self._eliminated = _eliminate(self.transitions, self._transient.tolist())
        return self._eliminated(rewards)

    def _refined(self, rewards: np.ndarray) -> np.ndarray | None:
        """By iterative refinement of a float64 solution, or None if that does not converge."""
        if self._factors is None:
            return None
        totals, earlier = rewards * 0, Decimal("inf")
        while True:
            residual = (rewards + self.transitions.drift(totals))[self._transient]
            if not (size := np.abs(residual).max()):
                return totals
            step = self._factors.solve((residual / size).astype(float))
            if not np.isfinite(step).all():
                return None
            totals[self._transient] += decimals(step) * size
            change = Decimal(np.abs(step).max()) * size
            if change <= np.abs(totals).max().scaleb(20 - getcontext().prec):
                return totals
            if change > earlier / 4:
                return None
            earlier = change


def _eliminate(transitions: TransitionList, transient: list[int]) -> Solver:
    """Gaussian elimination whose pivots are sums of exits, so that no probability is subtracted.

    That is the method of Grassmann, Taksar and Heyman. States with few neighbours go first.
    """
    rows: dict[int, dict[int, Decimal]] = {state: {} for state in transient}
    sources: dict[int, set[int]] = {state: set() for state in range(transitions.n_rows)}
    for origin, target, probability in zip(
        transitions.origins.tolist(),
        transitions.targets.tolist(),
        transitions.probabilities,
        strict=True,
    ):
        if origin in rows:
            rows[origin][target] = probability
            sources[target].add(origin)
    queue, steps, updates = [(0, state) for state in transient], [], 0
    while queue:
        listed, state = heapq.heappop(queue)
        if (cost := len(rows[state]) * len(sources[state])) > listed:
            heapq.heappush(queue, (cost, state))
            continue
        if (updates := updates + cost) > _MAX_UPDATES:
            raise ValueError(
                "this world is too large to solve, as some of its states take over 1e15 steps to "
                "leave or to reach; set its smallest probabilities to 0"
            )
        row = rows.pop(state)
        leaving = sum(row.values())
        multipliers = {
            origin: rows[origin].pop(state) / leaving for origin in sorted(sources[state])
        }
        for target, probability in row.items():
            sources[target].remove(state)
            for origin, multiplier in multipliers.items():
                if origin != target:
                    rows[origin][target] = rows[origin].get(target, 0) + multiplier * probability
                    sources[target].add(origin)
        steps.append((state, row, leaving, multipliers))

    def solve(rewards: np.ndarray) -> np.ndarray:
        earned, totals = rewards.copy(), rewards * 0
        for state, _, _, multipliers in steps:
            for origin, multiplier in multipliers.items():
                earned[origin] += multiplier * earned[state]
        for state, row, leaving, _ in reversed(steps):
            totals[state] = (earned[state] + sum(p * totals[to] for to, p in row.items())) / leaving
        return totals

    return solve
