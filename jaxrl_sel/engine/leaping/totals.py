"""A leaping run's reward and regrets, from how often each outcome occurred.

At T = 1e18, T·g* and the reward agree in more digits than float64 has. So the regret is added up
from terms that are exactly 0 where nothing is lost and nothing is random. With the optimal bias h,
g* - r(s, a) is the gap, plus Ph(s, a) - h(s'), plus h(s') - h(s), and the last of these telescopes.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.internal.outcomes import outcomes_of
from jaxrl_sel.core.traits import accounts_of, unwrapped
from jaxrl_sel.core.world import World
from jaxrl_sel.ops.indexing import at, gather, reduce_sum

_CURVES = ("reward", "realised_regret", "regret", "gap_regret")
_OF_NOISE, _OF_BIAS = np.array([1, -1, 0, 0]), np.array([0, 1, 1, 0])
_MAX_SPAN = 1e4  # times the range of the rewards; a larger bias has more rounding error than g*


def no_totals(world: World) -> dict[str, Array]:
    """The totals before the first step, by the names of their curves."""
    return {name: jnp.float64(0) for name in _CURVES[: 1 if world.gain is None else None]}


class Terms(NamedTuple):
    """What each of the C curves gains from each outcome, and the `bias` that those leave out."""

    by_outcome: Float[Array, "S A K C"]
    bias: Float[Array, " S"]

    def added(
        self, totals: dict[str, Array], sums: Array, noise: Array, first: Array, last: Array
    ) -> dict[str, Array]:
        """`totals` after some steps from the state `first` to the state `last`.

        Args:
          totals: by name.
          sums: [C] of `by_outcome` over the steps.
          noise: the sum of their Gaussian noise, in the user's units.
          first: the world's state before them.
          last: its state after them.
        """
        sums += _OF_NOISE * noise + _OF_BIAS * (at(self.bias, last) - at(self.bias, first))
        return {name: total + sums[_CURVES.index(name)] for name, total in totals.items()}


def terms_of(env: World) -> Terms:
    """Those of a finite world, or of a problem in one."""
    world = unwrapped(env)
    outcomes, means = outcomes_of(world), world.rewards[..., None]
    paid = outcomes.means
    if world.noise == "bernoulli":
        paid = jnp.where(outcomes.rewards > 0, world.units.top, world.units.low)
    regret = gaps = (0 if env.gain is None else env.gain) - means
    bias = jnp.zeros_like(world.bias)
    if "gap" in accounts_of(env).scales:
        gaps, moderate = world.gaps[..., None], world.span <= _MAX_SPAN * world.units.width
        bias = jnp.where(moderate, world.bias, 0)
        rises = gather(bias, jnp.maximum(outcomes.next_states, 0))
        rises -= gather(bias, outcomes.next_states[..., :1])  # 0 if the next state is certain
        expected = reduce_sum(outcomes.probabilities * rises, -1)[..., None]
        regret = jnp.where(moderate, gaps + (expected - rises), regret)
    columns = paid, regret + (means - paid), regret, gaps
    return Terms(jnp.stack(jnp.broadcast_arrays(*columns), -1), bias)
