"""The part of a finite MDP that can be reached from its start."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from jaxrl_sel.exact.table import Table, reachable


def restricted(table: Table, kept: np.ndarray) -> Table:
    """The MDP on the states `kept` [S], which no action leaves, without its stored zeros."""
    matrix = table.transitions[kept.repeat(table.rewards.shape[1])][:, kept]
    matrix.eliminate_zeros()
    return Table(matrix, table.rewards[kept], table.start[kept])


def has_transient_states(table: Table) -> bool:
    """Whether a state that can be reached from the start cannot be from some other such state."""
    part = restricted(table, reachable(table.transitions, table.start))
    (pairs, targets), (n_states, n_actions) = part.transitions.nonzero(), part.rewards.shape
    moves = sparse.csr_array((np.ones(len(pairs)), (pairs // n_actions, targets)), (n_states,) * 2)
    return bool(csgraph.connected_components(moves, connection="strong")[0] > 1)
