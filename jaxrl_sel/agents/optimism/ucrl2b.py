"""UCRL2B, as in Fruit et al.'s rlexplorer."""

from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.presets import preset
from jaxrl_sel.confidence.variance import bernstein
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS

_ABOUT = Description(
    "UCRL2B", source="Fruit et al.'s rlexplorer, with the constants of statisticalRL 2.2507"
)


def ucrl2b(
    delta: float = 0.05,
    *,
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """UCRL2B: UCRL2 with an empirical Bernstein interval on each reward and each probability.

    A mean of N samples with empirical variance v has the radius 2√(v l) + 6l, where
    l = ln(6SAN/δ) / N. The logarithm is that of Fruit et al.'s rlexplorer, and the constants are
    those of statisticalRL 2.2507. Planning and episodes are as in `ucrl2`, with the same
    departures.

    Args:
      delta: δ, the probability that the confidence set is allowed to fail.
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.
      ties: "random" or "first", among equally good actions.
      max_sweeps: The most sweeps of value iteration in one plan.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.ucrl2b()
      <UCRL2B: delta=0.05, ...>
    """
    return preset(
        bernstein,
        _ABOUT,
        rowwise=True,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )
