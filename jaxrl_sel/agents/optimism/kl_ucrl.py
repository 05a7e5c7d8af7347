"""KL-UCRL, as in statisticalRL 2.2507."""

from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.presets import preset
from jaxrl_sel.confidence.kl_maximum import kl_balls
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS

_ABOUT = Description(
    "KL-UCRL",
    source="the KL-UCRL of statisticalRL 2.2507",
    departures=("Optimistic rewards are capped at 1.",),
)


def kl_ucrl(
    delta: float = 0.05,
    *,
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """KL-UCRL: UCRL2 with a Kullback-Leibler ball in place of each L1 ball.

    For a pair with N samples, the plausible rewards are r ≤ r̂ + C_R/√N, and the plausible
    transitions have KL(p̂, p) ≤ C_P/N. `js.confidence.kl_balls` gives the constants, which are those
    of statisticalRL 2.2507. Unlike that code, it caps optimistic rewards at 1. Planning and
    episodes are as in `ucrl2`, with the same departures.

    Args:
      delta: δ, the probability that the confidence set is allowed to fail.
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.
      ties: "random" or "first", among equally good actions.
      max_sweeps: The most sweeps of value iteration in one plan.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.kl_ucrl()
      <KL-UCRL: delta=0.05, ...>
    """
    return preset(
        kl_balls,
        _ABOUT,
        rowwise=True,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )
