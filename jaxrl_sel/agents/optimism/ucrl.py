"""UCRL2, C-UCRL2 and `tight_ucrl`, as presets of the optimistic planner."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax.tree_util import Partial

from jaxrl_sel._util.checks import flag, non_negative, one_of, whole
from jaxrl_sel._util.pytrees import Number, is_concrete
from jaxrl_sel.agents.optimism.planner import PLANNING, Optimistic, optimistic
from jaxrl_sel.agents.optimism.published_replan import with_published_replan
from jaxrl_sel.agents.optimism.stopping import Stopping, class_doubling, pair_doubling, replan_test
from jaxrl_sel.confidence import sets
from jaxrl_sel.confidence.bounds import Bounds
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.tight import Tight
from jaxrl_sel.core.descriptions import Description, labelled
from jaxrl_sel.envs.finite import MAX_STATES
from jaxrl_sel.equivalence.given import known_pooling
from jaxrl_sel.equivalence.pooling import LearnedPooling
from jaxrl_sel.equivalence.top_mass import TightByClass
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS

_PAPER = "Asadi and Maillard 2018"
_RADII = {
    "laplace": (sets.laplace, "Laplace", f", with the radii of {_PAPER}, Lemma 1"),
    "jaksch": (sets.jaksch, "Jaksch", ""),
    "section_2": (sets.section_2, "section 2 radii", f", with the radii of {_PAPER}, section 2"),
    "remark_4": (sets.remark_4, "Remark 4 radii", f", with the radii of {_PAPER}, Remark 4"),
}
_PAIR_BY_PAIR = "Pairs of one class may take different optimistic transitions."
_PAIR_DOUBLING = "An episode also ends when a pair's count doubles."
_TIGHTENED = "The pooled ball only tightens each pair's own set, which is that of tight_ucrl."
_AUDIT = (
    "The pooled ball is at δ/3SA, and the pooled plan is followed only if its gain is within "
    "20/sqrt(t), in units of the largest reward, of the unpooled plan's."
)
_LIKELIEST = (
    "Where only a few states have over 8 next states, only the likeliest of those are pooled."
)
_CLUSTERING = (
    "Clusters merge only if their samples per pair are within a factor of 4, and each member is "
    "within the summed radii of the merged centre.",
    "Rewards are not pooled over clusters.",
)
_REPLAN = "The replan test counts only this episode's steps, and is added to doubling."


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
    """UCRL2: an interval on each reward, an L1 ball on each transition row, and pair doubling.

    Args:
      delta: δ, the probability that the confidence sets are allowed to fail.
      radii: "laplace" for time-uniform radii, or "jaksch" for the wider original ones. "section_2"
        and "remark_4" are two more from Asadi and Maillard (2018), to reproduce that paper.
      stopping: "doubling" ends an episode when a count has doubled. "replan" also ends it when its
        steps contradict the optimistic transitions.
      as_published: with "replan", use the printed test alone. It is slow, and may never fire.
      known_rewards: as in `optimistic`.
      support: K in the radii, if you know that no pair has more next states. By default S.
      epsilon: with "replan", ε, the margin of its test. By default 1.
      ties: as in `optimistic`.
      max_sweeps: as in `optimistic`.
    """
    if flag("as_published", as_published) and stopping == "doubling":
        raise ValueError(
            'as_published changes only the replan test; pass stopping="replan" with it, or leave '
            'it out. The original radii are radii="jaksch"'
        )
    confidence, note, source = _RADII[one_of("radii", radii, _RADII)]
    settings = {"radii": radii, "support": _support(support)}
    return _preset(
        Description("UCRL2", settings, f"Jaksch et al. 2010{source}", proof=radii != "section_2"),
        [note],
        pair_doubling,
        stopping,
        epsilon,
        bool(as_published),
        confidence=Partial(confidence, support=_support(support)),
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )


def c_ucrl2(
    classes: Any = None,
    profiles: Any = None,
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
    """C-UCRL2: UCRL2 on samples pooled over classes of pairs, which it is told or learns.

    Args:
      classes: [S, A] the class of each pair, as from `equivalence.of`. By default it learns them.
      profiles: [S, A, K] each pair's next states, likeliest first, padded with -1. By default it
        estimates them.
      delta: as in `ucrl2`.
      stopping: as in `ucrl2`.
      as_published: run the printed algorithm, which can lose for ever unless it knows the profiles.
        By default the pooled ball only tightens each pair's set from `tight_ucrl`, a pair's
        doubling also ends an episode, and a plan on estimated profiles must pass an audit.
      known_rewards: as in `optimistic`.
      support: as in `ucrl2`.
      epsilon: as in `ucrl2`.
      ties: as in `optimistic`.
      max_sweeps: as in `optimistic`.
    """
    support, as_published = _support(support), flag("as_published", as_published)
    learns, settings = classes is None and profiles is None, {"support": support}
    pooling: Any = (
        LearnedPooling(support, as_published) if learns else known_pooling(classes, profiles)
    )
    audit = profiles is None and not as_published
    departures = [_PAIR_BY_PAIR]
    if not learns:
        settings["n_classes"] = pooling.n_classes
    if not as_published:
        departures += [
            _TIGHTENED,
            *[_AUDIT] * audit,
            *(_CLUSTERING if learns else [_PAIR_DOUBLING]),
            _LIKELIEST,
        ]
    ball = (_pooled_transitions if learns else _pooled_ball) if audit else sets.laplace
    source = f"{_PAPER}, section {5 if learns else 4 if profiles is None else 3}"
    proof = as_published and profiles is not None
    return _preset(
        Description("C-UCRL2", settings, source, tuple(departures), proof),
        _told(classes, profiles) + ["audited" if audit else "tightened"] * (not as_published),
        class_doubling if as_published and not learns else pair_doubling,
        stopping,
        epsilon,
        as_published,
        confidence=Partial(ball, support=support),
        pooling=pooling,
        unpooled=None if as_published else Tight(),
        audit=audit,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
    )


def _pooled_ball(pooled: Estimate, delta: Number, support: Number | None) -> Bounds:
    return sets.laplace_at(pooled, delta / (3 * pooled.n_pairs), support)


def _pooled_transitions(pooled: Estimate, delta: Number, support: Number | None) -> Bounds:
    # A reward pooled over a wrong cluster is never put right, as the pair is no longer played.
    return _pooled_ball(pooled, delta, support)._replace(rewards=jnp.ones_like(pooled.rewards))


def tight_ucrl(
    classes: Any = None,
    profiles: Any = None,
    delta: float = 0.05,
    stopping: str = "doubling",
    *,
    known_rewards: bool = False,
    epsilon: float | None = None,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """The recommended agent: UCRL2 with KL intervals and a bound on the mass of unseen states.

    Its sets hold with probability 1 - δ in all three forms, if the classes and profiles are true.

    Args:
      classes: [S, A] the class of each pair, as from `equivalence.of`. Alone, they bound the mass
        of each pair's likeliest states. By default every pair is on its own.
      profiles: [S, A, K] as in `c_ucrl2`. With them, whole rows are pooled.
      delta: as in `ucrl2`.
      stopping: as in `ucrl2`.
      known_rewards: as in `optimistic`.
      epsilon: as in `ucrl2`.
      ties: as in `optimistic`.
      max_sweeps: as in `optimistic`.
    """
    parts: dict[str, Any] = {"confidence": Tight()}
    settings = {}
    if classes is not None or profiles is not None:
        known = known_pooling(classes, profiles)
        parts |= {"confidence": TightByClass(known)} if profiles is None else {"pooling": known}
        settings["n_classes"] = known.n_classes
    planner = _preset(
        Description("Tight UCRL", settings, "this project, after Jaksch et al. 2010"),
        _told(classes, profiles),
        pair_doubling,
        stopping,
        epsilon,
        None,
        delta=delta,
        known_rewards=known_rewards,
        ties=ties,
        max_sweeps=max_sweeps,
        **parts,
    )
    return planner if classes is None else dataclasses.replace(planner, apart=Tight())


def _told(classes: Any, profiles: Any) -> list[str]:
    return [] if classes is None else ["known C" if profiles is None else "known C, σ"]


def _support(support: Any) -> Number | None:
    if support is None or not is_concrete(support):
        return support
    return whole("support", support, 1, MAX_STATES)


def _preset(
    about: Description,
    notes: Sequence[str],
    doubling: Stopping,
    rule: str,
    epsilon: Number | None,
    as_published: bool | None,
    **parts: Any,
) -> Optimistic:
    """The planner of `parts` that stops by `rule`, with `about` and `notes` as its description."""
    replan = one_of("stopping", rule, ("doubling", "replan")) == "replan"
    if epsilon is None:
        epsilon = 1.0
    elif not replan:
        raise ValueError(
            f'epsilon is {epsilon!r}, but only the replan test uses it; pass stopping="replan" too'
        )
    epsilon = non_negative("epsilon", epsilon)
    printed = replan and as_published
    test = [Partial(replan_test, epsilon=epsilon)] * replan
    flags = {
        "replan": replan,
        "known rewards": flag("known_rewards", parts["known_rewards"]),
        "as published": as_published,
    }
    notes = [*notes, *(note for note, applies in flags.items() if applies)]
    settings = {**about.settings, "stopping": rule, "epsilon": epsilon if replan else None}
    settings = {
        k: v for k, v in (settings | {"as_published": as_published}).items() if v is not None
    }
    numbers: dict[str, Number] = {
        k: settings.pop(k) for k in ("support", "epsilon") if k in settings
    }
    about = Description(
        label=labelled(about.label, *notes),
        settings=settings,
        source=about.source,
        departures=(*PLANNING, *about.departures, *[_REPLAN] * (replan and not printed)),
        proof=about.proof and not replan,
    )
    planner = optimistic(stopping=test if printed else [doubling, *test], about=about, **parts)
    planner = dataclasses.replace(planner, numbers=numbers, rowwise=not as_published)
    return with_published_replan(planner) if printed else planner
