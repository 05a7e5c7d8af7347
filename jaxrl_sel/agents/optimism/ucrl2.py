"""UCRL2 (Jaksch, Ortner and Auer 2010)."""

from jax.tree_util import Partial

from jaxrl_sel._util.checks import flag, one_of
from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.presets import checked_support, preset_with_stopping
from jaxrl_sel.confidence import sets
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS

_ASADI = ", with the radii of Asadi and Maillard 2018"
_RADII = {  # the set, its note in the label, and its source
    "laplace": (sets.laplace, "Laplace", f"{_ASADI}, Lemma 1"),
    "jaksch": (sets.jaksch, "Jaksch", ""),
    "section_2": (sets.section_2, "section 2 radii", f"{_ASADI}, section 2"),
    "remark_4": (sets.remark_4, "Remark 4 radii", f"{_ASADI}, Remark 4"),
}


def ucrl2(
    delta: float = 0.05,
    radii: str = "laplace",
    stopping: str = "doubling",
    *,
    as_published: bool = False,
    known_rewards: bool = False,
    support: int | None = None,
    epsilon: float | None = None,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """UCRL2 (Jaksch, Ortner and Auer 2010). Each episode, starting at time t, has four steps.

    1. Estimate each pair's mean reward r̂ and next-state distribution p̂ from its N samples.
    2. Call an MDP plausible if |r - r̂| ≤ b_r and ‖p - p̂‖₁ ≤ b_p in every pair. The original radii
       are b_r = √(7 ln(2SAt/δ) / 2N) and b_p = √(14 S ln(2At/δ) / N).
    3. Find an optimistic policy by extended value iteration, to within 1/√t.
    4. Play it until some pair has been played max(1, N) times in this episode.

    It departs from the paper in three ways. The default radii are the narrower, time-uniform ones
    of `js.confidence.laplace`. Value iteration is damped, so that it converges in periodic worlds,
    and starts from the last bias. An episode ends with the step that doubles a count, not before
    that pair's next step.

    Args:
      delta: δ, the probability that the confidence set is allowed to fail.
      radii: "laplace" for time-uniform radii, or "jaksch" for the original ones. "section_2" and
        "remark_4" are two more from Asadi and Maillard (2018), to reproduce that paper.
      stopping: "doubling" ends an episode when a count has doubled. "replan" also ends it when its
        steps contradict the optimistic transitions (see `replan_test`).
      as_published: With "replan", use that test alone, as Asadi and Maillard print it. It is slow,
        and may never fire.
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.
      support: K in the L1 radius, if you know that no pair has more next states. By default S.
      epsilon: With "replan", the margin ε of its test. By default 1.
      ties: "random" or "first", among equally good actions.
      max_sweeps: The most sweeps of value iteration in one plan.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.ucrl2(radii="jaksch")
      <UCRL2 (Jaksch): delta=0.05, radii=jaksch, stopping=doubling, ...>
    """
    as_published, support = flag("as_published", as_published), checked_support(support)
    if as_published and stopping == "doubling":
        raise ValueError(
            'as_published changes only the replan test; pass stopping="replan" with it, or leave '
            'it out. The original radii are radii="jaksch"'
        )
    l1_balls, note, source = _RADII[one_of("radii", radii, _RADII)]
    source, proof = f"Jaksch et al. 2010{source}", radii != "section_2"
    return preset_with_stopping(
        Partial(l1_balls, support=support),
        Description("UCRL2", {"radii": radii}, source, proof=proof),
        note,
        rowwise=not as_published,  # the printed test reads whole rows
        stopping=stopping,
        epsilon=epsilon,
        as_published=as_published,
        support=support,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )
