"""A table as Cassandra's format gives it: by statements, of which later ones override earlier.

A statement may have wildcards, and so cover a huge table. So the statements are stored, and only
the entries that are asked for are worked out.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxrl_sel._util.checks import check_size
from jaxrl_sel.envs.finite import MAX_ENTRIES

ANY = -1  # the index of a wildcard

Index = Sequence[np.ndarray]


class Found(NamedTuple):
    """Some entries of a table.

    Attributes:
      values: their values.
      positions: the position of the statement that set each, or -1 if none did.
      wildcard: whether that statement had a wildcard.
    """

    values: np.ndarray
    positions: np.ndarray
    wildcard: np.ndarray


class Overrides:
    """A table of `shape` that is 0 wherever nothing is written.

    Each statement has a `position` in the file. The last one that covers an entry gives its value.
    """

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.shape = name, shape
        self._singles: list[tuple[float, ...]] = []
        self._blocks: list[np.ndarray] = []

    def write(self, index: Sequence[int], value: float, position: float) -> None:
        """One value, at an `index` that may hold `ANY`."""
        self._singles.append((*index, value, position))

    def fill(self, head: Sequence[int], tail: Index, values: np.ndarray, position: float) -> None:
        """Sets all entries that start with `head`: `values` at the indices `tail`, the rest 0."""
        self.write((*head, *[ANY] * len(tail)), 0, position)
        columns = np.broadcast_arrays(*head, *tail, values, position + 0.5)  # just after the zeros
        self._blocks.append(np.column_stack(columns))

    @cached_property
    def _patterns(self) -> dict[tuple[bool, ...], tuple[np.ndarray, ...]]:
        """Sorted keys, last values and last positions, by the axes that are not wildcards."""
        singles = np.reshape(self._singles, (-1, len(self.shape) + 2))
        rows = np.concatenate([singles, *self._blocks])
        rows = rows[np.argsort(-rows[:, -1], kind="stable")]
        index, patterns = rows[:, :-2].astype(np.int64), {}
        codes = (index != ANY) @ (1 << np.arange(len(self.shape)))
        for code in np.unique(codes):
            matching = codes == code
            fixed = tuple(bool(code >> i & 1) for i in range(len(self.shape)))
            keys, latest = np.unique(self._keys(index[matching].T, fixed), return_index=True)
            patterns[fixed] = keys, *rows[matching][latest, -2:].T
        return patterns

    def _keys(self, index: Index, fixed: tuple[bool, ...]) -> np.ndarray:
        return np.ravel_multi_index([i * f for i, f in zip(index, fixed, strict=True)], self.shape)

    def at(self, index: Index) -> Found:
        values, positions = np.zeros(len(index[0])), np.full(len(index[0]), -1.0)
        wildcard = np.zeros(len(values), bool)
        for fixed, (keys, pattern_values, pattern_positions) in self._patterns.items():
            wanted = self._keys(index, fixed)
            found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
            newer = (keys[found] == wanted) & (pattern_positions[found] > positions)
            values[newer] = pattern_values[found[newer]]
            positions[newer] = pattern_positions[found[newer]]
            wildcard[newer] = not all(fixed)
        return Found(values, positions, wildcard)

    def matrix(self) -> sparse.csr_array:
        """The table, as rows of probabilities. A 1 replaces an earlier wildcard's 1 in its row."""
        candidates, size = [np.zeros(0, np.int64)], 0
        for fixed, (keys, values, _) in self._patterns.items():
            free = [1 if is_fixed else n for is_fixed, n in zip(fixed, self.shape, strict=True)]
            if count := int(np.count_nonzero(values)):
                size += count * math.prod(free)
                check_size(f"the table {self.name}", (size,), MAX_ENTRIES)
                offsets = np.ravel_multi_index(np.indices(free, sparse=True), self.shape).ravel()
                candidates.append((keys[values != 0, None] + offsets).ravel())
        keys = np.sort(np.concatenate(candidates))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        values, positions, wildcard = self.at(np.unravel_index(keys, self.shape))
        width = self.shape[-1]
        certain, latest = values == 1, np.zeros(math.prod(self.shape[:-1]))
        np.maximum.at(latest, keys[certain] // width, positions[certain])
        values[certain & wildcard & (positions < latest[keys // width])] = 0
        entries = values[values != 0], divmod(keys[values != 0], width)
        return sparse.csr_array(entries, (math.prod(self.shape[:-1]), width))
