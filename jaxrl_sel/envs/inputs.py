"""Checks a user's transition and reward tables, and turns them into sparse matrices."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import sparse

from jaxrl_sel._util.checks import check_entries, check_size, numbers, one_of, refuse_masked, whole
from jaxrl_sel.accounting.units import LARGEST_REWARD
from jaxrl_sel.envs.action_sets import action_sets, copied_pairs, unless_all
from jaxrl_sel.envs.finite import check_world_size
from jaxrl_sel.exact.table import rows_of

MAX_DENSE = 2**28
_TOLERANCE_PER_ENTRY, _MAX_TOLERANCE = 5.01e-4, 5.01e-3  # for a row whose sum should be 1
_DECIMALS = (3, 4, 5)  # a row rounded to this many may be off by its entries' total rounding
_PARTLY = ". Masked entries, or rewards of -inf, forbid an action only if they cover all of it"

TableLike: TypeAlias = ArrayLike | sparse.sparray | Sequence[sparse.sparray]
"""Nested lists, an array, a sparse matrix, or a list of sparse matrices."""

Namer = Callable[[Any], str]
"""Maps the number of a row or an entry to its name in an error, such as P[3, 1]."""


class Layout:
    """A user's checked tables P and R, whose axes are in the same order.

    A pair is unavailable if the user's mask says so, if its row of P is masked, or if its reward is
    masked or -inf. Its entries are then not checked, and it is replaced by its `copied_pairs`.

    Attributes:
      by_action: whether the action is the first axis of the user's tables.
      n_states: S.
      n_actions: A.
      transitions: P as a sparse matrix [S·A, S], with P(s, a) in row s·A + a.
      rewards: the reward of each stored entry of `transitions`.
      available: [S, A] which pairs are, or None if all are.
    """

    def __init__(self, layout: str, P: TableLike, R: TableLike, mask: ArrayLike | None) -> None:
        self.by_action = one_of("layout", layout, ("state_first", "action_first")) == "action_first"
        rows, shape = _as_rows("P", P)
        n_states = shape[-1] if shape else 0
        if len(shape) == 2 and sparse.issparse(P) and n_states and shape[0] % n_states == 0:
            shape = (*self._order(n_states, shape[0] // n_states), n_states)
        if len(shape) != 3 or 0 in shape or shape[self.by_action] != n_states:
            raise ValueError(f"P has shape {shape}; {self._remedy(shape)}")
        self.n_states, self.n_actions = pairs = self._order(*shape[:2])
        matrix = self._by_pair(rows)

        available = ~_all_masked(matrix).reshape(pairs)
        available &= True if mask is None else action_sets(mask, pairs)
        try:
            rewards = self._reward_rows(R)
        except ValueError:  # a fault of P, such as a wrong axis, may be why R does not fit it
            self._set_transitions(matrix, available)
            raise
        self._set_transitions(matrix, available & ~_forbidden(rewards, matrix).reshape(pairs))
        rewards = rewards if self.available is None else rewards[self._pairs]
        rule = f"finite, and at most {LARGEST_REWARD:g} in size{_PARTLY * _has_masked(rewards)}"
        check_sparse(rewards, abs(rewards.data) <= LARGEST_REWARD, self._reward_name, rule)
        self.rewards = _on_entries(rewards, self.transitions)

    def _set_transitions(self, matrix: sparse.csr_array, available: np.ndarray) -> None:
        self.available, self._pairs = unless_all(available), copied_pairs(available)
        matrix = matrix if self.available is None else matrix[self._pairs]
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
        return "{}, {}".format(*self._order(*divmod(self._pairs[row], self.n_actions)))

    def _distributions(self, matrix: sparse.csr_array) -> sparse.csr_array:
        rule = "a probability" + _PARTLY * _has_masked(matrix)
        check_sparse(matrix, matrix.data >= 0, lambda r, y: f"P[{self._index(r)}, {y}]", rule)
        column_sums = np.zeros((self.n_actions, self.n_states))
        np.add.at(column_sums, (rows_of(matrix) % self.n_actions, matrix.indices), matrix.data)
        hint = ". If such actions do not exist, say so with available=" * (0 in matrix.sum(1))
        if np.allclose(column_sums, 1):
            hint = ". Its columns do, so the next state may be on the wrong axis"
        return normalised(matrix, lambda row: f"P[{self._index(row)}]", hint)

    def _reward_rows(self, R: TableLike) -> sparse.csr_array:
        """R with a row for each pair, and a column for each next state or one for them all."""
        (rows, shape), pairs = _as_rows("R", R), (self.n_states, self.n_actions)
        full, flat = (*self._order(*pairs), self.n_states), (math.prod(pairs), self.n_states)
        self._reward_axes = len(shape)
        if shape == full or (sparse.issparse(R) and shape == flat != pairs):
            self._reward_axes = 3
            return self._by_pair(rows)
        if shape not in (pairs, pairs[:1]):
            hint = "; transpose it" * (shape[::-1] == pairs)
            raise ValueError(
                f"R has shape {shape}; for this P it must be {pairs[:1]}, {pairs} or {full}{hint}"
            )
        by_pair = np.broadcast_to(rows.toarray().reshape(self.n_states, -1), pairs)
        return sparse.csr_array(by_pair.reshape(-1, 1))

    def _reward_name(self, row: int, next_state: int) -> str:
        if self._reward_axes == 3:
            return f"R[{self._index(row)}, {next_state}]"
        return f"R{[int(i) for i in divmod(self._pairs[row], self.n_actions)][: self._reward_axes]}"

    def name_of_reward(self, entry: int) -> str:
        """The user's name for one of `rewards`, such as R[3, 1]."""
        return self._reward_name(rows_of(self.transitions)[entry], self.transitions.indices[entry])


def _on_entries(rewards: sparse.csr_array, transitions: sparse.csr_array) -> np.ndarray:
    """The reward of each stored entry of `transitions`, from rows as `_reward_rows` gives them."""
    if rewards.shape[1] == 1:
        return rewards.toarray()[rows_of(transitions), 0]
    return rewards[rows_of(transitions), transitions.indices]


def _has_masked(matrix: sparse.csr_array) -> bool:
    return bool(np.isneginf(matrix.data).any())


def _count_by_row(matrix: sparse.csr_array, flags: np.ndarray) -> np.ndarray:
    """How many of each row's stored entries have their flag set."""
    return np.bincount(rows_of(matrix)[flags], minlength=matrix.shape[0])


def _all_masked(matrix: sparse.csr_array) -> np.ndarray:
    """Whether each row is -inf throughout."""
    return _count_by_row(matrix, np.isneginf(matrix.data)) == matrix.shape[1]


def _forbidden(rewards: sparse.csr_array, transitions: sparse.csr_array) -> np.ndarray:
    """Whether each pair has a reward of -inf, and no transition that pays anything else."""
    forbidden = _count_by_row(rewards, np.isneginf(rewards.data)) > 0
    if forbidden.any() and transitions.nnz:
        forbidden &= _count_by_row(transitions, _on_entries(rewards, transitions) != -np.inf) == 0
    return forbidden


def _unmasked(table: Any) -> Any:
    """An array or nested lists, with -inf for each masked entry."""
    try:
        refuse_masked("", table)
    except ValueError:
        if isinstance(table, np.ma.MaskedArray):
            return np.where(table.mask, -np.inf, table.data)
        return [_unmasked(row) for row in table]
    return table


def _as_rows(name: str, table: Any) -> tuple[sparse.csr_array, tuple[int, ...]]:
    """A table as a sparse matrix of its last axis, and its shape. A masked entry becomes -inf."""
    listed = isinstance(table, list | tuple) or getattr(table, "dtype", None) == np.dtype(object)
    if listed and len(table) and any(map(sparse.issparse, table)):
        parts, shapes = zip(*(_as_rows(name, part) for part in table), strict=True)
        if len(set(shapes)) > 1:
            raise ValueError(f"the matrices of {name} must all have one shape")
        return sparse.vstack(parts, "csr"), (len(parts), *shapes[0])
    if not sparse.issparse(table):
        check_size(f"{name}, unless it is sparse,", getattr(table, "shape", ()), MAX_DENSE)
        table = numbers(name, _unmasked(table), copy=None)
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
