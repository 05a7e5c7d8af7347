"""Tight UCRL, this project's variant of UCRL2."""

from jaxtyping import ArrayLike, Int

from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.presets import preset_with_stopping, structure_note
from jaxrl_sel.confidence.combinators import Pooled
from jaxrl_sel.confidence.region import AnySet
from jaxrl_sel.confidence.rowwise import Rowwise, WithFallback
from jaxrl_sel.confidence.tight import Tight
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.equivalence.given import known_pooling
from jaxrl_sel.equivalence.top_mass import TightByClass
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS


def tight_ucrl(
    classes: Int[ArrayLike, "S A"] | None = None,
    profiles: Int[ArrayLike, "S A K"] | None = None,
    delta: float = 0.05,
    stopping: str = "doubling",
    *,
    known_rewards: bool = False,
    epsilon: float | None = None,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """The recommended agent: UCRL2 with KL intervals and a bound on the mass of unseen states.

    An L1 ball grows with √S, even if a pair has only two next states. This agent follows `ucrl2`,
    but with the set `js.confidence.Tight`, which grows only with ln S: a KL interval for each mean
    reward and each probability, and a bound on the total probability of the states not yet seen.

    It can also use classes of equivalent pairs (see `c_ucrl2`). In all three forms its set holds
    with probability 1 - δ, if what it is given is true. It has no published regret bound.

    Args:
      classes: The class of each pair, as from `js.equivalence.of`. Without profiles, a class bounds
        the mass of each pair's likeliest next states. By default no samples are shared.
      profiles: Each pair's next states, likeliest first, padded with -1. With them, whole rows are
        pooled.
      delta: δ, the probability that the confidence set is allowed to fail.
      stopping: "doubling" ends an episode when a count has doubled. "replan" also ends it when its
        steps contradict the optimistic transitions (see `replan_test`).
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.
      epsilon: With "replan", the margin ε of its test. By default 1.
      ties: "random" or "first", among equally good actions.
      max_sweeps: The most sweeps of value iteration in one plan.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.tight_ucrl()
      <Tight UCRL: delta=0.05, stopping=doubling, ...>
    """
    confidence: AnySet = Rowwise(Tight())
    settings = {}
    if classes is not None or profiles is not None:
        known = known_pooling(classes, profiles)
        by_class: AnySet = TightByClass(known) if profiles is None else Pooled(Tight(), known)
        confidence, settings = WithFallback(by_class, Tight()), {"n_classes": known.n_classes}
    return preset_with_stopping(
        confidence,
        Description("Tight UCRL", settings, "this project, after Jaksch et al. 2010"),
        structure_note(classes, profiles),
        stopping=stopping,
        epsilon=epsilon,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )
