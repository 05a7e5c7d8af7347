"""Puts the eliminated nodes back, by drawing the steps that make up the moves of a walk."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.engine.leaping.elimination import Reduced
from jaxrl_sel.engine.leaping.samplers import (
    Stream,
    multinomial,
    negative_binomial,
)
from jaxrl_sel.engine.leaping.slots import (
    Slots,
)
from jaxrl_sel.ops.indexing import add, at, put, repeat, when


def filled_in(
    stream: Stream, slots: Slots, chain: Reduced, moves: Array
) -> tuple[Array, Array, Stream]:
    """The steps [N, K] in each slot, given the `moves` between kept nodes.

    A move i → j is one step, or else a move i → e and a stay at e that ends in j, where e was
    eliminated before both. Taking rows and columns in reverse order, each entry of `moves` is
    complete by the time that it is shared out among these.

    Returns:
      The steps, the table that held the moves, and the stream.
    """
    weights, (size, n_slots) = chain.tables.weights, slots.successors.shape

    def from_last(place: Array) -> Array:
        return at(chain.order, chain.n_reached - 1 - place)

    def fill_row(place: Array, carry: tuple[Array, Array, Stream]) -> tuple[Array, Array, Stream]:
        counts, moves, stream = carry
        i = from_last(place)
        width, again = at(slots.widths, i), at(weights, i, i)

        def add_loops(last: tuple[Any, Stream]) -> tuple[Any, Stream]:
            row, stream = last
            loops, stream = negative_binomial(stream, row.sum(), at(chain.leave, i), again)
            return put(row, loops, i), stream

        row, stream = when(
            (at(chain.rank, i) < size) & (again > 0), add_loops, (at(moves, i), stream)
        )

        def fill_entry(carry: tuple[Array, Any, Stream]) -> tuple[Array, Any, Stream]:
            place, tables, stream = carry
            j = from_last(place)

            def weight(way: Array) -> Array:
                e = at(chain.tables.through, i, way - width)
                step = at(slots.probabilities, i, way) * (at(slots.successors, i, way) == j)
                earlier = at(chain.rank, e) < at(chain.rank, j)
                return jnp.where(way < width, step, at(weights, i, e) * at(weights, e, j) * earlier)

            def receive(tables: tuple[Array, ...], way: Array, n: Array) -> tuple[Array, ...]:
                counts, row, moves = tables
                e, steps = at(chain.tables.through, i, way - width), n * (way < width)
                return (
                    add(counts, steps, i, way),
                    add(row, n - steps, e),
                    add(moves, n - steps, e, j),
                )

            n, n_ways = at(tables[1], j), width + at(chain.n_through, i)
            tables, stream = multinomial(stream, n, weight, n_ways, n_slots + size, receive, tables)
            return next_entry(place + 1, tables[1]), tables, stream

        def next_entry(place: Array, row: Array) -> Array:
            return lax.while_loop(
                lambda p: (p < chain.n_reached) & (at(row, from_last(p)) == 0),
                lambda p: p + 1,
                place,
            )

        first = next_entry(jnp.int32(0), row), (counts, row, moves), stream
        _, (counts, _, moves), stream = lax.while_loop(
            lambda x: x[0] < chain.n_reached, fill_entry, first
        )
        return counts, moves, stream

    return repeat(chain.n_reached, fill_row, (jnp.zeros((size, n_slots), np.int64), moves, stream))
