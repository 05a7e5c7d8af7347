"""A table that is written by statements, with wildcards, of which later ones override earlier."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxrl_sel._util.checks import check_size
from jaxrl_sel.envs.finite import MAX_ENTRIES

ANY = -1

Index = Sequence[np.ndarray]


class Found(NamedTuple):
    """Some entries' `values`, the `times` that gave them or -1, and whether by a `wildcard`."""

    values: np.ndarray
    times: np.ndarray
    wildcard: np.ndarray


class Overrides:
    """A table of `shape` that is 0 wherever nothing is written. Zeros are never spelt out.

    Each statement has a `time`, and the latest that covers an entry gives its value.
    """

    def __init__(self, name: str, shape: tuple[int, ...]) -> None:
        self.name, self.shape = name, shape
        self._singles: list[tuple[float, ...]] = []
        self._blocks: list[np.ndarray] = []

    def write(self, index: Sequence[int], value: float, time: float) -> None:
        """One value, at an `index` that may hold `ANY`."""
        self._singles.append((*index, value, time))

    def fill(self, head: Sequence[int], tail: Index, values: np.ndarray, time: float) -> None:
        """All that lies under `head`: `values` at the indices `tail`, and 0 elsewhere."""
        self.write((*head, *[ANY] * len(tail)), 0, time)
        self._blocks.append(np.column_stack(np.broadcast_arrays(*head, *tail, values, time + 0.5)))

    @cached_property
    def _patterns(self) -> dict[tuple[bool, ...], tuple[np.ndarray, ...]]:
        """By the axes that they fix: the statements' sorted keys, last values and last times."""
        singles = np.reshape(self._singles, (-1, len(self.shape) + 2))
        rows = np.concatenate([singles, *self._blocks])
        rows = rows[np.argsort(-rows[:, -1], kind="stable")]
        index, patterns = rows[:, :-2].astype(np.int64), defaultdict(tuple)
        codes = (index != ANY) @ (1 << np.arange(len(self.shape)))
        for code in np.unique(codes):
            own, fixed = codes == code, tuple(bool(code >> i & 1) for i in range(len(self.shape)))
            keys, latest = np.unique(self._keys(index[own].T, fixed), return_index=True)
            patterns[fixed] = keys, *rows[own][latest, -2:].T
        return patterns

    def _keys(self, index: Index, fixed: tuple[bool, ...]) -> np.ndarray:
        return np.ravel_multi_index([i * f for i, f in zip(index, fixed, strict=True)], self.shape)

    def at(self, index: Index) -> Found:
        values, times = np.zeros(len(index[0])), np.full(len(index[0]), -1.0)
        general = np.zeros(len(values), bool)
        for fixed, (keys, own_values, own_times) in self._patterns.items():
            wanted = self._keys(index, fixed)
            found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
            newer = (keys[found] == wanted) & (own_times[found] > times)
            values[newer], times[newer] = own_values[found[newer]], own_times[found[newer]]
            general[newer] = not all(fixed)
        return Found(values, times, general)

    def matrix(self) -> sparse.csr_array:
        """The table, as rows of probabilities. A 1 replaces an earlier wildcard's 1 in its row."""
        candidates, size = [np.zeros(0, np.int64)], 0
        for fixed, (keys, values, _) in self._patterns.items():
            free = [1 if own else n for own, n in zip(fixed, self.shape, strict=True)]
            if count := int(np.count_nonzero(values)):
                size += count * math.prod(free)
                check_size(f"the table {self.name}", (size,), MAX_ENTRIES)
                offsets = np.ravel_multi_index(np.indices(free, sparse=True), self.shape).ravel()
                candidates.append((keys[values != 0, None] + offsets).ravel())
        keys = np.sort(np.concatenate(candidates))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        values, times, wildcard = self.at(np.unravel_index(keys, self.shape))
        width = self.shape[-1]
        sure, latest = values == 1, np.zeros(math.prod(self.shape[:-1]))
        np.maximum.at(latest, keys[sure] // width, times[sure])
        values[sure & wildcard & (times < latest[keys // width])] = 0
        entries = values[values != 0], divmod(keys[values != 0], width)
        return sparse.csr_array(entries, (math.prod(self.shape[:-1]), width))
