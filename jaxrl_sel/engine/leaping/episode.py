"""Follows a plan until a rule fires or the run is cut, by leaps and by single steps in turn.

Short episodes and the end of every episode are stepped, so a rule fires on exactly its step.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.internal.tallies import apply_rules
from jaxrl_sel.core.stop_rules import Tally
from jaxrl_sel.engine.keys import Streams, words_at
from jaxrl_sel.engine.leaping.elimination import Workspace
from jaxrl_sel.engine.leaping.episode_chain import EpisodeChain
from jaxrl_sel.engine.leaping.leap import leap, worth_leaping
from jaxrl_sel.engine.leaping.rules import ChainRule, after_leap, limits_of
from jaxrl_sel.ops.indexing import add, at, once, when
from jaxrl_sel.ops.kernel import in_sequence

# These two trade speed. They change what a seed draws, but not the law of a run.
_FIRST_STEPS = 512  # the fewest single steps with which an episode begins
_BETWEEN_LEAPS = 32  # single steps after a leap that repaid its cost, and after a cut
_BLOCK = 32  # steps whose random numbers are hashed at once; a run does not depend on it


class Progress(NamedTuple):
    """Where an episode stands.

    Attributes:
      t: The run's steps.
      node: The present node.
      counts: The steps in each slot that are not yet in the agent's counts or the run's totals.
      tallies: Those of the plan's rules.
      over: Whether one of them has fired.
      cost: What the run's last leap cost, in single steps.
      overruns: The run's leaps that went past a budget.
    """

    t: Int[Array, ""]
    node: Int[Array, ""]
    counts: Int[Array, "M K"]
    tallies: tuple[Tally, ...]
    over: Bool[Array, ""]
    cost: Int[Array, ""]
    overruns: Int[Array, ""]


def followed(
    chain: EpisodeChain,
    rules: Sequence[ChainRule],
    streams: Streams,
    progress: Progress,
    begins: Array,
    until: Array,
    tables: Workspace,
) -> tuple[Progress, Workspace]:
    """Goes on from `progress` until the episode is over, or to the time `until`.

    Args:
      chain: the plan's.
      rules: the plan's.
      streams: the run's.
      progress: where the episode stands.
      begins: whether it has taken no step yet.
      until: the next cut.
      tables: the workspace of leaps.
    """

    def turn(carry: tuple[Progress, Any, Workspace]) -> tuple[Progress, Any, Workspace]:
        now, wait, tables = carry
        now = _stepped(chain, rules, streams.world, now, jnp.minimum(now.t + wait, until))
        limits, steps = limits_of(rules, now.tallies, now.counts.shape), until - now.t

        def leapt(carry: tuple[Progress, Any, Workspace]) -> tuple[Progress, Any, Workspace]:
            now, _, tables = carry
            key = jnp.stack(words_at(streams.acting, now.t))
            done, tables = leap(
                key, chain.moves, now.node, limits.budgets, steps, tables, limits.margin
            )
            tallies, over, overran = after_leap(rules, now.tallies, limits, done.counts)
            taken, counts = done.counts.sum(), now.counts + done.counts
            overruns = now.overruns + (overran | (taken > steps))
            now = Progress(now.t + taken, done.node, counts, tallies, over, done.cost, overruns)
            return now, jnp.where(taken < done.cost, done.cost, _BETWEEN_LEAPS), tables

        due = ~now.over & worth_leaping(limits.budgets, steps, now.cost)
        return when(due, leapt, (now, jnp.maximum(now.cost, _FIRST_STEPS), tables))

    wait = jnp.where(begins, jnp.maximum(progress.cost, _FIRST_STEPS), _BETWEEN_LEAPS)
    first = progress, wait, tables
    progress, _, tables = lax.while_loop(
        lambda carry: ~carry[0].over & (carry[0].t < until), in_sequence(turn, first), first
    )
    return progress, tables


def _stepped(
    chain: EpisodeChain, rules: Sequence[ChainRule], stream: Array, first: Progress, until: Array
) -> Progress:
    """Single steps, until a rule fires or to the time `until`."""
    probabilities, successors = chain.moves

    def block(start: Progress) -> Progress:
        high, low = words_at(stream, start.t + jnp.arange(_BLOCK))
        draws = (high.astype(np.int64) << 21 | low.astype(np.int64) >> 11) * 2.0**-53

        def step(now: Progress) -> Progress:
            def passes(carry: tuple[Any, Array]) -> Array:
                slot, left = carry
                return (left >= at(probabilities, now.node, slot)) & (
                    slot < at(chain.last, now.node)
                )

            slot, _ = lax.while_loop(
                passes,
                lambda carry: (carry[0] + 1, carry[1] - at(probabilities, now.node, carry[0])),
                (jnp.int32(0), at(draws, now.t - start.t)),
            )
            taken = jax.tree.map(lambda table: at(table, now.node, slot), chain.steps)
            tallies, over = apply_rules([each.rule for each in rules], now.tallies, taken)
            return now._replace(
                t=now.t + 1,
                node=once(at(successors, now.node, slot)),
                counts=add(now.counts, 1, now.node, slot),
                tallies=tallies,
                over=over,
            )

        return _while_before(jnp.minimum(start.t + _BLOCK, until), step, start)

    return _while_before(until, block, first)


def _while_before(until: Array, body: Any, first: Progress) -> Progress:
    return lax.while_loop(lambda now: ~now.over & (now.t < until), in_sequence(body, first), first)
