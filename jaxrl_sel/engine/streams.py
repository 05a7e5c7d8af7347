"""Random draws as a function of (seed, stream, t), at one Threefry hash a step."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import random
from jax.extend.random import define_prng_impl

from jaxrl_sel.core.trees import Array, Number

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


def threefry(key: Array, counter: Array) -> tuple[jax.Array, jax.Array]:
    """The two words of `jax.random.fold_in(key, counter)`, elementwise in `counter`.

    This is Threefry-2x32 with 20 rounds (Salmon et al. 2011). JAX runs the rounds in a loop on the
    CPU; written out, they become one vectorised pass.
    """
    keys = (key[0], key[1], key[0] ^ key[1] ^ np.uint32(0x1BD11BDA))
    x, y = jnp.asarray(keys[0]), jnp.asarray(counter, np.uint32) + keys[1]
    for i in range(1, 6):
        for turn in (13, 15, 26, 6) if i % 2 else (17, 29, 16, 24):
            x = x + y
            y = x ^ (y << turn | y >> (32 - turn))
        x, y = x + keys[i % 3], y + keys[(i + 1) % 3] + i
    return x, y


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


def as_key(first: Array, second: Array) -> jax.Array:
    """A key that works with all of `jax.random`, from two hashed words."""
    return random.wrap_key_data(jnp.stack([first, second]), impl=_HASHED)
