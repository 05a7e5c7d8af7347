"""Numbers for the states that can occur, since an optimist would aim at the others for ever."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.ops.indexing import add, at, gather, put


@pytree
class Numbering:
    """A number, from 0, for some states of each of J models.

    Attributes:
      numbers: each model's states in turn, with the number of each, or -1.
      indices: [J, S] the state that has each number, or -1.
      counts: [J] how many have one.
      unnumbered: states that came when their model had no number left.
    """

    numbers: Array
    indices: Array
    counts: Array
    unnumbered: Array

    @classmethod
    def of(cls, states: Sequence[np.ndarray], sizes: Sequence[int], capacity: int) -> Self:
        """Numbers, in the order given, for the `states` of models of these `sizes`."""
        numbers = [np.full(size, -1, np.int32) for size in sizes]
        indices = np.full((len(sizes), capacity), -1, np.int32)
        for own, row, known in zip(numbers, indices, states, strict=True):
            own[known], row[: len(known)] = np.arange(len(known)), known
        counts = np.array([len(known) for known in states], np.int32)
        return cls(np.concatenate(numbers), indices, counts, np.zeros((), np.int32))

    def including(self, states: Array, offsets: Array, capacities: Array) -> "Numbering":
        """With a number for each model's present state.

        Args:
          states: [J] the states.
          offsets: [J] where each model begins in `numbers`.
          capacities: [J] how many numbers each may have. States past that share the last.
        """

        def missing(numbering: Numbering) -> Array:
            return gather(numbering.numbers, offsets + states) < 0

        def allot(carry: tuple[Numbering, Array]) -> tuple[Numbering, Array]:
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

        return lax.while_loop(lambda carry: carry[1].any(), allot, (self, missing(self)))[0]
