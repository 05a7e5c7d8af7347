"""Candidates that are fitted to a log, by the likelihood of the next observation and reward.

The table of an automaton, or of a lookup, is relaxed to a softmax and trained from several random
starts. Each result is rounded, and the one whose own counts explain the log best is frozen.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import check_entries, check_size, numbers, whole
from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.representations.memories import automaton, product
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.readers import identity, lookup
from jaxrl_sel.versioning.context import runs_code_of

MAX_STATES = 64
_SPAN = 128  # steps through which gradients flow
_MAX_ENTRIES = 2**27
_TINY = 1e-6


class _Log(NamedTuple):
    """[T] steps, checked."""

    observations: Array
    actions: Array
    rewards: Array
    following: Array


class _Sizes(NamedTuple):
    """With `remembers`, the learned state stands beside the observation, and else in its place."""

    observations: int
    actions: int
    states: int
    remembers: bool


def learn_memory(
    log: Transition, n_states: int = 2, *, n_observations: int | None = None, **training: Any
) -> Representation:
    """The observation, together with a learned automaton that reads the observations.

    Args:
      log: [T] steps with observations from 0, such as `js.trajectory` of `agents.uniform()`.
      n_states: of the automaton.
      n_observations: the world's. By default one more than the largest in the log.
      **training: `steps` of an optax `optimiser`, by default 300 of Adam, from each of 16
        `starts` that `seed` picks.
    """
    table = _learn(log, n_states, n_observations, True, **training)
    return product(
        identity(table.shape[1]), automaton(table), name=f"learned memory of {len(table)}"
    )


def learn_aggregation(
    log: Transition, n_states: int, *, n_observations: int | None = None, **training: Any
) -> Representation:
    """A learned `lookup` of the observation into `n_states`. The rest is as in `learn_memory`."""
    table = _learn(log, n_states, n_observations, False, **training)
    return lookup(table[0], f"learned aggregation into {len(table)}")


def _learn(
    log: Transition,
    n_states: int,
    n_observations: int | None,
    remembers: bool,
    *,
    optimiser: Any = None,
    steps: int = 300,
    starts: int = 16,
    seed: int = 0,
) -> np.ndarray:
    """[Q, O] the next state, given the state and the next observation."""
    data, n_observations = _checked(log, n_observations)
    sizes = _Sizes(
        n_observations,
        int(data.actions.max()) + 1,
        whole("n_states", n_states, 1, MAX_STATES),
        remembers,
    )
    starts = whole("starts", starts, 1, 4096)
    by_step = len(data.actions) * sizes.states ** (1 + remembers)
    by_case = sizes.states * sizes.actions * n_observations ** (1 + remembers)
    check_size(
        "the training, by start and by step or case,", (starts, max(by_step, by_case)), _MAX_ENTRIES
    )
    keys = jax.random.split(jax.random.key(whole("seed", seed, 0, 2**31 - 1)), starts)
    tables, scores = _train(data, keys, whole("steps", steps, 1, 10**7), sizes, optimiser)
    return np.asarray(tables)[np.argmax(scores)]


def _checked(log: Any, n_observations: int | None) -> tuple[_Log, int]:
    if not isinstance(log, tuple) or len(log) != len(Transition._fields):
        raise TypeError("log must be a Transition of arrays, such as js.trajectory gives")
    kinds = (int, int, float, int)
    columns = [numbers(*each) for each in zip(Transition._fields, log, kinds, strict=True)]
    if len({column.shape for column in columns}) > 1 or columns[0].ndim != 1 or not columns[0].size:
        raise ValueError(
            "each part of the log must have one number a step; observations are from 0"
        )
    for name, column in zip(Transition._fields, columns, strict=True):
        check_entries(name, column, column >= 0, "at least 0")
    check_entries("reward", columns[2], columns[2] <= 1, "at most 1")
    fewest = int(max(columns[0].max(), columns[3].max())) + 1
    size = whole("n_observations", n_observations or fewest, fewest, 2**24)
    types = (np.int32, np.int32, np.float32, np.int32)
    return _Log(*map(np.asarray, columns, types)), size


@runs_code_of("optimiser")
@partial(jax.jit, static_argnames=("sizes", "optimiser"))
def _train(
    log: _Log, keys: jax.Array, steps: int, sizes: _Sizes, optimiser: Any
) -> tuple[Array, Array]:
    """A rounded table [Q, O] for each of `keys`, and the log-likelihood that it gives."""
    import optax  # only here, since it takes a while to import

    optimiser = optimiser or optax.adam(0.1)

    def loss(logits: Array) -> Array:
        return -_likelihood(_beliefs(jax.nn.softmax(logits), log, sizes, _SPAN), log, sizes)

    def improve(_: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        updates, state = optimiser.update(jax.grad(loss)(carry[0]), carry[1], carry[0])
        return optax.apply_updates(carry[0], updates), state

    def from_start(key: jax.Array) -> tuple[Array, Array]:
        logits = jax.random.normal(
            key, (sizes.states, sizes.observations, sizes.states), np.float32
        )
        # A memory that starts by forgetting little lets gradients reach back to a distant cue.
        logits += 3 * sizes.remembers * jnp.eye(sizes.states, dtype=np.float32)[:, None]
        table = jax.lax.fori_loop(0, steps, improve, (logits, optimiser.init(logits)))[0].argmax(-1)
        rounded = jax.nn.one_hot(table, sizes.states, dtype=np.float32)
        return table, _likelihood(_beliefs(rounded, log, sizes, len(log.actions)), log, sizes)

    return jax.vmap(from_start)(keys)


def _beliefs(moves: Array, log: _Log, sizes: _Sizes, span: int) -> Array:
    """[T, Q] the state before each step under soft `moves` [Q, O, Q], afresh every `span` steps."""
    if not sizes.remembers:
        return moves[0][log.observations]
    seen = jnp.pad(log.observations, (0, -len(log.observations) % span)).reshape(-1, span).T
    first = jnp.full((seen.shape[1], sizes.states), 1 / sizes.states, np.float32)
    first = first.at[0].set(np.arange(sizes.states) == 0)

    def read(belief: Any, matrices: Any) -> tuple[Any, Any]:
        return ((belief[..., None] * matrices).sum(-2),) * 2

    beliefs = jax.lax.scan(read, first, moves.swapaxes(0, 1)[seen])[1]
    return beliefs.swapaxes(0, 1).reshape(-1, sizes.states)[: len(log.observations)]


def _likelihood(beliefs: Array, log: _Log, sizes: _Sizes) -> Array:
    """The mean log-likelihood of a step, under the predictions that the soft counts give."""
    pairs = log.actions + sizes.remembers * log.observations * sizes.actions
    n_pairs = sizes.actions * sizes.observations**sizes.remembers

    def sums(weights: Array, groups: Array, n_groups: int) -> Array:
        return jax.ops.segment_sum(weights, groups, n_groups) + _TINY

    moves = sums(beliefs, pairs * sizes.observations + log.following, n_pairs * sizes.observations)
    paid = sums(beliefs * log.rewards[:, None], pairs, n_pairs)
    unpaid = sums(beliefs * (1 - log.rewards[:, None]), pairs, n_pairs)

    def entropy(counts: Array) -> Array:
        return -(counts * jnp.log(counts)).sum()

    return (2 * entropy(paid + unpaid) - sum(map(entropy, (moves, paid, unpaid)))) / len(beliefs)
