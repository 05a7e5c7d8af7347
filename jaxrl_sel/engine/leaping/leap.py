"""One leap: eliminate most nodes, walk the rest, and fill in the steps that the walk passed over.

The walk decides when to stop from its own path and from expectations, never from what is filled in.
So the counts have the law of plain stepping up to a stopping time.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.engine.leaping.elimination import Reduced, Workspace, reduced_chain
from jaxrl_sel.engine.leaping.filling import filled_in
from jaxrl_sel.engine.leaping.samplers import (
    MAX_COUNT,
    Stream,
    geometric,
    uniforms,
)
from jaxrl_sel.engine.leaping.slots import (
    NO_LIMIT,
    ROOMY,
    Budget,
    Margin,
    PolicyChain,
    Slots,
    node_after_sink,
    slots_of,
)
from jaxrl_sel.ops.indexing import add, at, put, reduce_max, repeat

MAX_NODES = 1024
MAX_GROUPS = 2**14  # of all rules together; with the most nodes, the workspace is then 290 MB

_NATS = 28  # a leap overruns any one budget with a probability under exp(-_NATS)
_MAX_STAYS = 2**16  # in one walk, whose rounding errors then stay under 2⁻³² of a budget


class Leap(NamedTuple):
    """What a leap did.

    Attributes:
      counts: The steps taken in each slot, as int64.
      node: Where they ended.
      cost: Roughly how many ordinary steps take as long as the leap did.
      draws: The uniform numbers that it used.
    """

    counts: Int[Array, "M K"]
    node: Int[Array, ""]
    cost: Int[Array, ""]
    draws: Int[Array, ""]


def workspace(n_nodes: int, n_groups: int) -> Workspace:
    """The tables for leaps on `n_nodes` nodes, under rules that have `n_groups` groups in all."""
    if n_nodes > MAX_NODES or n_groups > MAX_GROUPS:
        raise ValueError(
            f"leaping takes at most {MAX_NODES:,} states and {MAX_GROUPS:,} groups of stop rules, "
            f"and this has {n_nodes:,} and {n_groups:,}; use a smaller problem or another schedule"
        )
    square, by_group = (n_nodes + 2,) * 2, (n_nodes + 2, n_groups + 2)
    weights, uses, lead = (jnp.zeros(shape, np.float64) for shape in (square, by_group, by_group))
    return Workspace(weights, uses, lead, jnp.zeros(square, np.int32), jnp.zeros(square, np.int64))


def worth_leaping(budgets: Sequence[Budget], steps: Array, cost: Array) -> Array:
    """Whether the budgets may allow more steps than a leap costs, judged without the chain.

    Args:
      budgets: those of the stop rules.
      steps: the most steps to take.
      cost: that of the last leap, or 0.
    """
    enough = jnp.maximum(cost, 4 * ROOMY)
    worth = steps > enough
    for budget in budgets:
        worth &= jnp.minimum(budget.steps, enough).sum() >= enough
    return worth


def leap(
    key: Array,
    chain: PolicyChain,
    node: Array,
    budgets: Sequence[Budget],
    steps: Array,
    tables: Workspace,
    margin: Margin | None = None,
) -> tuple[Leap, Workspace]:
    """Draws the counts of as many steps as the budgets safely allow, which may be none.

    Only its last step can spend a budget. With a probability under e⁻²⁸ for each group, it overruns
    that budget instead. Keep such a leap, since drawing again would bias the chain's law.

    Args:
      key: uint32 [2], a Threefry key for this leap alone.
      chain: the chain.
      node: the present node.
      budgets: one for each stop rule.
      steps: the most steps to take, from 1 to 2⁶².
      tables: from `workspace`, or from the last leap.
      margin: a limit on a sum, which it passes with a probability under e⁻²⁸ too.

    Returns:
      The leap, and the tables for the next.
    """
    if chain.probabilities.dtype != np.float64:
        raise TypeError("a leap needs float64 probabilities; call it under jax.enable_x64")
    margin = margin or Margin(*np.array([0, 0, NO_LIMIT]))
    slots = slots_of(chain, node, budgets, margin, steps)
    reduced = reduced_chain(slots, tables)
    # These prices, in ordinary steps, follow the sizes of the loops. They affect only the speed.
    size, n_groups = tables.uses.shape
    per_row = 4 + (size + n_groups) // 32
    cost = 64 + per_row * (4 * reduced.n_reached + reduced.n_through.sum(dtype=np.int64))

    moves, last, n_stays, stream = _walk(
        Stream(key, jnp.int64(0)), slots, reduced, margin, cost, 2 * per_row
    )
    counts, moves, after = filled_in(stream, slots, reduced, moves)
    counts = counts[: slots.source]
    last = jnp.where(last == slots.sink, node_after_sink(chain, slots, counts), last)
    last = jnp.where(last == slots.source, node, last).astype(np.int32)
    cost += 2 * per_row * n_stays + 2 * (after.counter - stream.counter)
    return Leap(counts, last, cost, after.counter), reduced.tables._replace(moves=moves)


def _allowances(budgets: Array, burst: Array) -> Array:
    """[G] how many steps a walk may expect to take in each group.

    If the expected steps are m, Chernoff's bound on reaching b is exp(-(√b - √m)² / burst).
    """
    sure = budgets - 1 - jnp.floor(budgets * 2.0**-32)
    likely = jnp.maximum(jnp.sqrt(sure) - jnp.sqrt(_NATS * burst), 0) ** 2
    return jnp.where(burst > 0, likely, sure)


def _margin_allowance(margin: Margin, burst: Array) -> tuple[Array, Array]:
    """How much of the slack a walk may expect to use, and a step's charge before its term.

    With θ = 56 / slack, a charge of threshold + θB / (1 - θB) makes exp θ(use - expected use) a
    supermartingale, where B bounds the expected length of a move. So the use never exceeds its
    expectation by half of the slack, except with probability e⁻²⁸.
    """
    length = burst[-1] + 1
    spread = 2 * _NATS * length / margin.slack
    return margin.slack / 2 - length, margin.threshold + spread / (1 - spread)


def _walk(
    stream: Stream, slots: Slots, chain: Reduced, margin: Margin, credit: Array, price: int
) -> tuple[Array, Array, Array, Stream]:
    """Walks the kept nodes from the source, a stay at a time, until an allowance is spent.

    It also ends if its stays, at `price` each, have cost `credit` more than their steps would have.

    Returns:
      The moves [N, N], the last node, the number of stays, and the stream.
    """
    weights, n_kept = chain.tables.weights, chain.n_reached - chain.n_eliminated
    slack, charge = _margin_allowance(margin, chain.burst)
    is_margin = jnp.arange(len(chain.burst)) == len(chain.burst) - 2

    def stay(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        _, allowed, credit, moves, node, n_stays, stream = carry

        def weigh(i: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            other = at(chain.order, chain.n_eliminated + i)
            total = sums[1] + jnp.where(other == node, 0, at(weights, node, other))
            return put(sums[0], total, i), total

        ends, leave = repeat(n_kept, weigh, (jnp.full(len(weights), np.inf), jnp.float64(0)))
        loops, stream = geometric(stream, leave, at(weights, node, node))
        u, stream = uniforms(stream, 1)
        place = ((ends <= u[0] * leave) & (ends < leave)).sum(dtype=np.int32)
        uses = at(chain.tables.uses, node)
        uses = jnp.where(is_margin, charge * uses[-1] - uses, uses)
        room = -reduce_max(jnp.where(uses > 0, -allowed / uses, -np.inf))
        room = jnp.clip(room, 0, float(MAX_COUNT)).astype(np.int64)

        leaves = loops < room
        after = jnp.where(leaves, at(chain.order, chain.n_eliminated + place), node)
        moves = add(add(moves, jnp.minimum(loops, room), node, node), leaves, node, after)
        spent = (loops + 1) * uses
        credit += spent[-1] - price
        going = leaves & (after != slots.sink) & (credit > 0) & (n_stays < _MAX_STAYS)
        return going, allowed - spent, credit, moves, after, n_stays + 1, stream

    allowed = jnp.where(is_margin, slack, _allowances(slots.budgets, chain.burst))
    source = jnp.int32(slots.source)
    first = (True, allowed, jnp.float64(credit), chain.tables.moves, source, jnp.int64(0), stream)
    return lax.while_loop(lambda carry: carry[0], stay, first)[3:]
