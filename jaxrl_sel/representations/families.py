"""Lists of candidates: the three examples of Maillard, Munos and Ryabko (2011)."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import numbers, whole
from jaxrl_sel.representations.memories import window
from jaxrl_sel.representations.model import MAX_MODELS, Representation, check_count, check_models
from jaxrl_sel.representations.model_stack import by_kind
from jaxrl_sel.representations.readers import features, grid


def orders(max_order: int, of: Representation | int) -> list[Representation]:
    """Lists the windows of every length up to `max_order`, for a process of unknown order.

    Args:
      max_order: the length of the longest window.
      of: the number of different observations, or a representation, as in `window`.

    Returns:
      The windows of length 0 to `max_order`, shortest first.

    Example:
      >>> [model.size for model in js.representations.orders(3, of=2)]
      [1, 2, 4, 8]
    """
    return [window(length, of) for length in range(whole("max_order", max_order, 0, 64) + 1)]


def subsets(n_features: int, max_size: int, sizes: int | ArrayLike = 2) -> list[Representation]:
    """Lists every subset of up to `max_size` entries of a vector observation.

    Args:
      n_features: the length of the vector.
      max_size: the size of the largest subsets.
      sizes: how many values an entry takes: one number, or one for each entry.

    Returns:
      The `features` of each subset, smallest first.

    Example:
      >>> js.representations.subsets(2, max_size=1)
      [<constant: 1 state>, <feature 0: 2 states>, <feature 1: 2 states>]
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


def resolutions(
    cells: Iterable[ArrayLike], low: float | ArrayLike = 0.0, high: float | ArrayLike = 1.0
) -> list[Representation]:
    """Lists uniform grids of several resolutions over a continuous observation.

    Args:
      cells: the `cells` of each `grid`.
      low: where the grids begin, as in `grid`.
      high: where they end.

    Returns:
      A grid for each entry of `cells`.

    Example:
      >>> js.representations.resolutions([2, 8], low=-1, high=1)
      [<2 cells: 2 states>, <8 cells: 8 states>]
    """
    return [grid(count, low, high) for count in cells]


def stack(models: Sequence[Representation]) -> Representation:
    """Joins candidates along a new first axis, for `jax.vmap`.

    They must differ only in their numbers, as do windows of different lengths, grids of different
    resolutions, and subsets of equally many features.

    Args:
      models: the candidates.

    Returns:
      One representation, each of whose tables has a first axis over `models`. It declares as many
      states as the largest of them.

    Example:
      >>> js.representations.stack(js.representations.resolutions([2, 8]))
      <stack: 8 states>
    """
    models = check_models(models)
    for other, *_ in by_kind(models)[1:]:
        raise ValueError(
            f"stack needs models that differ only in their numbers, but {models[0].name!r} and "
            f"{models[other].name!r} are of different kinds; stack each kind apart, or use js.rank"
        )
    machines = jax.tree.map(lambda *leaves: np.stack(leaves), *(model.machine for model in models))
    return Representation(machines, max(model.size for model in models), "stack")
