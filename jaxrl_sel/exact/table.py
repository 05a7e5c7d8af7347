"""A finite MDP as a sparse matrix, in float64 on the host."""

from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from scipy import sparse
from scipy.sparse import csgraph

MAX_POLICIES = 10_000  # the cap on policy iteration, which takes a handful in practice
ROUNDING = 1e-13  # the share of a float64 result that may be rounding error


class Table(NamedTuple):
    """A finite MDP.

    Attributes:
      transitions: [S·A, S], with the row of state s and action a at s·A + a.
      rewards: [S, A] means.
      start: [S] the distribution of the first state.
    """

    transitions: sparse.csr_array
    rewards: np.ndarray
    start: np.ndarray

    def expect(self, values: np.ndarray) -> np.ndarray:
        """[S, A] the expectation of `values` [S] at the next state."""
        return (self.transitions @ values).reshape(self.rewards.shape)

    def chain(self, policy: np.ndarray) -> sparse.csr_array:
        """[S, S] the Markov chain of `policy` [S]."""
        n_states, n_actions = self.rewards.shape
        return self.transitions[np.arange(n_states) * n_actions + policy]

    def within(self, kept: np.ndarray) -> "Table":
        """The MDP on the states marked in `kept` [S], which no action may leave."""
        if kept.all():
            return self
        rows = self.transitions[kept.repeat(self.rewards.shape[1])]
        return Table(rows[:, kept], self.rewards[kept], self.start[kept])


class Optimum(NamedTuple):
    """The solution of a finite MDP, in float64.

    Attributes:
      gain: g*, the best average reward that can be had from the start.
      bias: [S] h, which is 0 at its smallest among the states that can be reached.
      policy: [S] an action in each state that attains `gains`.
      gains: [S] the best average reward from each state. In a communicating MDP they all are g*.
      gaps: [S, A] Bellman gaps, g* + h(s) - r(s, a) - P(s, a)·h, whose sum over a run has the mean
        of its regret, up to the span of h. That of the policy's action is g* - `gains`: 0 in a
        communicating MDP, the loss per step in a trap, and negative where more than g* is earned.
    """

    gain: float
    bias: np.ndarray
    policy: np.ndarray
    gains: np.ndarray
    gaps: np.ndarray


class TransitionList(NamedTuple):
    """The entries of a transition matrix that change the state. Staying takes what they leave.

    Attributes:
      n_rows: the matrix's, S or S·A.
      rows: [N] each entry's row, in order.
      origins: [N] the state that it leaves.
      targets: [N] the state that it enters.
      chances: [N] its probability, as a `Decimal`.
    """

    n_rows: int
    rows: np.ndarray
    origins: np.ndarray
    targets: np.ndarray
    chances: np.ndarray

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> "TransitionList":
        n_rows, n_states = matrix.shape
        rows = rows_of(matrix)
        origins = rows // (n_rows // n_states)
        kept = (origins != matrix.indices) & (matrix.data != 0)
        return cls(
            n_rows, rows[kept], origins[kept], matrix.indices[kept], decimals(matrix.data[kept])
        )

    def drift(self, values: np.ndarray) -> np.ndarray:
        """[n_rows] the expected change in the decimal `values` [S] over a step."""
        total = np.full(self.n_rows, Decimal(0), object)
        np.add.at(total, self.rows, self.chances * (values[self.targets] - values[self.origins]))
        return total


def rows_of(matrix: sparse.csr_array) -> Int[np.ndarray, " E"]:
    """The row of each stored entry."""
    return np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))


def decimals(values: np.ndarray) -> np.ndarray:
    """An array of the `Decimal`s that equal the floats in `values`."""
    return np.frompyfunc(Decimal, 1, 1)(values)


def laplacian(chain: sparse.csr_array) -> sparse.csr_array:
    """[S, S] I - P. Its diagonal is the sum of the exits, as 1 - p(stay) loses the rare ones."""
    exits = chain - sparse.diags_array(chain.diagonal(), format="csr")
    return sparse.diags_array(exits.sum(1), format="csr") - exits


def closed_classes(chain: sparse.csr_array) -> np.ndarray:
    """[S] a label for each state's closed class in `chain` [S, S], or -1 if it is transient."""
    _, component = csgraph.connected_components(chain, connection="strong")
    origin, target = chain.nonzero()
    leaks = np.isin(component, component[origin[component[origin] != component[target]]])
    return np.where(leaks, -1, component)


def too_slow() -> ValueError:
    return ValueError(
        "this world's bias is past the range of float64: some state takes too long to leave or to "
        "reach, or some reward is too large"
    )


def unsolved() -> ValueError:
    return ValueError(f"this world is still unsolved after {MAX_POLICIES} rounds of improvement")


def improve(policy: np.ndarray, values: np.ndarray, slack: Any) -> np.ndarray:
    """[S] the greedy policy for `values` [S, A], keeping each action within `slack` of the best."""
    own = values[np.arange(len(policy)), policy]
    return np.where(own >= values.max(1) - slack, policy, values.argmax(1))


def rounding(values: np.ndarray) -> float:
    """The size below which a difference between `values` of order 1 or more is rounding."""
    return ROUNDING * (1 + float(np.abs(values).max()))


def reachable(transitions: sparse.csr_array, start: np.ndarray) -> np.ndarray:
    """[S] whether some actions lead to each state from the `start` distribution [S]."""
    n_states = len(start)
    if not transitions.data.all():
        transitions = transitions.copy()
        transitions.eliminate_zeros()
    # A state's rows, joined, are its edges. One more node leads to every first state.
    targets = np.append(transitions.indices, np.flatnonzero(start)).astype(np.int32)
    edges = np.append(transitions.indptr[:: transitions.shape[0] // n_states], len(targets))
    graph = sparse.csr_array(
        (np.ones(len(targets)), targets, edges.astype(np.int32)), (n_states + 1, n_states + 1)
    )
    met = np.zeros(n_states + 1, bool)
    met[csgraph.breadth_first_order(graph, n_states, return_predecessors=False)] = True
    return met[:-1]


def sparse_rows(successors: np.ndarray, probabilities: np.ndarray) -> sparse.csr_array:
    """[S·A, S] from next states [S, A, K] and their probabilities. Repeated states add up."""
    n_states, n_actions, width = successors.shape
    rows = np.arange(n_states * n_actions).repeat(width)
    entries = np.broadcast_to(probabilities, successors.shape).ravel()
    return sparse.csr_array((entries, (rows, successors.ravel())), (n_states * n_actions, n_states))
