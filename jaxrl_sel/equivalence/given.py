"""Checks on the classes and profiles that a user hands to an agent."""

import numpy as np
from jaxtyping import ArrayLike, Int

from jaxrl_sel._util.checks import check_entries, numbers
from jaxrl_sel.counts.transitions import is_dense
from jaxrl_sel.equivalence.pooling import KnownPooling
from jaxrl_sel.equivalence.structure import Structure


def known_pooling(
    classes: Int[ArrayLike, "S A"] | None, profiles: Int[ArrayLike, "S A K"] | None = None
) -> KnownPooling:
    """A pooling over given classes, for `js.confidence.Pooled` or `optimistic(pooling=...)`.

    Args:
      classes: An integer label for each pair, as from `js.equivalence.of`.
      profiles: Each pair's next states, likeliest first, padded with -1. By default they are
        estimated at each plan.

    Returns:
      A callable pytree that applies `pool` to an estimate.

    Example:
      >>> truth = js.equivalence.of(js.envs.river_swim(6))
      >>> js.equivalence.known_pooling(truth.classes, truth.profiles).n_classes
      5
    """
    if classes is None:
        raise ValueError("profiles need classes, which say whose ranks are pooled; pass both")
    if isinstance(classes, Structure):
        raise TypeError(
            "classes is a whole structure; pass its .classes, and its .profiles if known"
        )
    labels = numbers("classes", classes, int)
    if labels.ndim != 2 or not labels.size:
        raise ValueError(f"classes has shape {labels.shape}; it must be [S, A]")
    _, members, labels = np.unique(labels, return_index=True, return_inverse=True)
    labels = labels.astype(np.int32)
    if profiles is None:
        return KnownPooling(labels, None, None, len(members))

    order = numbers("profiles", profiles, int)
    if order.shape[:-1] != labels.shape or not order.size:
        raise ValueError(
            f"classes has shape {labels.shape} and profiles {order.shape}; "
            "they must be [S, A] and [S, A, K]"
        )
    n_states, _, width = order.shape
    check_entries("profiles", order, (order >= -1) & (order < n_states), "a state, or -1")
    ascending = np.sort(order)
    repeats = (ascending[..., 1:] == ascending[..., :-1]) & (ascending[..., 1:] >= 0)
    _refuse_pairs(repeats, "names a state twice")
    used = order >= 0
    uneven = used != used.reshape(-1, width)[members[labels]]
    _refuse_pairs(uneven, "differs in length from the others of its class")
    ranks = None
    if is_dense(n_states, width):
        ranks = np.full((*labels.shape, n_states), -1, np.int32)
        state, action, rank = used.nonzero()
        ranks[state, action, order[used]] = rank
    return KnownPooling(labels, order.astype(np.int32), ranks, len(members))


def _refuse_pairs(wrong: np.ndarray, fault: str) -> None:
    if wrong.any():
        raise ValueError(f"profiles{np.argwhere(wrong)[0, :2].tolist()} {fault}")
