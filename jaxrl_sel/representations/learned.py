"""Representations that are learned from a log of steps, by maximum likelihood.

The table of an automaton or a lookup is discrete, so it has no gradient. It is therefore relaxed to
a softmax, and trained from several random starts to predict the next observation and the reward.
Each result is rounded, and the rounded table with the highest likelihood is kept.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.checks import check_entries, check_size, numbers, whole
from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.representations.memories import automaton, product
from jaxrl_sel.representations.model import Representation
from jaxrl_sel.representations.readers import identity, lookup
from jaxrl_sel.versioning.context import runs_code_of

MAX_STATES = 64
_TRUNCATION = 128  # steps through which gradients flow
_MAX_ENTRIES = 2**27
_PSEUDOCOUNT = 1e-6


class _Log(NamedTuple):
    """The checked steps."""

    observations: Int[Array, " T"]
    actions: Int[Array, " T"]
    rewards: Float[Array, " T"]
    next_observations: Int[Array, " T"]


class _Sizes(NamedTuple):
    """O, A and Q, and whether to learn a memory beside the observation or a lookup in its place."""

    observations: int
    actions: int
    states: int
    remembers: bool


def learn_memory(
    log: Transition, n_states: int = 2, *, n_observations: int | None = None, **training: Any
) -> Representation:
    """Learns a small automaton that remembers what the observation leaves out.

    It maximises the likelihood of each step's reward and next observation, given the observation,
    the automaton's state and the action.

    Args:
      log: a `Transition` of arrays with one entry for each step, such as `js.trajectory` gives for
        `js.agents.uniform()`. Observations must be integers from 0.
      n_states: the automaton's number of states.
      n_observations: the world's number of observations. By default one more than the log's
        largest.
      **training: `optimiser`, from optax, by default Adam; its number of `steps`, 300; the number
        of random `starts`, 16; and their `seed`, 0.

    Returns:
      The `product` of the observation and the learned `automaton`.

    Example:
      >>> seen = np.array([0, 1, 1, 0] * 2 + [0])  # each observation comes twice in a row
      >>> log = js.core.Transition(seen[:-1], np.zeros(8), np.zeros(8), seen[1:])
      >>> js.representations.learn_memory(log, n_states=2, starts=1)
      <learned memory of 2: 4 states>
    """
    table = _learn(log, n_states, n_observations, True, **training)
    return product(
        identity(table.shape[1]), automaton(table), name=f"learned memory of {len(table)}"
    )


def learn_aggregation(
    log: Transition, n_states: int, *, n_observations: int | None = None, **training: Any
) -> Representation:
    """Learns to aggregate the observations into a few states.

    It maximises the likelihood of each step's reward and next observation, given the aggregated
    state and the action.

    Args:
      log: a `Transition` of arrays with one entry for each step, such as `js.trajectory` gives for
        `js.agents.uniform()`. Observations must be integers from 0.
      n_states: the largest number of states to aggregate into.
      n_observations: the world's number of observations. By default one more than the log's
        largest.
      **training: `optimiser`, from optax, by default Adam; its number of `steps`, 300; the number
        of random `starts`, 16; and their `seed`, 0.

    Returns:
      The learned `lookup`.

    Example:
      >>> seen = np.array([0, 1, 2, 3] * 2 + [0])
      >>> log = js.core.Transition(seen[:-1], np.zeros(8), seen[:-1] % 2, seen[1:])
      >>> js.representations.learn_aggregation(log, n_states=2, starts=1)
      <learned aggregation into 2: 2 states>
    """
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
        return -_likelihood(_beliefs(jax.nn.softmax(logits), log, sizes, _TRUNCATION), log, sizes)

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


def _beliefs(transitions: Array, log: _Log, sizes: _Sizes, truncation: int) -> Array:
    """[T, Q] the distribution of the learned state before each step.

    `transitions` [Q, O, Q] is the relaxed table. The belief is reset every `truncation` steps,
    which truncates backpropagation through time.
    """
    if not sizes.remembers:
        return transitions[0][log.observations]
    padded = jnp.pad(log.observations, (0, -len(log.observations) % truncation))
    chunks = padded.reshape(-1, truncation).T
    first = jnp.full((chunks.shape[1], sizes.states), 1 / sizes.states, np.float32)
    first = first.at[0].set(np.arange(sizes.states) == 0)

    def read(belief: Any, matrices: Any) -> tuple[Any, Any]:
        return ((belief[..., None] * matrices).sum(-2),) * 2

    beliefs = jax.lax.scan(read, first, transitions.swapaxes(0, 1)[chunks])[1]
    return beliefs.swapaxes(0, 1).reshape(-1, sizes.states)[: len(log.observations)]


def _likelihood(beliefs: Array, log: _Log, sizes: _Sizes) -> Array:
    """The mean log-likelihood of a step, under the predictions that the soft counts give."""
    pairs = log.actions + sizes.remembers * log.observations * sizes.actions
    n_pairs = sizes.actions * sizes.observations**sizes.remembers

    def sums(weights: Array, groups: Array, n_groups: int) -> Array:
        return jax.ops.segment_sum(weights, groups, n_groups) + _PSEUDOCOUNT

    transitions = sums(
        beliefs, pairs * sizes.observations + log.next_observations, n_pairs * sizes.observations
    )
    successes = sums(beliefs * log.rewards[:, None], pairs, n_pairs)
    failures = sums(beliefs * (1 - log.rewards[:, None]), pairs, n_pairs)

    def entropy(counts: Array) -> Array:
        return -(counts * jnp.log(counts)).sum()

    visits = successes + failures
    total = 2 * entropy(visits) - sum(map(entropy, (transitions, successes, failures)))
    return total / len(beliefs)
