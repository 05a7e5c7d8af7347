"""KL-UCRL, UCRL2B and UCRL3, as presets of the optimistic planner."""

from typing import Any

from jax.tree_util import Partial

from jaxrl_sel._util.checks import flag
from jaxrl_sel.agents.optimism.planner import PLANNING, Optimistic, optimistic
from jaxrl_sel.confidence.bounds import ConfidenceSet
from jaxrl_sel.confidence.divergence import kl_balls
from jaxrl_sel.confidence.variance import bernstein, ucrl3_set
from jaxrl_sel.core.descriptions import Description, labelled
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS


def kl_ucrl(
    delta: float = 0.05,
    *,
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """KL-UCRL: UCRL2 with a Kullback-Leibler ball on each row. The options are `optimistic`'s."""
    about = Description(
        "KL-UCRL",
        source="the KL-UCRL of statisticalRL 2.2507",
        departures=("Optimistic rewards are capped at 1.",),
    )
    return _preset(kl_balls, about, delta, known_rewards, ties=ties, max_sweeps=max_sweeps)


def ucrl2b(
    delta: float = 0.05,
    *,
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """UCRL2B: an empirical Bernstein interval on each probability. See `optimistic` for options."""
    about = Description(
        "UCRL2B", source="Fruit et al.'s rlexplorer, with the constants of statisticalRL 2.2507"
    )
    return _preset(bernstein, about, delta, known_rewards, ties=ties, max_sweeps=max_sweeps)


def ucrl3(
    delta: float = 0.05,
    *,
    trust_repeats: bool = False,
    known_rewards: bool = False,
    ties: str = "random",
    max_sweeps: int = MAX_SWEEPS,
) -> Optimistic:
    """UCRL3: time-uniform Bernstein and sub-Gaussian intervals on each probability.

    Args:
      delta: as in `optimistic`.
      trust_repeats: take a pair that has had one next state in n steps to have it with probability
        2^(-1/n) or more, as the authors' code does. The set then no longer holds with 1 - δ.
      known_rewards: as in `optimistic`.
      ties: as in `optimistic`.
      max_sweeps: as in `optimistic`.
    """
    trusting = flag("trust_repeats", trust_repeats)
    about = Description(
        "UCRL3" + ", trusting repeats" * trusting,
        {"trust_repeats": trusting},
        "Bourel et al. 2020, as in its authors' statisticalRL 2.2507",
        ("It maximises over the whole set, where the source leaves out some unseen states.",),
    )
    confidence = Partial(ucrl3_set, trust_repeats=trusting)
    return _preset(confidence, about, delta, known_rewards, ties=ties, max_sweeps=max_sweeps)


def _preset(
    confidence: ConfidenceSet, about: Description, delta: float, known: bool, **options: Any
) -> Optimistic:
    label = labelled(about.label, "known rewards" * flag("known_rewards", known))
    about = Description(label, about.settings, about.source, (*PLANNING, *about.departures))
    return optimistic(confidence, delta, rowwise=True, known_rewards=known, about=about, **options)
