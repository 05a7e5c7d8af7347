"""UCRL2 and C-UCRL2, as presets of the optimistic planner."""

from typing import Any

from jax.tree_util import Partial

from jaxrl_sel.agents.optimism import Optimistic, optimistic, pair_doubling
from jaxrl_sel.confidence.sets import jaksch, laplace
from jaxrl_sel.core.checks import flag, one_of
from jaxrl_sel.core.protocols import Description
from jaxrl_sel.equivalence.pooling import KnownPooling, known_pooling
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS

_RADII = {
    "laplace": (laplace, "Jaksch et al. 2010, with the radii of Asadi and Maillard 2018, Lemma 1"),
    "jaksch": (jaksch, "Jaksch et al. 2010"),
}
_PLANNING = (
    "Value iteration is damped, starts from the last bias, and breaks ties at random.",
    "An episode ends with the step that doubles a count, not before that pair's next step.",
)


def ucrl2(
    delta: float = 0.05,
    radii: str = "laplace",
    stopping: str = "doubling",
    *,
    known_rewards: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """UCRL2: an interval on each reward, an L1 ball on each transition row, and pair doubling.

    Args:
      delta: δ, the probability that the confidence sets are allowed to fail.
      radii: "laplace" for time-uniform radii, or "jaksch" for the wider original ones.
      stopping: "doubling" ends an episode when some pair's count has doubled.
      known_rewards: as in `optimistic`.
      max_sweeps: as in `optimistic`.
    """
    confidence, source = _RADII[one_of("radii", radii, _RADII)]
    settings = {"radii": radii, "stopping": one_of("stopping", stopping, ("doubling",))}
    notes = [radii.title(), *["known rewards"] * flag("known_rewards", known_rewards)]
    about = Description(f"UCRL2 ({', '.join(notes)})", settings, source, _PLANNING, proof=True)
    return optimistic(
        confidence, delta, known_rewards=known_rewards, max_sweeps=max_sweeps, about=about
    )


def c_ucrl2(
    classes: Any,
    profiles: Any,
    delta: float = 0.05,
    *,
    as_published: bool = False,
    known_rewards: bool = False,
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """C-UCRL2(C, σ): UCRL2 on samples pooled over known classes, with Laplace radii at δ/2C.

    Args:
      classes: [S, A] the class of each pair, as from `equivalence.of`.
      profiles: [S, A, K] each pair's next states, likeliest first, padded with -1.
      delta: δ, the probability that the confidence sets are allowed to fail.
      as_published: end an episode only when a class's count doubles. By default a pair's does too.
      known_rewards: as in `optimistic`.
      max_sweeps: as in `optimistic`.
    """
    pooling = known_pooling(classes, profiles)
    stopping: list[Any] = [Partial(KnownPooling.doubling, pooling)]
    departures = [*_PLANNING, "Pairs of one class may take different optimistic transitions."]
    notes = ["known C, σ", *["known rewards"] * flag("known_rewards", known_rewards)]
    if flag("as_published", as_published):
        notes.append("as published")
    else:
        stopping.append(pair_doubling)
        departures.append("An episode also ends when a pair's count doubles.")
    about = Description(
        label=f"C-UCRL2 ({', '.join(notes)})",
        settings={"n_classes": len(pooling.members), "as_published": bool(as_published)},
        source="Asadi and Maillard 2018, section 3",
        departures=tuple(departures),
        proof=bool(as_published),
    )
    return optimistic(
        laplace,
        delta,
        pooling=pooling,
        stopping=stopping,
        known_rewards=known_rewards,
        max_sweeps=max_sweeps,
        about=about,
    )
