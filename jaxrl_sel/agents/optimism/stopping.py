"""When an optimistic agent plans again."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.confidence.bounds import Bounds, favourite
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.radii import hoeffding_radius
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.stop_rules import ClassDoubling, PairDoubling, StopRule, Tally, of_pair
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import sum_by_group


class Outlook(NamedTuple):
    """What a plan was made from, and what it found.

    Attributes:
      own: each pair's own estimate.
      pooled: the estimate after pooling, or `own` if there is none.
      bounds: the set that was planned on.
      bias: [S] the optimistic bias.
      delta: δ.
    """

    own: Estimate
    pooled: Estimate
    bounds: Bounds
    bias: Array
    delta: Number


Stopping = Callable[[Outlook], StopRule]
"""Makes a stop rule for an episode."""


def pair_doubling(outlook: Outlook) -> PairDoubling:
    """UCRL2's rule: stop when some pair's count has doubled."""
    return PairDoubling(outlook.own.visits)


def class_doubling(outlook: Outlook) -> ClassDoubling:
    """Stop when the count of some class has doubled.

    It adds nothing to `pair_doubling`, since a class cannot double before one of its pairs has.
    """
    classes, visits = outlook.pooled.classes, outlook.own.visits
    if classes is None:
        raise ValueError("class_doubling needs an agent that pools over classes")
    return ClassDoubling(classes, sum_by_group(visits.ravel(), classes.ravel(), classes.size))


@pytree
class ReplanTest:
    """Stop when the steps of this episode contradict the optimistic transitions p⁺.

    The pairs whose p⁺ favours state y form a group. Over the n steps spent in it, stop when
    |Σ (1[next state = y] - p⁺(y))| / n > (1 + ε) bH(n, δ/S²).

    Attributes:
      targets: [S, A] the favourite y of each pair.
      chances: [S, A] p⁺(y).
      margin: 1 + ε.
      share: δ/S².
    """

    targets: Array
    chances: Array
    margin: Array
    share: Array

    def start(self) -> Tally:
        shape = self.targets.shape[:1]
        return Tally(jnp.zeros(shape, np.int32), Sum.zeros(shape))

    def group(self, step: Transition) -> Array:
        return of_pair(self.targets, step)

    def term(self, step: Transition) -> Array:
        """The step's surprise, moved from [-1, 1] to [0, 1]."""
        return ((step.next_observation == self.group(step)) + 1 - of_pair(self.chances, step)) / 2

    def fires(self, group: Array, count: Array, total: Array) -> Array:
        return self.rejects((2 * total - count) / count, count)

    def rejects(self, surprise: Array, count: Array) -> Array:
        """Whether a mean `surprise` is too large for `count` samples."""
        return jnp.abs(surprise) > self.margin * hoeffding_radius(count, self.share)


def replan_test(outlook: Outlook, epsilon: Number = 1.0) -> ReplanTest:
    """The repaired test of Asadi and Maillard (2018, section 6). Use it beside doubling."""
    bias = if_reachable(outlook.own.reachable, outlook.bias, -1)  # so that they lose every tie
    targets, chances = favourite(outlook.bounds.transitions, bias)
    share = outlook.delta / jnp.float32(outlook.own.n_states) ** 2
    return ReplanTest(targets, jnp.clip(chances, 0, 1), 1 + jnp.float32(epsilon), share)
