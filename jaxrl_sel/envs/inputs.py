"""Checks a user's transition and reward tables, and turns them into sparse matrices."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import sparse

from jaxrl_sel._util.checks import check_entries, check_size, numbers, one_of, refuse_masked, whole
from jaxrl_sel.accounting.units import LARGEST_REWARD
from jaxrl_sel.envs.finite import check_world_size
from jaxrl_sel.exact.table import rows_of

MAX_DENSE = 2**28
_TOLERANCE_PER_ENTRY, _MAX_TOLERANCE = 5.01e-4, 5.01e-3  # for a row whose sum should be 1
_DECIMALS = (3, 4, 5)  # a row rounded to this many may be off by its entries' total rounding

TableLike: TypeAlias = ArrayLike | sparse.sparray | Sequence[sparse.sparray]
"""Nested lists, an array, a sparse matrix, or a list of sparse matrices."""

Namer = Callable[[Any], str]
"""Maps the number of a row or an entry to its name in an error, such as P[3, 1]."""


class Layout:
    """A user's checked transition table P, and the order of its axes, which R must follow too.

    Attributes:
      by_action: whether the action is the first axis of the user's tables.
      n_states: S.
      n_actions: A.
      transitions: P as a sparse matrix [S·A, S], with P(s, a) in row s·A + a.
    """

    def __init__(self, layout: str, P: TableLike) -> None:
        self.by_action = one_of("layout", layout, ("state_first", "action_first")) == "action_first"
        rows, shape = _as_rows("P", P)
        n_states = shape[-1] if shape else 0
        if len(shape) == 2 and sparse.issparse(P) and n_states and shape[0] % n_states == 0:
            shape = (*self._order(n_states, shape[0] // n_states), n_states)
        if len(shape) != 3 or 0 in shape or shape[self.by_action] != n_states:
            raise ValueError(f"P has shape {shape}; {self._remedy(shape)}")
        self.n_states, self.n_actions = self._order(*shape[:2])
        matrix = self._by_pair(rows)
        check_world_size(self.n_states, self.n_actions, np.diff(matrix.indptr).max())
        self.transitions = self._distributions(matrix)

    def _order(self, state: int, action: int) -> tuple[int, int]:
        return (action, state) if self.by_action else (state, action)

    def _remedy(self, shape: tuple[int, ...]) -> str:
        wanted = "[A, S, S], as P[a, s, s']" if self.by_action else "[S, A, S], as P[s, a, s']"
        other = len(shape) == 3 and shape[not self.by_action] == shape[2] > 0
        hint = f', or pass layout="{"state" if self.by_action else "action"}_first"'
        return f"it must be {wanted}" + hint * other

    def _by_pair(self, rows: sparse.csr_array) -> sparse.csr_array:
        if not self.by_action:
            return rows
        return rows[np.arange(rows.shape[0]).reshape(self.n_actions, -1).T.ravel()]

    def _index(self, row: int) -> str:
        return "{}, {}".format(*self._order(*divmod(row, self.n_actions)))

    def _distributions(self, matrix: sparse.csr_array) -> sparse.csr_array:
        check_sparse(
            matrix, matrix.data >= 0, lambda r, y: f"P[{self._index(r)}, {y}]", "a probability"
        )
        column_sums = np.zeros((self.n_actions, self.n_states))
        np.add.at(column_sums, (rows_of(matrix) % self.n_actions, matrix.indices), matrix.data)
        hint = ". Its columns do, so the next state may be on the wrong axis" * np.allclose(
            column_sums, 1
        )
        return normalised(matrix, lambda row: f"P[{self._index(row)}]", hint)

    def rewards(self, R: TableLike) -> tuple[np.ndarray, Namer]:
        """The reward of each stored entry of `transitions`, and the names of those rewards."""
        (rows, shape), pairs = _as_rows("R", R), (self.n_states, self.n_actions)
        full, entry_pairs = (*self._order(*pairs), self.n_states), rows_of(self.transitions)
        if shape == full or (sparse.issparse(R) and shape == self.transitions.shape != pairs):
            rows, index = self._by_pair(rows), lambda row, y: f"{self._index(row)}, {y}"
            positions = entry_pairs, self.transitions.indices
        elif shape == pairs:
            index, positions = "{}, {}".format, divmod(entry_pairs, self.n_actions)
        elif shape == pairs[:1]:
            index = "{1}".format
            positions = 0 * entry_pairs, entry_pairs // self.n_actions
        else:
            hint = "; transpose it" * (shape[::-1] == pairs)
            raise ValueError(
                f"R has shape {shape}; for this P it must be {pairs[:1]}, {pairs} or {full}{hint}"
            )
        rule = f"finite, and at most {LARGEST_REWARD:g} in size"
        check_sparse(rows, abs(rows.data) <= LARGEST_REWARD, lambda *i: f"R[{index(*i)}]", rule)
        return rows[positions], lambda i: f"R[{index(positions[0][i], positions[1][i])}]"


def _as_rows(name: str, table: Any) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """A table as a sparse matrix of its last axis, and its shape."""
    listed = isinstance(table, list | tuple) or getattr(table, "dtype", None) == np.dtype(object)
    if listed and len(table) and any(map(sparse.issparse, table)):
        parts, shapes = zip(*(_as_rows(name, part) for part in table), strict=True)
        if len(set(shapes)) > 1:
            raise ValueError(f"the matrices of {name} must all have one shape")
        return sparse.vstack(parts, "csr"), (len(parts), *shapes[0])
    if not sparse.issparse(table):
        check_size(f"{name}, unless it is sparse,", getattr(table, "shape", ()), MAX_DENSE)
        table = numbers(name, table, copy=None)
    shape = table.shape
    if not shape or 0 in shape:
        return sparse.csr_array((1, 1)), shape
    check_size(f"the rows of {name}", shape[:-1], MAX_DENSE)
    rows = sparse.csr_array(table.reshape((-1, shape[-1])), dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    return rows, shape


def check_sparse(
    matrix: sparse.csr_array, valid: np.ndarray, name: Callable[[int, int], str], rule: str
) -> None:
    """Raises an error that names the first stored entry that is not `valid`."""
    for i in np.flatnonzero(~valid):
        entry = name(rows_of(matrix)[i], matrix.indices[i])
        raise ValueError(f"{entry} is {matrix.data[i]:g}; each entry must be {rule}")


def normalised(matrix: sparse.csr_array, name: Namer, hint: str = "") -> sparse.csr_array:
    """Rescales each row to sum to 1. A row that is off by more than rounding is an error."""
    sums, widths = matrix.sum(1), np.diff(matrix.indptr)
    tolerances = np.minimum(_TOLERANCE_PER_ENTRY * widths, _MAX_TOLERANCE)
    for row in np.flatnonzero(~(abs(sums - 1) <= tolerances)):
        if not _is_rounded(matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]):
            raise ValueError(f"{name(row)} sums to {sums[row]:g}; it must sum to 1{hint}")
    entries = matrix.data / sums.repeat(widths), matrix.indices, matrix.indptr
    return sparse.csr_array(entries, matrix.shape)


def _is_rounded(row: np.ndarray) -> bool:
    """Whether rounding a distribution to some of `_DECIMALS` can give the entries of `row`."""
    return any(
        (abs(row - row.round(decimals)) <= 1e-7 * row).all()  # float32 holds them no better
        and abs(row.sum() - 1) <= 0.501 * 10.0**-decimals * len(row)
        for decimals in _DECIMALS
    )


def distributions(name: str, table: np.ndarray) -> sparse.csr_array:
    """The checked distributions along the last axis of `table`, as the rows of a matrix."""
    check_entries(name, table, table >= 0, "a probability")

    def row(number: int) -> str:
        index = ", ".join(map(str, np.unravel_index(number, table.shape[:-1])))
        return f"{name}[{index}]" if index else name

    return normalised(sparse.csr_array(table.reshape(-1, table.shape[-1])), row)


def start_of(start: ArrayLike, n_states: int) -> Float[np.ndarray, " S"]:
    """The distribution of the first state, given a state or a distribution."""
    refuse_masked("start", start)
    if np.ndim(start) == 0:
        return (np.arange(n_states) == whole("start", start, 0, n_states - 1)).astype(float)
    if np.shape(start) != (n_states,):
        raise ValueError(f"start must be a state, or a distribution over all {n_states} of them")
    return distributions("start", numbers("start", start)).toarray()[0]
