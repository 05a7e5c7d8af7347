"""UCRL3 (Bourel et al. 2020)."""

from jax.tree_util import Partial

from jaxrl_sel._util.checks import flag
from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.presets import preset
from jaxrl_sel.confidence.variance import ucrl3_set
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS


def ucrl3(
    delta: float = 0.05,
    *,
    trust_repeats: bool = False,
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """UCRL3 (Bourel et al. 2020): UCRL2 with two time-uniform tests on each probability.

    A probability is plausible if it passes both a Bernstein test and a sub-Gaussian test, each at
    δ / SA(3 + 3S). `js.confidence.ucrl3_interval` gives them. They follow the authors' code in
    statisticalRL 2.2507.

    That code leaves some unseen next states out of the inner maximisation, while this maximises
    over the whole set. Planning and episodes are as in `ucrl2`, with the same departures.

    Args:
      delta: δ, the probability that the confidence set is allowed to fail.
      trust_repeats: If one state followed a pair in all its N steps, take its probability to be at
        least 2^(-1/N), as the authors' code does. The set then no longer holds with 1 - δ.
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.
      ties: "random" or "first", among equally good actions.
      max_sweeps: The most sweeps of value iteration in one plan.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.ucrl3()
      <UCRL3: delta=0.05, trust_repeats=False, ...>
    """
    trusting = flag("trust_repeats", trust_repeats)
    about = Description(
        "UCRL3" + ", trusting repeats" * trusting,
        {"trust_repeats": trusting},
        "Bourel et al. 2020, as in its authors' statisticalRL 2.2507",
        ("It maximises over the whole set, where the source leaves out some unseen states.",),
    )
    return preset(
        Partial(ucrl3_set, trust_repeats=trusting),
        about,
        rowwise=True,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )
