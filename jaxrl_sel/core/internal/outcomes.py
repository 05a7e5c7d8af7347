"""Every way in which a step of a finite world can turn out, in float64."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, numpy_for


class Outcomes(NamedTuple):
    """The K outcomes of each pair. One is a next state, with the reward too if that is Bernoulli.

    Attributes:
      probabilities: of each outcome, which is 0 if it is unused.
      next_states: where it leads, or -1 if the pair has fewer next states.
      rewards: what it pays in [0, 1], before any Gaussian noise.
      means: the mean reward in the user's units, given the pair and the next state.
    """

    probabilities: Float[Array, "S A K"]
    next_states: Int[Array, "S A K"]
    rewards: Float[Array, "S A K"]
    means: Float[Array, "S A K"]


def outcomes_of(world: Any) -> Outcomes:
    """Those of a `FiniteWorld`: on the host, or in JAX if its tables are there."""
    xp, shape = numpy_for(world.probabilities), world.probabilities.shape
    rewards, means = (
        xp.broadcast_to(by_pair[..., None] if by_move is None else by_move, shape)
        for by_pair, by_move in (
            (world.unit_rewards, world.unit_payouts),
            (world.rewards, world.payouts),
        )
    )
    plain = Outcomes(world.probabilities, world.successors, rewards, means)
    if world.noise != "bernoulli":
        return plain
    unpaid, paid = (
        plain._replace(probabilities=chance * plain.probabilities, rewards=np.full(shape, reward))
        for reward, chance in ((0.0, 1 - rewards), (1.0, rewards))
    )
    return Outcomes(*(xp.concatenate(pair, 2) for pair in zip(unpaid, paid, strict=True)))
