"""The diameter of a finite MDP."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from jaxrl_sel.exact.table import MAX_POLICIES, Table, improve, rounding

_LONGEST = 1e12


def diameter_of_table(table: Table) -> float:
    """The longest of the shortest expected travel times between two states, or inf."""
    n_states, n_actions = table.rewards.shape
    likeliest = table.chain(np.zeros(n_states, int))
    for action in range(1, n_actions):
        likeliest = likeliest.maximum(table.chain(np.full(n_states, action)))
    if csgraph.connected_components(likeliest, connection="strong")[0] > 1:
        return np.inf
    backwards = likeliest.T.tocsr()
    backwards.data = 1 / backwards.data
    longest = 0.0
    for target in range(n_states):
        try:
            times = _travel_times(table, backwards, target)
        except RuntimeError as error:  # the equations are singular in float64
            raise _too_far(target) from error
        if not (times.min() >= -rounding(times) and times.max() < _LONGEST):
            raise _too_far(target)
        longest = max(longest, float(times.max()))
    return longest


def _too_far(target: int) -> ValueError:
    return ValueError(
        f"state {target} takes over {_LONGEST:g} steps to reach, where rounding swamps the diameter"
    )


def _travel_times(table: Table, backwards: sparse.csr_array, target: int) -> np.ndarray:
    """[S] the shortest expected times to `target`, by policy iteration."""
    n_states, n_actions = table.rewards.shape
    # Aiming at the next state on a likely path is sure to arrive, as the first policy must.
    _, waypoints = csgraph.dijkstra(backwards, indices=target, return_predecessors=True)
    waypoints[target] = target
    chances = table.transitions[np.arange(n_states * n_actions), waypoints.repeat(n_actions)]
    policy = chances.reshape(n_states, n_actions).argmax(1)
    away = (np.arange(n_states) != target).astype(float)
    identity, times = sparse.eye_array(n_states, format="csr"), np.full(n_states, np.inf)
    for _ in range(MAX_POLICIES):
        chain = table.chain(policy)
        chain.data[chain.indptr[target] : chain.indptr[target + 1]] = 0
        earlier, times = times, splu((identity - chain).tocsc()).solve(away)
        better = improve(policy, -table.expect(times), rounding(times))
        better[target] = policy[target]
        if np.array_equal(better, policy) or np.abs(earlier - times).max() <= rounding(times):
            return times
        policy = better
    raise ValueError(f"travel times are still unsolved after {MAX_POLICIES} rounds of improvement")
