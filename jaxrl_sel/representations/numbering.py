"""Consecutive numbers for those states of a representation that can occur.

Most declared states of a window or a product never occur. An optimistic agent would try to reach
them for ever, so its tables have rows only for the states that have a number.
"""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.ops.indexing import add, at, gather, put, repeat


@pytree
class Numbering:
    """Numbers from 0, for some of the states of each of J models.

    Attributes:
      numbers: the number of each declared state, or -1, for all the models one after another.
      indices: the inverse: the declared state that has each number, or -1.
      counts: how many of each model's states have a number.
      unnumbered: how many states occurred when their model had no number left.
      available: the actions that each numbered state offers, or None if all offer all.
    """

    numbers: Int[Array, " declared"]
    indices: Int[Array, "J S"]
    counts: Int[Array, " J"]
    unnumbered: Int[Array, ""]
    available: Bool[Array, "J S A"] | None = None

    @classmethod
    def of(cls, states: Sequence[np.ndarray], sizes: Sequence[int], capacity: int) -> Self:
        """Numbers, in the order given, for the `states` of models of these `sizes`."""
        numbers = [np.full(size, -1, np.int32) for size in sizes]
        indices = np.full((len(sizes), capacity), -1, np.int32)
        for model_numbers, row, known in zip(numbers, indices, states, strict=True):
            model_numbers[known], row[: len(known)] = np.arange(len(known)), known
        counts = np.array([len(known) for known in states], np.int32)
        return cls(np.concatenate(numbers), indices, counts, np.zeros((), np.int32))

    def offered(self, numbers: Int[Array, " J"]) -> Bool[Array, "J A"]:
        """The actions of the state that has this number, in each model."""
        assert self.available is not None
        n_models, capacity, n_actions = self.available.shape
        rows = np.arange(n_models, dtype=np.int32) * capacity + numbers
        return gather(self.available.reshape(-1, n_actions), rows)

    def offering(self, numbers: Int[Array, " J"], actions: Bool[Array, "J A"]) -> "Numbering":
        """The numbering in which the states with these `numbers` offer these `actions`."""

        def write(model: Array, table: Array) -> Array:
            return put(table, at(actions, model), model, at(numbers, model))

        return dataclasses.replace(self, available=repeat(len(numbers), write, self.available))

    def including(
        self, states: Int[Array, " J"], offsets: Int[Array, " J"], capacities: Int[Array, " J"]
    ) -> "Numbering":
        """Gives a number to each model's current state, if it has none yet.

        Args:
          states: the current states.
          offsets: where each model's states begin in `numbers`.
          capacities: how many numbers each model may have. Further states all get its last one.

        Returns:
          The extended numbering.
        """

        def missing(numbering: Numbering) -> Array:
            return gather(numbering.numbers, offsets + states) < 0

        def assign(carry: tuple[Numbering, Array]) -> tuple[Numbering, Array]:
            numbering, model = carry[0], lax.argmax(carry[1], 0, np.int32)
            state, count = at(states, model), at(numbering.counts, model)
            full = count == at(capacities, model)
            numbering = dataclasses.replace(
                numbering,
                numbers=put(numbering.numbers, count - full, at(offsets, model) + state),
                indices=put(numbering.indices, state, model, count - full),
                counts=add(numbering.counts, jnp.int32(~full), model),
                unnumbered=numbering.unnumbered + full,
            )
            return numbering, missing(numbering)

        return lax.while_loop(lambda carry: carry[1].any(), assign, (self, missing(self)))[0]
