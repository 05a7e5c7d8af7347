"""Expected totals in an absorbing Markov chain, to the digits of the current decimal context."""

import heapq
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal, getcontext

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from jaxrl_sel.exact.table import TransitionList, decimals, laplacian

_FEW = 32  # states, for which elimination is the quicker method
_MAX_UPDATES = 10**8

Solver = Callable[[np.ndarray], np.ndarray]


class Absorbing:
    """The `chain` [S, S], stopped at the states marked in `ends` [S], which it is sure to reach."""

    def __init__(self, chain: sparse.csr_array, ends: np.ndarray) -> None:
        self.moves, self._inside = TransitionList.of(chain), np.flatnonzero(~ends)
        self._factors, self._eliminated = None, list[Solver]()
        if len(self._inside) > _FEW:
            with suppress(RuntimeError):  # singular in float64
                self._factors = splu(laplacian(chain)[self._inside][:, self._inside].tocsc())

    def totals(self, rewards: np.ndarray) -> np.ndarray:
        """[S] the expected sum of `rewards` [S] before it stops, from each state. Both decimal."""
        if not self._eliminated:
            if (totals := self._refined(rewards)) is not None:
                return totals
            self._eliminated.append(_eliminate(self.moves, self._inside.tolist()))
        return self._eliminated[0](rewards)

    def _refined(self, rewards: np.ndarray) -> np.ndarray | None:
        """By iterative refinement of a float64 solution, or None if that does not converge."""
        if self._factors is None:
            return None
        totals, earlier = rewards * 0, Decimal("inf")
        while True:
            residual = (rewards + self.moves.drift(totals))[self._inside]
            if not (size := np.abs(residual).max()):
                return totals
            step = self._factors.solve((residual / size).astype(float))
            if not np.isfinite(step).all():
                return None
            totals[self._inside] += decimals(step) * size
            change = Decimal(np.abs(step).max()) * size
            if change <= np.abs(totals).max().scaleb(20 - getcontext().prec):
                return totals
            if change > earlier / 4:
                return None
            earlier = change


def _eliminate(moves: TransitionList, inside: list[int]) -> Solver:
    """Gaussian elimination whose pivots are sums of exits, so that no probability is subtracted.

    That is the method of Grassmann, Taksar and Heyman. States with few neighbours go first.
    """
    rows: dict[int, dict[int, Decimal]] = {state: {} for state in inside}
    sources: dict[int, set[int]] = {state: set() for state in range(moves.n_rows)}
    for origin, target, chance in zip(
        moves.origins.tolist(), moves.targets.tolist(), moves.chances, strict=True
    ):
        if origin in rows:
            rows[origin][target] = chance
            sources[target].add(origin)
    queue, steps, updates = [(0, state) for state in inside], [], 0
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
        shares = {origin: rows[origin].pop(state) / leaving for origin in sorted(sources[state])}
        for target, chance in row.items():
            sources[target].remove(state)
            for origin, share in shares.items():
                if origin != target:
                    rows[origin][target] = rows[origin].get(target, 0) + share * chance
                    sources[target].add(origin)
        steps.append((state, row, leaving, shares))

    def solve(rewards: np.ndarray) -> np.ndarray:
        earned, totals = rewards.copy(), rewards * 0
        for state, _, _, shares in steps:
            for origin, share in shares.items():
                earned[origin] += share * earned[state]
        for state, row, leaving, _ in reversed(steps):
            totals[state] = (earned[state] + sum(p * totals[to] for to, p in row.items())) / leaving
        return totals

    return solve
