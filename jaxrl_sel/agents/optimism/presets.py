"""What the published algorithms have in common: their options and their descriptions."""

import dataclasses
from typing import Any

from jax.tree_util import Partial

from jaxrl_sel._util.checks import flag, non_negative, one_of, whole
from jaxrl_sel._util.pytrees import is_concrete
from jaxrl_sel.agents.optimism.planner import Optimistic, optimistic
from jaxrl_sel.agents.optimism.published_replan import PublishedReplan
from jaxrl_sel.agents.optimism.stopping import Stopping, pair_doubling, replan_test
from jaxrl_sel.confidence.region import AnySet
from jaxrl_sel.core.descriptions import Description, labelled
from jaxrl_sel.envs.finite import MAX_STATES

_PLANNING = (
    "Value iteration is damped, and starts from the last bias.",
    "An episode ends with the step that meets its rule, not before that pair's next step.",
)
_REPLAN = "The replan test counts only this episode's steps, and is added to doubling."


def preset(
    confidence: AnySet,
    about: Description,
    *notes: str,
    known_rewards: bool,
    as_published: bool = False,
    **options: Any,
) -> Optimistic:
    """`optimistic`, with `notes` added to the label and its departures to those in `about`."""
    known = "known rewards" * flag("known_rewards", known_rewards)
    label = labelled(about.label, *notes, known, "as published" * as_published)
    about = dataclasses.replace(about, label=label, departures=(*_PLANNING, *about.departures))
    return optimistic(confidence, known_rewards=known_rewards, about=about, **options)


def preset_with_stopping(
    confidence: AnySet,
    about: Description,
    *notes: str,
    stopping: str,
    epsilon: float | None,
    doubling: Stopping = pair_doubling,
    as_published: bool | None = None,
    support: int | None = None,
    **options: Any,
) -> Optimistic:
    """A `preset` with the options `stopping` and `epsilon`.

    Its episodes end by `doubling`. With "replan" they also end by the replan test, or by the
    printed test alone if `as_published`. That is None for an algorithm without a published form.
    """
    replan = one_of("stopping", stopping, ("doubling", "replan")) == "replan"
    printed, rules = replan and as_published, [doubling]
    numbers: dict[str, float] = {} if support is None else {"support": support}
    if replan:
        numbers["epsilon"] = non_negative("epsilon", 1.0 if epsilon is None else epsilon)
        test = Partial(replan_test, epsilon=numbers["epsilon"])
        rules = [test] if printed else [doubling, test]
    elif epsilon is not None:
        raise ValueError(
            f'epsilon is {epsilon!r}, but only the replan test uses it; pass stopping="replan" too'
        )
    settings = {**about.settings, "stopping": stopping}
    about = dataclasses.replace(
        about,
        settings=settings if as_published is None else settings | {"as_published": as_published},
        departures=(*about.departures, *[_REPLAN] * (replan and not printed)),
        proof=about.proof and not replan,
    )
    options |= {"as_published": bool(as_published), "stopping": rules, "numbers": numbers}
    planner = preset(confidence, about, *notes, "replan" * replan, **options)
    return PublishedReplan(**vars(planner)) if printed else planner


def checked_support(support: int | None) -> int | None:
    """The option `support`, if it is None, traced, or a possible number of next states."""
    if support is None or not is_concrete(support):
        return support
    return whole("support", support, 1, MAX_STATES)


def structure_note(classes: object, profiles: object) -> str:
    """The part of a label that says whether the classes C and the profiles σ are known."""
    return "" if classes is None else "known C" if profiles is None else "known C, σ"
