"""State elimination: the chain as it looks when it is watched only at a few kept nodes.

A move goes from one remaining node to the next, which may be the same, and a stay is all the moves
from a node up to the one that leaves it. To eliminate e, each move into e is joined to the stay
that follows: P[i, j] += P[i, e]·P[e, j] / leave[e]. As in the method of Grassmann, Taksar and
Heyman, leave[e] is a sum and nothing is subtracted, so a probability of 1e-20 keeps its digits.

N is the number of nodes, with the source and the sink.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.engine.leaping.slots import Slots
from jaxrl_sel.ops.indexing import add, at, places_of, put, reduce_sum, repeat, when

_STALE = 1.5  # a node whose priority has grown by more than this factor waits for its new turn


class Workspace(NamedTuple):
    """A leap's large tables. It clears only the rows that it reaches, so any contents will do.

    Attributes:
      weights: The probability of a move i → j, as it was when the first of the two was eliminated.
        If that was i, it is the probability given that the stay ends.
      uses: The steps that one move from each node is expected to take in each group.
      lead: A bound on the expected steps in each group, from any eliminated node up to this one.
      through: For each node, the eliminated nodes that its moves can pass through.
      moves: The number of moves i → j, of the kind that `weights` describes.
    """

    weights: Float[Array, "N N"]
    uses: Float[Array, "N G"]
    lead: Float[Array, "N G"]
    through: Int[Array, "N N"]
    moves: Int[Array, "N N"]


class Reduced(NamedTuple):
    """A chain with some of its nodes eliminated.

    Attributes:
      tables: Its tables.
      order: The nodes that can be reached: the eliminated in their order, and then the kept.
      n_reached: The length of `order`.
      n_eliminated: How many of those are eliminated.
      rank: An eliminated node's place in `order`, N for one that remains, and -1 if unreached.
      n_through: The length of each row of `tables.through`.
      leave: For each eliminated node, the probability that a move ends its stay.
      burst: A bound on a group's expected steps before the next kept node, plus 1/2. It is 0 if the
        moves between kept nodes decide the group's count.
    """

    tables: Workspace
    order: Int[Array, " N"]
    n_reached: Int[Array, ""]
    n_eliminated: Int[Array, ""]
    rank: Int[Array, " N"]
    n_through: Int[Array, " N"]
    leave: Float[Array, " N"]
    burst: Float[Array, " G"]


def reduced_chain(slots: Slots, tables: Workspace) -> Reduced:
    """Eliminates each node that can be reached, unless that would hide too much of some budget.

    Nodes with short stays and few successors go first, which keeps the rows sparse. What remains
    is a node of each closed class and of each region that is slow to leave, and the nodes that are
    nearly out of budget.
    """
    chain = _whole_chain(slots, tables)
    nodes = jnp.arange(len(chain.rank), dtype=np.int32)

    def turn(carry: tuple[Reduced, Array, Array]) -> tuple[Reduced, Array, Array]:
        chain, priorities, n_kept = carry
        node = lax.argmin(priorities, 0, np.int32)
        exits = jnp.where(
            (chain.rank == len(nodes)) & (nodes != node), at(chain.tables.weights, node), 0
        )
        leave = reduce_sum(exits)
        stay = at(chain.tables.uses, node) / leave
        priority = jnp.where(leave > 0, jnp.minimum(stay[-1] * (exits > 0).sum(), 1e300), 0)
        due = priority <= _STALE * at(priorities, node)

        # A very short stay may go whatever its lead. A burst is then at most twice `unseen`.
        lead = at(chain.tables.lead, node)
        light = (stay <= jnp.maximum(slots.unseen - lead, slots.unseen / chain.n_reached)).all()
        light &= (leave > 0) & (node != slots.source)
        place = jnp.where(light, chain.n_eliminated, chain.n_reached - 1 - n_kept)
        chain = chain._replace(order=put(chain.order, node, place))
        chain = when(due & light, _without, chain, node, exits / leave, leave, stay, lead + stay)
        return (
            chain,
            put(priorities, jnp.where(due, np.inf, priority), node),
            n_kept + (due & ~light),
        )

    first: Any = chain, jnp.where(chain.rank > 0, np.float64(1), np.inf), jnp.int32(0)
    return lax.while_loop(lambda x: x[0].n_eliminated + x[2] < x[0].n_reached, turn, first)[0]


def _reachable(slots: Slots) -> tuple[Array, Array, Array]:
    """[N] that begins with the nodes that the source reaches, their number, and [N] their flags."""

    def visit(carry: tuple[Array, Any]) -> tuple[Array, Any]:
        head, found = carry
        node = at(found[0], head)

        def follow(k: Array, found: Any) -> Any:
            other = at(slots.successors, node, k)
            new = (at(slots.probabilities, node, k) > 0) & ~at(found[2], other)
            return when(
                new, lambda x: (put(x[0], other, x[1]), x[1] + 1, put(x[2], True, other)), found
            )

        return head + 1, repeat(at(slots.widths, node), follow, found)

    nodes = jnp.arange(len(slots.widths), dtype=np.int32)
    first = jnp.full_like(nodes, slots.source), jnp.int32(1), nodes == slots.source
    return lax.while_loop(lambda x: x[0] < x[1][1], visit, (jnp.int32(0), first))[1]


def _whole_chain(slots: Slots, tables: Workspace) -> Reduced:
    """The chain with no node eliminated."""
    (size, n_groups), n_rules = tables.uses.shape, len(slots.groups)
    order, n_reached, reached = _reachable(slots)

    def write_row(place: Array, carry: tuple[Workspace, Array]) -> tuple[Workspace, Array]:
        (tables, burst), node = carry, at(order, place)
        width, no_nodes, no_groups = at(slots.widths, node), jnp.zeros(size), jnp.zeros(n_groups)

        def add_move(k: Array, row: Array) -> Array:
            return add(row, at(slots.probabilities, node, k), at(slots.successors, node, k))

        def add_use(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            rule, k = lax.rem(i, np.int32(n_rules)), lax.div(i, np.int32(n_rules))
            group, use = at(slots.groups, rule, node, k), at(slots.uses, rule, node, k)
            least = 0.5 * (at(slots.by_chance, rule, node) & (use > 0))
            return add(sums[0], use, group), put(
                sums[1], jnp.maximum(at(sums[1], group), least), group
            )

        uses, burst = repeat(width * n_rules, add_use, (no_groups, burst))
        tables = tables._replace(
            weights=put(tables.weights, repeat(width, add_move, no_nodes), node),
            uses=put(tables.uses, uses, node),
            lead=put(tables.lead, no_groups, node),
            moves=put(tables.moves, no_nodes, node),
        )
        return tables, burst

    tables, burst = repeat(n_reached, write_row, (tables, jnp.zeros(n_groups)))
    rank, none = jnp.where(reached, np.int32(size), -1), jnp.zeros(size, np.int32)
    return Reduced(tables, order, n_reached, jnp.int32(0), rank, none, jnp.zeros(size), burst)


def _without(
    chain: Reduced, node: Array, exits: Array, leave: Array, stay: Array, lead: Array
) -> Reduced:
    """`chain` with `node` eliminated.

    Args:
      chain: the chain so far.
      node: a node that remains in it.
      exits: [N] where a stay at the node ends.
      leave: the probability that a move ends the stay.
      stay: [G] the steps that a stay is expected to take in each group.
      lead: [G] the node's lead, plus `stay`.
    """
    rank, weights = put(chain.rank, chain.n_eliminated, node), chain.tables.weights
    remains = rank == len(rank)
    weights = put(weights, jnp.where(remains, exits, at(weights, node)), node)
    entries = jnp.where(remains, lax.dynamic_index_in_dim(weights, node, 1, False), 0)
    neighbours, n_neighbours = places_of((entries > 0) | (exits > 0))

    def join(place: Array, carry: tuple[Workspace, Array]) -> tuple[Workspace, Array]:
        tables, n_through = carry
        i = at(neighbours, place)
        entry, reaches = at(entries, i), at(exits, i) > 0
        n_through = add(n_through, entry > 0, i)
        tables = tables._replace(
            weights=add(tables.weights, entry * exits, i),
            uses=add(tables.uses, entry * stay, i),
            lead=put(tables.lead, jnp.maximum(at(tables.lead, i), lead * reaches), i),
            through=put(tables.through, node, i, at(n_through, i) - (entry > 0)),
        )
        return tables, n_through

    first = chain.tables._replace(weights=weights), chain.n_through
    tables, n_through = repeat(n_neighbours, join, first)
    return chain._replace(
        tables=tables,
        n_eliminated=chain.n_eliminated + 1,
        rank=rank,
        n_through=n_through,
        leave=put(chain.leave, leave, node),
        burst=jnp.maximum(chain.burst, jnp.where(lead > 0, lead + 0.5, 0)),
    )
