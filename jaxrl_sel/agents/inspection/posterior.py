"""The posterior from which a sampling agent draws its MDPs."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from jaxrl_sel.accounting.units import Units
from jaxrl_sel.agents.inspection.learner import Learner

_ENDS = np.array([0.025, 0.975])[:, None, None]


class Posterior(NamedTuple):
    """A sampling agent's posterior.

    Attributes:
      rewards: That of the mean rewards [S, A], as a frozen distribution of `scipy.stats` in the
        user's units. None if the agent was given them.
      concentration: The parameters of each pair's Dirichlet distribution over the next states.
    """

    rewards: Any
    concentration: Float[np.ndarray, "S A S"]


class Credible:
    """The posterior of a sampling `learner`, with the methods of `Plausible`."""

    kind = "95% credible"

    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def of_rewards(self, units: Units) -> Any:
        """As `Posterior.rewards`, in these `units`."""
        counts, rows = self._learner.counts, self._learner.rows
        if self._learner.state.mean_rewards is not None:
            return None
        visits, earned = self._learner.visits, counts.rewards.precise_value()[rows]
        if (noise := getattr(counts, "noise_scale", None)) is None:
            return scipy.stats.beta(1 + earned, 1 + visits - earned, units.low, units.width)
        # The prior N(1/2, 1/4) counts for as much as 4σ² samples.
        weight = np.maximum(
            4 * np.broadcast_to(noise, counts.transitions.shape[:2])[rows] ** 2, 1e-12
        )
        mean, scale = (
            (weight / 2 + earned) / (weight + visits),
            np.sqrt(weight / (weight + visits)) / 2,
        )
        return scipy.stats.norm(units.restored(mean), units.width * scale)

    def concentration(self, pairs: Int[np.ndarray, " N"]) -> Float[np.ndarray, "N S"]:
        """As `Posterior.concentration`, for these `pairs`."""
        planner, real = self._learner.planner, self._learner.real
        if planner.is_psrl:
            prior = real * (1 if planner.prior is None else float(planner.prior) / real.sum())
        else:  # its one count goes to the best state
            bias = np.asarray(self._learner.state.bias)[self._learner.rows]
            prior = np.arange(len(real)) == np.where(real, bias, -np.inf).argmax()
        return self._learner.next_states(pairs) + prior.astype(float)

    def rewards(self) -> np.ndarray:
        if (law := self.of_rewards(Units())) is not None:
            return law.ppf(_ENDS)
        return np.array([np.asarray(self._learner.state.mean_rewards, float)] * 2)

    def transitions(self, pairs: Int[np.ndarray, " N"], to: Int[np.ndarray, " Y"]) -> np.ndarray:
        concentration = self.concentration(pairs)
        own = concentration[:, to]
        others = concentration.sum(1, keepdims=True) - own
        certain = (own == 0) | (others == 0)
        ends = scipy.special.betaincinv(own + certain, others + certain, _ENDS)
        return np.where(certain, own > 0, ends)
