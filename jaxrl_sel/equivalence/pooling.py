"""Pooling the samples of equivalent pairs (Asadi and Maillard 2018, section 3)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.core.checks import check_entries, numbers
from jaxrl_sel.core.counts import Counts, is_dense
from jaxrl_sel.core.rules import ClassDoubling
from jaxrl_sel.core.tables import gather, sum_by_group
from jaxrl_sel.core.trees import Array, pytree


@pytree
class KnownPooling:
    """Gives each pair the samples of its whole class, matched by rank in their profiles.

    Attributes:
      classes: [S, A] from 0 to C - 1.
      profiles: [S, A, K] padded with -1.
      members: [C] one pair of each class, as s·A + a.
      ranks: [S, A, S] each state's place in each profile, or K. Only for wide profiles, which are
        faster to plan on as dense rows.
    """

    classes: Array
    profiles: Array
    members: Array
    ranks: Array | None

    def __call__(self, counts: Counts, own: Estimate) -> Estimate:
        """The pooled estimate of each pair, given the pairs' `own` estimates."""
        if self.classes.shape != own.visits.shape:
            raise ValueError(
                f"classes has shape {self.classes.shape}, "
                f"but there are {own.visits.shape} states and actions"
            )
        tallies = self._pool(jnp.dstack([own.visits, self._by_rank(counts)]))
        sums = self._pool(jnp.dstack([counts.rewards.value(), counts.squares.value()]))
        visits = tallies[..., 0]
        n = jnp.maximum(visits, 1).astype(np.float32)
        probabilities = tallies[..., 1:] / n[..., None]
        if self.ranks is not None:
            padded = jnp.pad(probabilities, ((0, 0), (0, 0), (0, 1)))
            probabilities = _along_rows(padded, self.ranks)
        return dataclasses.replace(
            own,
            visits=visits,
            rewards=sums[..., 0] / n,
            squares=sums[..., 1] / n,
            probabilities=probabilities,
            successors=self.profiles if self.ranks is None else None,
            n_groups=len(self.members),
        )

    def doubling(self, counts: Counts, pooled: Estimate) -> ClassDoubling:
        """The rule that ends an episode when a class's count doubles."""
        return ClassDoubling(self.classes, gather(pooled.visits.ravel(), self.members))

    def _by_rank(self, counts: Counts) -> jax.Array:
        """[S, A, K] how often each state of each profile followed."""
        if counts.successors is None:
            found = _along_rows(counts.transitions, jnp.maximum(self.profiles, 0))
            return jnp.where(self.profiles >= 0, found, 0)
        matches = counts.successors[..., None] == self.profiles[:, :, None]
        return jnp.where(matches, counts.transitions[..., None], 0).sum(2, dtype=np.int32)

    def _pool(self, table: Array) -> jax.Array:
        """[S, A, X] the sums of `table` [S, A, X] over each pair's class."""
        rows = table.reshape(self.classes.size, -1)
        return gather(sum_by_group(rows, self.classes.ravel(), len(self.members)), self.classes)


def _along_rows(table: Array, slots: Array) -> jax.Array:
    return jnp.take_along_axis(table, slots, -1, mode="promise_in_bounds")


def known_pooling(classes: Any, profiles: Any) -> KnownPooling:
    """Check classes [S, A] and profiles [S, A, K], as `equivalence.of` gives them."""
    labels, order = numbers("classes", classes, int), numbers("profiles", profiles, int)
    if labels.ndim != 2 or order.shape[:-1] != labels.shape or not order.size:
        raise ValueError(
            f"classes has shape {labels.shape} and profiles {order.shape}; "
            "they must be [S, A] and [S, A, K]"
        )
    n_states, _, width = order.shape
    check_entries("profiles", order, (order >= -1) & (order < n_states), "a state, or -1")
    ascending = np.sort(order)
    repeats = (ascending[..., 1:] == ascending[..., :-1]) & (ascending[..., 1:] >= 0)
    _refuse_pairs(repeats, "names a state twice")
    _, members, labels = np.unique(labels, return_index=True, return_inverse=True)
    used = order >= 0
    uneven = used != used.reshape(-1, width)[members[labels]]
    _refuse_pairs(uneven, "differs in length from the others of its class")
    ranks = None
    if is_dense(n_states, width):
        ranks = np.full((*labels.shape, n_states), width, np.int32)
        state, action, rank = used.nonzero()
        ranks[state, action, order[used]] = rank
    return KnownPooling(labels.astype("i4"), order.astype("i4"), members.astype("i4"), ranks)


def _refuse_pairs(wrong: np.ndarray, fault: str) -> None:
    if wrong.any():
        raise ValueError(f"profiles{np.argwhere(wrong)[0, :2].tolist()} {fault}")
