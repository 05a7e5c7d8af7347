"""A finite MDP as a sparse matrix, in float64 on the host."""

from decimal import Decimal
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Real
from scipy import sparse
from scipy.sparse import csgraph

MAX_POLICIES = 10_000  # the cap on policy iteration, which takes a handful in practice
ROUNDING = 1e-13  # the relative error that rounding may leave in a float64 result


class Table(NamedTuple):
    """A finite MDP.

    Attributes:
      transitions: a sparse matrix [S·A, S], with P(s, a) in row s·A + a.
      rewards: the mean rewards r(s, a).
      start: the distribution of the first state.
    """

    transitions: sparse.csr_array
    rewards: Float[np.ndarray, "S A"]
    start: Float[np.ndarray, " S"]

    def expect(self, values: Float[np.ndarray, " S"]) -> Float[np.ndarray, "S A"]:
        """The expectation of `values` at the next state."""
        return (self.transitions @ values).reshape(self.rewards.shape)

    def chain(self, policy: Int[np.ndarray, " S"]) -> sparse.csr_array:
        """The transition matrix [S, S] of the Markov chain of `policy`."""
        n_states, n_actions = self.rewards.shape
        return self.transitions[np.arange(n_states) * n_actions + policy]

    def within(self, kept: Bool[np.ndarray, " S"]) -> "Table":
        """The MDP on the states marked in `kept`, which no action may leave."""
        if kept.all():
            return self
        rows = self.transitions[kept.repeat(self.rewards.shape[1])]
        return Table(rows[:, kept], self.rewards[kept], self.start[kept])


class Optimum(NamedTuple):
    """The solution of a finite MDP, in float64.

    Attributes:
      gain: g*, the best average reward from the start.
      bias: the optimal bias h, shifted so that its minimum over the reachable states is 0.
      policy: an action for each state, which attains `gains`.
      gains: the best average reward from each state. In a communicating MDP they all equal g*.
      gaps: the Bellman gaps g* + h(s) - r(s, a) - P(s, a)·h. Their sum over a run has the same mean
        as its regret, up to the span of h. The gap of the policy's action is g* - `gains`: 0 in a
        communicating MDP, the loss per step in a trap, and negative where more than g* is earned.
    """

    gain: float
    bias: Float[np.ndarray, " S"]
    policy: Int[np.ndarray, " S"]
    gains: Float[np.ndarray, " S"]
    gaps: Float[np.ndarray, "S A"]


class TransitionList(NamedTuple):
    """The transitions of a matrix that change the state. The remaining probability is to stay.

    Attributes:
      n_rows: the number of rows of the matrix, S or S·A.
      rows: [N] each entry's row, in order.
      origins: [N] the state that it leaves.
      targets: [N] the state that it enters.
      probabilities: [N] its probability, as a `Decimal`.
    """

    n_rows: int
    rows: np.ndarray
    origins: np.ndarray
    targets: np.ndarray
    probabilities: np.ndarray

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
        np.add.at(
            total, self.rows, self.probabilities * (values[self.targets] - values[self.origins])
        )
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
    transient = np.isin(component, component[origin[component[origin] != component[target]]])
    return np.where(transient, -1, component)


def too_slow() -> ValueError:
    return ValueError(
        "this world's bias is past the range of float64: some state takes too long to leave or to "
        "reach, or some reward is too large"
    )


def unsolved() -> ValueError:
    return ValueError(f"this world is still unsolved after {MAX_POLICIES} rounds of improvement")


def improve(policy: np.ndarray, values: np.ndarray, slack: float | Decimal) -> np.ndarray:
    """[S] the greedy policy for `values` [S, A], keeping each action within `slack` of the best."""
    current = values[np.arange(len(policy)), policy]
    return np.where(current >= values.max(1) - slack, policy, values.argmax(1))


def rounding(values: np.ndarray) -> float:
    """The size below which a difference between `values` of order 1 or more is rounding."""
    return ROUNDING * (1 + float(np.abs(values).max()))


def reachable(
    transitions: sparse.csr_array, start: Real[np.ndarray, " S"]
) -> Bool[np.ndarray, " S"]:
    """Whether some sequence of actions can lead to each state from the `start` distribution."""
    n_states = len(start)
    if not transitions.data.all():
        transitions = transitions.copy()
        transitions.eliminate_zeros()
    # A state's rows, joined, are its edges. One more node leads to every first state.
    targets = np.append(transitions.indices, np.flatnonzero(start)).astype(np.int32)
    edges = np.append(transitions.indptr[:: transitions.shape[0] // n_states], [len(targets)])
    graph = sparse.csr_array(
        (np.ones(len(targets)), targets, edges.astype(np.int32)), (n_states + 1, n_states + 1)
    )
    reached = np.zeros(n_states + 1, bool)
    reached[csgraph.breadth_first_order(graph, n_states, return_predecessors=False)] = True
    return reached[:-1]


def sparse_rows(successors: np.ndarray, probabilities: np.ndarray) -> sparse.csr_array:
    """[S·A, S] from next states [S, A, K] and their probabilities. Repeated states add up."""
    n_states, n_actions, width = successors.shape
    rows = np.arange(n_states * n_actions).repeat(width)
    entries = np.broadcast_to(probabilities, successors.shape).ravel()
    return sparse.csr_array((entries, (rows, successors.ravel())), (n_states * n_actions, n_states))
