"""The regret bound of C-UCRL2(C, σ)."""

import jax
import jax.numpy as jnp

from jaxrl_sel._util.pytrees import Number
from jaxrl_sel.confidence.radii import log_subsets


def regret_bound(
    t: Number, diameter: Number, n_classes: Number, support: Number, delta: Number = 0.05
) -> jax.Array:
    """Theorem 1 of Asadi and Maillard (2018), which holds for all t ≥ C with probability 1 - 2δ.

    (D sqrt(4 ln(2C sqrt(t + 1) (2^K - 2) / δ)) + 2) (sqrt(2) + 1) sqrt(Ct)
      + D sqrt(2 (t + 1) ln(sqrt(t + 1) / δ)) + DC log2(8t / C)

    It takes the mean rewards as known. To draw it: `ax.plot(t, regret_bound(t, ...))`.

    Args:
      t: [...] times, such as `results.times`. Those below C are taken as C.
      diameter: D.
      n_classes: C.
      support: K, as in the agent's radii, which is S unless it was given `support`.
      delta: δ.
    """
    t = jnp.maximum(jnp.asarray(t, float), n_classes)
    level = 0.5 * jnp.log1p(t) - jnp.log(delta)
    width = 2 * diameter * jnp.sqrt(level + jnp.log(2 * n_classes) + log_subsets(support))
    return (
        (width + 2) * (2**0.5 + 1) * jnp.sqrt(n_classes * t)
        + diameter * jnp.sqrt(2 * (t + 1) * level)
        + diameter * n_classes * jnp.log2(8 * t / n_classes)
    )
