"""A quick guess at the states that a block of steps passes through, in a table world.

A GPU takes a kernel launch for nearly every step of `world.step`, because a step reads its state
several times. XLA fuses any number of steps into one launch if each value is read exactly once. So
a step is recast here as three table lookups in a row, whose cost does not grow with the number of
states.

To fit the lookups, each threshold is cut to its leading bits, so about one step in 2**bits goes
wrong. The caller takes the true steps from all the guessed states at once, and keeps them up to the
first that ends elsewhere. So no run depends on the guess.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.internal.chains import Chain
from jaxrl_sel.engine.batched.seed_axis import SEEDS
from jaxrl_sel.ops.indexing import gather

_CHUNK = 64  # steps in a launch that keeps only its last state
_FUSED = 8  # steps in a launch that keeps every state


def guess_path(chain: Chain, first: Array, policy: Array, shifts: Array, words: Array) -> Array:
    """The likely state before each step of a block. It must run under `together.over_seeds`.

    Args:
      chain: the world.
      first: the state before the block.
      policy: [S] a part of the action that depends on the state.
      shifts: [N] a part that depends on the step, from 0 to A - 1. The action is their sum.
      words: [N] each step's random word.

    Returns:
      [N] states, of which the first is `first`.
    """
    n_states, n_actions, width = chain.thresholds.shape
    bits = 31 - (chain.thresholds.size - 1).bit_length()
    # Adding a word's leading bits to its slot's entry carries into the slot's number, and so picks
    # the second successor, unless they are below the threshold's.
    slots = jnp.arange(chain.thresholds.size, dtype=np.uint32)
    entries = ((2 * slots + 1) << bits) - (chain.thresholds.ravel() >> (32 - bits))
    states = jnp.arange(n_states, dtype=np.int32)
    rows = ((states * n_actions + policy) * width).astype(np.uint32)
    # One flat table for all seeds: a batched gather reads its index twice.
    rows, offset = lax.all_gather(rows, SEEDS).ravel(), lax.axis_index(SEEDS) * n_states
    draws = (shifts.astype(np.uint32) * width + words % width) << bits | words >> (32 - bits)
    rows, entries, successors, draws = lax.optimization_barrier(
        (rows, entries, chain.successors.ravel(), draws)
    )

    def move(state: Array, draw: Array) -> Array:
        entry = gather(entries, gather(rows, offset + state) + (draw >> bits))
        return gather(successors, (entry + draw % 2**bits) >> bits)

    chunks = draws.reshape(-1, min(_CHUNK, len(draws)))
    starts = first[None] if len(chunks) == 1 else _every(_CHUNK, move, first, draws)
    return jax.vmap(lambda start, draws: _each(move, start, draws))(starts, chunks).ravel()


def _every(n: int, move: Callable[[Array, Array], Array], first: Array, draws: Array) -> Array:
    """[N / n] the state before every n-th of `draws` [N]."""

    def chunk(state: Array, draws: Array) -> tuple[Array, Array]:
        last = lax.scan(lambda x, draw: (move(x, draw), None), state, draws, unroll=True)[0]
        return last, state

    return lax.scan(chunk, first, draws.reshape(-1, n))[1]


def _each(move: Callable[[Array, Array], Array], first: Array, draws: Array) -> Array:
    """[N] the state before each of `draws` [N]."""
    return lax.scan(lambda x, draw: (move(x, draw), x), first, draws, unroll=_FUSED)[1]
