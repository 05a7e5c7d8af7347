"""C-UCRL2 (Asadi and Maillard 2018)."""

import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import ArrayLike, Int

from jaxrl_sel._util.checks import flag
from jaxrl_sel.agents.optimism.planner import Optimistic
from jaxrl_sel.agents.optimism.presets import checked_support, preset_with_stopping, structure_note
from jaxrl_sel.agents.optimism.stopping import class_doubling, pair_doubling
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.combinators import Intersection, Pooled, Pooling
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.region import AnySet
from jaxrl_sel.confidence.rowwise import Rowwise
from jaxrl_sel.confidence.sets import laplace, laplace_at
from jaxrl_sel.confidence.tight import Tight
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.equivalence.given import known_pooling
from jaxrl_sel.equivalence.pooling import MAX_ROUNDS, LearnedPooling
from jaxrl_sel.planning.audit import Audited
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS

_PAIR_BY_PAIR = "Pairs of one class may take different optimistic transitions."
_PAIR_DOUBLING = "An episode also ends when a pair's count doubles."
_TIGHTENED = "The pooled ball only tightens each pair's own set, which is that of tight_ucrl."
_AUDIT = (
    "The pooled ball is at δ/3SA, and the pooled plan is followed only if its gain is within "
    "20/sqrt(t), in units of the largest reward, of the unpooled plan's."
)
_TRUNCATED = (
    "Where only a few states have over 8 next states, only the likeliest of those are pooled."
)
_CLUSTERING = (
    "Pairs with similar counts are clustered around the most visited of them, in at most "
    f"{MAX_ROUNDS} rounds.",
    "A pair takes the pooled samples of only as many ranks as it has seen next states.",
    "Rewards are not pooled over clusters.",
    "The unpooled plan is made again only if the audit fails against the last, or t has doubled.",
)


def c_ucrl2(
    classes: Int[ArrayLike, "S A"] | None = None,
    profiles: Int[ArrayLike, "S A K"] | None = None,
    delta: float = 0.05,
    stopping: str = "doubling",
    *,
    as_published: bool = False,
    known_rewards: bool = False,
    support: int | None = None,
    epsilon: float | None = None,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """C-UCRL2 (Asadi and Maillard 2018): UCRL2 on samples pooled over classes of equivalent pairs.

    A pair's profile σ lists its next states from the likeliest down. Pairs are in one class if they
    have the same reward, and the same probabilities in that order. Each episode has four steps.

    1. Take the classes and the profiles as given (section 3 of the paper), or estimate the profiles
       by sorting the counts (section 4), or also learn the classes by clustering (section 5).
    2. Add up the counts of each class rank by rank, and map them back through each pair's profile.
    3. Plan as UCRL2 does, with radii from the pooled counts and a union bound over the C classes.
    4. Play until the count of a class has doubled, or that of a pair if the classes are learned.

    That is `as_published=True`, except that pairs of one class may take different optimistic
    transitions, and for the departures of `ucrl2`. With estimated profiles its set can exclude the
    true MDP, and it can then lose for ever. So by default:

    - The pooled ball only tightens each pair's unpooled set, which is that of `tight_ucrl`.
    - With estimated profiles, the tightened plan must pass the audit of `js.planning.Audited`.
    - An episode ends when a pair's count doubles.
    - Clusters form around leaders (see `js.equivalence.cluster`), which is far faster. They pool no
      rewards, and give no probability to a next state that a pair has not seen.

    `describe()` lists all the departures that apply.

    Args:
      classes: The class of each pair, as from `js.equivalence.of`. By default it learns them.
      profiles: Each pair's next states, likeliest first, padded with -1. By default it estimates
        them.
      delta: δ, the probability that the confidence set is allowed to fail.
      stopping: "doubling" ends an episode when a count has doubled. "replan" also ends it when its
        steps contradict the optimistic transitions (see `replan_test`).
      as_published: Whether to run the printed algorithm.
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.
      support: K in the L1 radius, if you know that no pair has more next states. By default S.
      epsilon: With "replan", the margin ε of its test. By default 1.
      ties: "random" or "first", among equally good actions and among equal counts in a profile.
      max_sweeps: The most sweeps of value iteration in one plan.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> truth = js.equivalence.of(js.envs.river_swim(6))
      >>> js.agents.c_ucrl2(truth.classes, truth.profiles).describe().label
      'C-UCRL2 (known C, σ, tightened)'
      >>> js.agents.c_ucrl2().describe().label
      'C-UCRL2 (audited)'
    """
    support, as_published = checked_support(support), flag("as_published", as_published)
    known = None if classes is None and profiles is None else known_pooling(classes, profiles)
    pooling: Pooling = known or LearnedPooling(support, as_published)

    confidence: AnySet
    if as_published:
        confidence, solver, note = Pooled(Partial(laplace, support=support), pooling), None, ""
        departures = [_PAIR_BY_PAIR]
    elif profiles is not None:
        ball = Pooled(Partial(laplace, support=support), pooling, allow_truncated=True)
        confidence, solver, note = Intersection(Rowwise(Tight()), ball), None, "tightened"
        departures = [_PAIR_BY_PAIR, _TIGHTENED, _PAIR_DOUBLING, _TRUNCATED]
    else:
        l1_balls = Partial(_audited_balls if known else _audited_transitions, support=support)
        ball = Pooled(l1_balls, pooling, allow_truncated=True)
        confidence, solver, note = Rowwise(Tight()), Audited(ball, frugal=known is None), "audited"
        more = [_PAIR_DOUBLING] if known else _CLUSTERING
        departures = [_PAIR_BY_PAIR, _TIGHTENED, _AUDIT, *more, _TRUNCATED]

    section = 5 if known is None else 4 if profiles is None else 3
    about = Description(
        "C-UCRL2",
        {"n_classes": known.n_classes} if known else {},
        f"Asadi and Maillard 2018, section {section}",
        tuple(departures),
        proof=as_published and profiles is not None,
    )
    return preset_with_stopping(
        confidence,
        about,
        structure_note(classes, profiles),
        note,
        solver=solver,
        doubling=class_doubling if as_published and known else pair_doubling,
        stopping=stopping,
        epsilon=epsilon,
        as_published=as_published,
        support=support,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )


def _audited_balls(pooled: Estimate, delta: float, support: int | None) -> Bounds:
    return laplace_at(pooled, delta / (3 * pooled.n_pairs), support)


def _audited_transitions(pooled: Estimate, delta: float, support: int | None) -> Bounds:
    # A reward pooled over a wrong cluster is never put right, as the pair is no longer played.
    return _audited_balls(pooled, delta, support)._replace(rewards=jnp.ones_like(pooled.rewards))
