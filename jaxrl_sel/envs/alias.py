"""Walker's alias method: a draw from any row in constant time, from one 32-bit word."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.vectorised import is_vectorised


def alias_table(outcomes: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Split each row into W equally likely slots of two outcomes, with W a power of two.

    Args:
      outcomes: [N, K] what each row can give.
      probabilities: [N, K] how likely each is, in decreasing order.

    Returns:
      [N, W, 3] uint32: each slot's threshold, its outcome for words below that, and its other one.
      Probabilities are rounded to multiples of 2**-32. Tiling the slots changes no draw.
    """
    n_rows, k = outcomes.shape
    width = max(2, 1 << (k - 1).bit_length())
    outcomes = np.pad(outcomes, ((0, 0), (0, width - k)))
    full = 2**32 // width
    mass = np.pad(np.rint(probabilities * 2**32).astype(np.int64), ((0, 0), (0, width - k)))
    mass[:, 0] += 2**32 - mass.sum(1)
    rows = np.arange(n_rows)
    heavy, light = np.zeros(n_rows, int), np.full(n_rows, width - 1)
    aliases = outcomes.copy()
    for _ in range(width - 1):  # each round fills one slot of every row
        spent = mass[rows, heavy] < full
        slot = np.where(spent, heavy, light)
        heavy, light = heavy + spent, light - ~spent
        mass[rows, heavy] -= full - mass[rows, slot]
        aliases[rows, slot] = outcomes[rows, heavy]
    return np.stack([np.minimum(mass, full - 1) * width, outcomes, aliases], -1).astype(np.uint32)


def tiled(slots: np.ndarray, width: int) -> np.ndarray:
    """[N, width, ...] from `slots` [N, W, ...], with the same draws."""
    return np.concatenate([slots] * (width // slots.shape[1]), 1)


def draw(slot: Array, word: Array) -> jax.Array:
    """The outcome that a random uint32 `word` picks from its `slot` [3], number `word` mod W."""
    below = word < slot[0]
    if is_vectorised():
        return jnp.where(below, slot[1], slot[2]).astype(np.int32)
    # As a sum, the draw is made once. XLA would repeat a plain `where` for each of its readers.
    return jnp.where(jnp.stack([below, ~below]), slot[1:], 0).sum(dtype=np.uint32).astype(np.int32)
