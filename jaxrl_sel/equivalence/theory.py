"""The regret bound of C-UCRL2(C, σ)."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Float, Real

from jaxrl_sel.confidence.radii import log_subsets


def regret_bound(
    t: Real[ArrayLike, "..."], diameter: float, n_classes: int, support: int, delta: float = 0.05
) -> Float[jax.Array, "..."]:
    """The regret bound of C-UCRL2 with known classes, profiles and mean rewards.

    By Theorem 1 of Asadi and Maillard (2018), with probability 1 - 2δ the regret at every t ≥ C is
    at most

        (D √(4 ln(2C √(t + 1) (2^K - 2) / δ)) + 2) (√2 + 1) √(Ct)
          + D √(2 (t + 1) ln(√(t + 1) / δ)) + D C log₂(8t / C)

    To draw it over a plot of results, use `ax.plot(t, regret_bound(t, ...))`.

    Args:
      t: the times, such as `results.times`. Those below C are taken as C.
      diameter: D, as from `js.diameter`.
      n_classes: C, as from `of`.
      support: K, as in the agent's radii, which is S unless the agent was given `support`.
      delta: δ, the agent's confidence parameter.

    Returns:
      The bound at each time.
    """
    t = jnp.maximum(jnp.asarray(t, float), n_classes)
    log_term = 0.5 * jnp.log1p(t) - jnp.log(delta)
    width = 2 * diameter * jnp.sqrt(log_term + jnp.log(2 * n_classes) + log_subsets(support))
    return (
        (width + 2) * (2**0.5 + 1) * jnp.sqrt(n_classes * t)
        + diameter * jnp.sqrt(2 * (t + 1) * log_term)
        + diameter * n_classes * jnp.log2(8 * t / n_classes)
    )
