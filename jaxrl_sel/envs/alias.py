"""Walker's alias method, which samples a finite distribution in constant time."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, Shaped, UInt32

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.ops.vectorised import is_vectorised


def alias_table(
    outcomes: Int[np.ndarray, "N K"], probabilities: Float[np.ndarray, "N K"]
) -> UInt32[np.ndarray, "N W 3"]:
    """Splits each distribution into W equally likely slots of two outcomes, W a power of two.

    Args:
      outcomes: the values that each of N distributions can give.
      probabilities: how likely each is, in decreasing order. They are rounded to multiples of
        2**-32.

    Returns:
      For each slot a threshold, its outcome for random bits below that, and its other outcome.
    """
    n_rows, k = outcomes.shape
    width = max(2, 1 << (k - 1).bit_length())
    outcomes = np.pad(outcomes, ((0, 0), (0, width - k)))
    slot_mass = 2**32 // width
    mass = np.pad(np.rint(probabilities * 2**32).astype(np.int64), ((0, 0), (0, width - k)))
    mass[:, 0] += 2**32 - mass.sum(1)
    rows = np.arange(n_rows)
    heavy, light = np.zeros(n_rows, int), np.full(n_rows, width - 1)
    aliases = outcomes.copy()
    for _ in range(width - 1):  # each round fills one slot of every row
        exhausted = mass[rows, heavy] < slot_mass
        slot = np.where(exhausted, heavy, light)
        heavy, light = heavy + exhausted, light - ~exhausted
        mass[rows, heavy] -= slot_mass - mass[rows, slot]
        aliases[rows, slot] = outcomes[rows, heavy]
    return np.stack([np.minimum(mass, slot_mass - 1) * width, outcomes, aliases], -1).astype(
        np.uint32
    )


def tiled(slots: Shaped[np.ndarray, "N W ..."], width: int) -> Shaped[np.ndarray, "N width ..."]:
    """Repeats the slots up to `width`. Given the same random bits, they draw the same outcome."""
    return np.concatenate([slots] * (width // slots.shape[1]), 1)


def draw(slot: UInt32[Array, " 3"], bits: UInt32[Array, ""]) -> Int[jax.Array, ""]:
    """The outcome that 32 random `bits` give, where `slot` is slot number `bits` mod W."""
    below = bits < slot[0]
    if is_vectorised():
        return jnp.where(below, slot[1], slot[2]).astype(np.int32)
    # As a sum, the draw is made once. XLA would repeat a plain `where` for each of its readers.
    return jnp.where(jnp.stack([below, ~below]), slot[1:], 0).sum(dtype=np.uint32).astype(np.int32)
