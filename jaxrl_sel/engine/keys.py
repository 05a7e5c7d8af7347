"""Random draws as a function of (seed, stream, t), at one Threefry hash a step."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random
from jax.extend.random import define_prng_impl

from jaxrl_sel._util.pytrees import Array, Number, T
from jaxrl_sel.ops.random import threefry

_threefry_key = partial(random.wrap_key_data, impl="threefry2x32")


class Streams(NamedTuple):
    """One run's independent sources of randomness, each a Threefry key as uint32 [2]."""

    world_start: Array
    world: Array
    agent_start: Array
    planning: Array
    acting: Array


def key_of_seed(seed: Number) -> jax.Array:
    """The Threefry key of a 32-bit seed."""
    return _threefry_key(jnp.array([0, seed], np.uint32))


def streams_of(key: Array) -> Streams:
    """The streams of a run, from any kind of JAX key."""
    return Streams(*random.bits(key, (len(Streams._fields), 2), np.uint32))


def words_at(stream: Array, t: Array) -> tuple[jax.Array, jax.Array]:
    """The two hashed words of a `stream` at each time `t`, which may have 64 bits."""
    return threefry(stream, t, t >> 32 if t.dtype == np.int64 else 0)


def _bits(words: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    size = math.prod(shape)
    if width != 32:
        return random.bits(_threefry_key(words), shape, f"uint{width}")
    if size <= 2:
        return words[:size].reshape(shape)
    x, y = threefry(words, jnp.arange(size, dtype=np.uint32))
    return (x ^ y).reshape(shape)


# A step's key is already two hashed words, so a draw of one or two needs no second hash.
_HASHED = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: random.bits(random.key(seed, impl="threefry2x32"), (2,), np.uint32),
    split=lambda words, shape: random.key_data(random.split(_threefry_key(words), shape)),
    fold_in=lambda words, data: random.key_data(random.fold_in(_threefry_key(words), data)),
    random_bits=_bits,
    name="hashed_threefry",
    tag="hashed",
)


def as_key(first: Array, second: Array, true_threefry: bool = False) -> jax.Array:
    """A key from two hashed words. A `true_threefry` one hashes them again at each draw."""
    impl: Any = "threefry2x32" if true_threefry else _HASHED
    return random.wrap_key_data(jnp.stack([first, second]), impl=impl)


def with_fitting_key(
    begin: Callable[[jax.Array], T], advance: Callable[[T, jax.Array], T] | None, words: Array
) -> tuple[T, bool]:
    """`begin` of the fastest kind of key that some code takes, and whether it is true Threefry.

    `jax.random.poisson` takes no other kind, and nor does code that mixes ours with its own keys.

    Args:
      begin: maps a key to a first state.
      advance: maps a state and a key to the next state. It is only traced. None if any key will do.
      words: uint32 [2], those of the key.
    """
    # A fault that is not the key's is raised again, by the second call or by the run.
    with suppress(NotImplementedError, TypeError, ValueError):
        first = begin(key := as_key(*words))
        if advance is not None:
            jax.eval_shape(lambda: lax.fori_loop(0, 1, lambda _, state: advance(state, key), first))
        return first, False
    return begin(as_key(words[0], words[1], True)), True
