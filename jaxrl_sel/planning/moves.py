"""The moves that have been seen, as a list. Work on it does not grow with the tables' padding."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.ops.indexing import NOWHERE, add, at, gather, put, reduce_sum, repeat
from jaxrl_sel.ops.vectorised import is_vectorised


class TransitionList(NamedTuple):
    """The first `length` of S·A·K places each hold a pair and a state that has followed it.

    In the vectorised form each move keeps its place in the table, and the rest have no weight.

    Attributes:
      pairs: s·A + a, in increasing order.
      states: the next states.
      weights: how often each followed, or another weight for it.
      length: the number of moves.
    """

    pairs: Array
    states: Array
    weights: Array
    length: Number

    def sums(self, shape: tuple[int, ...], values: Array | None = None) -> jax.Array:
        """[S, A] each pair's Σ weight × `values`[next state], or else its Σ weight."""
        if is_vectorised():
            terms = self.weights * (1 if values is None else gather(values, self.states))
            return reduce_sum(terms.reshape(*shape, -1), -1)

        def one(i: Array, sums: Array) -> Array:
            value = 1 if values is None else at(values, at(self.states, i))
            return add(sums, at(self.weights, i) * value, at(self.pairs, i))

        return repeat(self.length, one, jnp.zeros(shape[0] * shape[1], np.float32)).reshape(shape)


def moves_in(counts: Counts) -> TransitionList:
    """All the moves that were counted. It reads neither padding nor rows known to be empty."""
    return moves_of(counts.transitions, counts.successors, counts.real_rows, counts.totals)


def moves_of(
    transitions: Array,
    successors: Array | None = None,
    n_states: Number = NOWHERE,
    totals: Array | None = None,
) -> TransitionList:
    """The entries of `transitions` [S, A, K] that are not 0. The arguments are as in `Counts`."""
    n_rows, n_actions, width = transitions.shape
    table = transitions.reshape(-1, width)
    successors = None if successors is None else successors.reshape(table.shape)
    if is_vectorised():
        pairs, slots = jnp.indices(table.shape, np.int32)
        states = slots if successors is None else jnp.maximum(successors, 0)
        weights, length = table.astype(np.float32), (table > 0).sum(dtype=np.int32)
        return TransitionList(pairs.ravel(), states.ravel(), weights.ravel(), length)

    def of_pair(pair: Array, moves: TransitionList) -> TransitionList:
        def of_slot(slot: Array, moves: TransitionList) -> TransitionList:
            count, end = at(table, pair, slot), moves.length
            state = slot if successors is None else at(successors, pair, slot)
            # Every slot is written, and an empty one is then written over.
            columns = map(put, moves[:3], (pair, state, count), [end] * 3)
            return TransitionList(*columns, end + (count > 0))  # type: ignore[call-arg]

        played = True if totals is None else at(totals.ravel(), pair) > 0
        return repeat(played * jnp.minimum(width, n_states), of_slot, moves)

    blanks = (jnp.zeros(table.size, dtype) for dtype in (np.int32, np.int32, np.float32))
    none = TransitionList(*blanks, jnp.int32(0))  # type: ignore[call-arg]
    return repeat(jnp.minimum(n_rows, n_states) * n_actions, of_pair, none)
