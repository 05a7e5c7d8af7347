"""The posterior from which a sampling agent draws its MDPs."""

from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from jaxrl_sel.accounting.units import Units
from jaxrl_sel.agents.inspection.learner import Learner
from jaxrl_sel.agents.sampling import PRIOR_MEAN, PRIOR_VARIANCE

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
        if (noise := counts.noise_scale) is None:
            return scipy.stats.beta(1 + earned, 1 + visits - earned, units.low, units.width)
        variance = np.broadcast_to(noise, counts.transitions.shape[:2])[rows] ** 2
        weight = np.maximum(variance / PRIOR_VARIANCE, 1e-12)  # the prior's, in samples
        mean = (weight * PRIOR_MEAN + earned) / (weight + visits)
        scale = np.sqrt(PRIOR_VARIANCE * weight / (weight + visits))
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
