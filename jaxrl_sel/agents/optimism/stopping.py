"""When an optimistic agent plans again."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.radii import hoeffding_radius
from jaxrl_sel.confidence.rows import RowSet
from jaxrl_sel.core.agent import Transition
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.stop_rules import ClassDoubling, PairDoubling, StopRule, Tally, of_pair
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import sum_by_group
from jaxrl_sel.ops.precision import as_real, count_type


class Outlook(NamedTuple):
    """What a stop rule is made from: the inputs and the result of the episode's plan.

    Attributes:
      own: The estimate from each pair's own samples. Its rows are as in `Counts.in_one_table`.
      pooled: The estimate after pooling, or `own` if there is none.
      bounds: The confidence set that was planned on.
      bias: The optimistic bias.
      delta: The agent's δ.
    """

    own: Estimate
    pooled: Estimate
    bounds: Bounds
    bias: Float[Array, " S"]
    delta: float | Array


Stopping = Callable[[Outlook], StopRule]
"""Makes a stop rule for an episode."""


def pair_doubling(outlook: Outlook) -> PairDoubling:
    """UCRL2's rule: stop once a pair with N earlier visits has had max(1, N) in this episode.

    Args:
      outlook: The plan of this episode.

    Returns:
      The stop rule.

    Example:
      >>> agent = js.agents.optimistic(js.confidence.laplace, stopping=[js.agents.pair_doubling])
    """
    return PairDoubling(outlook.own.visits)


def class_doubling(outlook: Outlook) -> ClassDoubling:
    """The rule of C-UCRL2 with known classes: stop when the count of some class has doubled.

    It adds nothing to `pair_doubling`, since a class cannot double before one of its pairs has.

    Args:
      outlook: The plan of this episode. The agent must pool over classes.

    Returns:
      The stop rule.

    Example:
      >>> pooling = js.equivalence.known_pooling(np.tile([0, 1], (6, 1)))
      >>> rules = [js.agents.class_doubling]
      >>> agent = js.agents.optimistic(js.confidence.laplace, pooling=pooling, stopping=rules)
    """
    classes, visits = outlook.pooled.classes, outlook.own.visits
    if classes is None:
        raise ValueError("class_doubling needs an agent that pools over classes")
    return ClassDoubling(classes, sum_by_group(visits.ravel(), classes.ravel(), classes.size))


@pytree
class ReplanTest:
    """The rule that `replan_test` makes.

    Attributes:
      targets: The likeliest next state y under each pair's p⁺.
      probabilities: p⁺(y).
      margin: 1 + ε.
      group_delta: δ/S².
    """

    targets: Int[Array, "S A"]
    probabilities: Float[Array, "S A"]
    margin: Array
    group_delta: Array
    traits = AgentTraits(tests_each_step=True)

    def start(self) -> Tally:
        shape = self.targets.shape[:1]
        return Tally(jnp.zeros(shape, count_type()), Sum.zeros(shape))

    def group(self, step: Transition) -> Array:
        return of_pair(self.targets, step)

    def term(self, step: Transition) -> Array:
        """The step's surprise, 1[next state = y] - p⁺(y), moved from [-1, 1] to [0, 1]."""
        return (
            (step.next_observation == self.group(step)) + 1 - of_pair(self.probabilities, step)
        ) / 2

    def fires(self, group: Array, count: Array, total: Array) -> Array:
        return self.rejects((2 * total - count) / count, count)

    def rejects(self, surprise: Array, count: Array) -> Array:
        """Whether a mean `surprise` is too large for `count` samples."""
        return jnp.abs(surprise) > self.margin * hoeffding_radius(count, self.group_delta)


def replan_test(outlook: Outlook, epsilon: float = 1.0) -> ReplanTest:
    """Stop when the steps of this episode contradict the optimistic transitions p⁺.

    The pairs whose p⁺ makes state y the likeliest form a group. After n steps from that group, the
    rule fires if |Σ (1[next state = y] - p⁺(y))| / n > (1 + ε) bH(n, δ/S²), where bH is
    `js.confidence.hoeffding_radius`. This is the test of Asadi and Maillard (2018, section 6), but
    on this episode's steps only. It may never fire, so use it beside doubling.

    Args:
      outlook: The plan of this episode. Its set must be a `js.confidence.RowSet`.
      epsilon: The margin ε.

    Returns:
      The stop rule.

    Example:
      >>> rules = [js.agents.pair_doubling, js.agents.replan_test]
      >>> agent = js.agents.optimistic(js.confidence.laplace, stopping=rules)
    """
    if not isinstance(rows := outlook.bounds.transitions, RowSet):
        raise TypeError(
            "the replan test needs the optimistic transitions, which a plain function does not "
            "give; build the set on l1_ball or box, or give it the methods of a RowSet"
        )
    bias = if_reachable(outlook.own.reachable, outlook.bias, -1)  # so that they lose every tie
    targets, probabilities = rows.favourite(jnp.asarray(bias))
    group_delta = outlook.delta / as_real(outlook.own.n_states) ** 2
    return ReplanTest(targets, jnp.clip(probabilities, 0, 1), 1 + as_real(epsilon), group_delta)
