"""Lists of candidates: the three examples of Maillard, Munos and Ryabko (2011)."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import numbers, whole
from jaxrl_sel.representations.memories import window
from jaxrl_sel.representations.model import MAX_MODELS, Representation, check_count
from jaxrl_sel.representations.readers import features, grid


def orders(max_order: int, of: Representation | int) -> list[Representation]:
    """The windows of every length from 0 to `max_order`, with `of` as in `window`."""
    return [window(length, of) for length in range(whole("max_order", max_order, 0, 64) + 1)]


def subsets(n_features: int, max_size: int, sizes: Any = 2) -> list[Representation]:
    """Every subset of up to `max_size` entries of a vector observation, smallest first.

    Args:
      n_features: the length of the vector.
      max_size: the most entries in a subset.
      sizes: how many values an entry takes: one number, or one for each entry.
    """
    n_features = whole("n_features", n_features, 1, MAX_MODELS)
    lengths = range(whole("max_size", max_size, 0, n_features) + 1)
    check_count(sum(math.comb(n_features, length) for length in lengths))
    values = numbers("sizes", sizes, int)
    if values.shape not in ((), (n_features,)):
        raise ValueError(f"sizes must be one number, or one for each of the {n_features} features")
    values = np.broadcast_to(values, n_features)
    chosen = (list(subset) for k in lengths for subset in combinations(range(n_features), k))
    return [features(subset, values[subset]) for subset in chosen]


def resolutions(cells: Iterable[Any], low: Any = 0.0, high: Any = 1.0) -> list[Representation]:
    """A uniform `grid` from `low` to `high` for each entry of `cells`."""
    return [grid(count, low, high) for count in cells]
