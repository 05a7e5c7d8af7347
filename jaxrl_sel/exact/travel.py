"""The diameter of a finite MDP, from one stochastic shortest path problem for each target state."""

from contextlib import suppress
from decimal import Context, Decimal, localcontext

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from jaxrl_sel.exact.absorbing import Absorbing
from jaxrl_sel.exact.table import (
    MAX_POLICIES,
    Table,
    TransitionList,
    decimals,
    improve,
    rounding,
    unsolved,
)

_MAX_TIME = 1e12
_MAX_TIME_IN_FLOATS = 1e6  # the relative error of a travel time grows in step with it


def diameter_of_table(table: Table) -> float:
    """The longest of the shortest expected travel times between two states, or inf."""
    n_states, n_actions = table.rewards.shape
    likeliest = table.chain(np.zeros(n_states, int))
    for action in range(1, n_actions):
        likeliest = likeliest.maximum(table.chain(np.full(n_states, action)))
    if csgraph.connected_components(likeliest, connection="strong")[0] > 1:
        return np.inf
    backwards = likeliest.T.tocsr()
    backwards.data = 1 / np.maximum(backwards.data, 1e-300)
    exits, longest = table.transitions.copy(), 0.0
    origins = np.arange(n_states).repeat(np.diff(exits.indptr[::n_actions]))
    exits.data[exits.indices == origins] = 0
    for target in range(n_states):
        policy, time = _proper_policy(table, backwards, target), np.inf
        with np.errstate(all="ignore"), suppress(RuntimeError):  # singular in float64
            policy, time = _in_floats(table._replace(transitions=exits), policy, target)
        if time > max(_MAX_TIME_IN_FLOATS, 0.99 * longest):
            time = _in_decimals(table, policy, target)
        if time >= _MAX_TIME:
            raise ValueError(
                f"state {target} takes over {_MAX_TIME:g} steps to reach, "
                "where rounding swamps the diameter"
            )
        longest = max(longest, time)
    return longest


def _proper_policy(table: Table, backwards: sparse.csr_array, target: int) -> np.ndarray:
    """[S] a policy that is sure to reach `target`: it aims at the next state on a likely path."""
    n_states, n_actions = table.rewards.shape
    _, waypoints = csgraph.dijkstra(backwards, indices=target, return_predecessors=True)
    waypoints[target] = target
    probabilities = table.transitions[np.arange(n_states * n_actions), waypoints.repeat(n_actions)]
    return probabilities.reshape(n_states, n_actions).argmax(1)


def _in_floats(exits: Table, first: np.ndarray, target: int) -> tuple[np.ndarray, float]:
    """The quickest policy to `target` and its longest expected time, or `first` and inf.

    `exits` holds only the transitions that change the state.
    """
    policy, states = first, np.arange(len(first))
    leaving, away = exits.expect(np.ones(len(first))), (states != target).astype(float)
    times = np.full(len(first), np.inf)
    for _ in range(MAX_POLICIES):
        chain = exits.chain(policy)
        chain.data[chain.indptr[target] : chain.indptr[target + 1]] = 0
        diagonal = sparse.diags_array(np.where(away, leaving[states, policy], 1), format="csr")
        earlier, times = times, splu((diagonal - chain).tocsc()).solve(away)
        if not (times.min() >= -rounding(times) and times.max() < 100 * _MAX_TIME):
            break
        better = improve(policy, -(1 + exits.expect(times)) / leaving, rounding(times))
        better[target] = policy[target]
        if np.array_equal(better, policy) or np.abs(earlier - times).max() <= rounding(times):
            return policy, float(times.max())
        policy = better
    return first, np.inf


def _in_decimals(table: Table, policy: np.ndarray, target: int) -> float:
    """The longest of the shortest expected times to `target`, by policy iteration."""
    arrived = np.arange(len(policy)) == target
    with localcontext(Context(prec=60, traps=[])):
        transitions, steps = TransitionList.of(table.transitions), decimals(np.ones(len(policy)))
        for _ in range(MAX_POLICIES):
            times = Absorbing(table.chain(policy), arrived).totals(steps)
            savings = -transitions.drift(times).reshape(table.rewards.shape)
            better = improve(policy, savings, times.max() * Decimal("1e-35"))
            better[target] = policy[target]
            if np.array_equal(better, policy):
                return float(times.max())
            policy = better
    raise unsolved()
