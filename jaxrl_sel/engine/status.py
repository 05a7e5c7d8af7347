"""What can go wrong in a run, and what is done about it."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxrl_sel._util.jax_defaults import under_defaults
from jaxrl_sel._util.pytrees import Array, is_concrete
from jaxrl_sel.core.agent import Agent
from jaxrl_sel.core.agent_traits import guesses_sizes
from jaxrl_sel.core.descriptions import describe
from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.core.traits import traits_of, unwrapped
from jaxrl_sel.core.world import no_common_action
from jaxrl_sel.engine.range_checks import MESSAGES

FATAL = ("misread", "actionless", *MESSAGES)
_GROWTH = 2


class Status(NamedTuple):
    """What went wrong in a run.

    Attributes:
      unconverged: plans that stopped at `max_sweeps`, or on a NaN.
      overflowed: steps whose next state did not fit in the table of counts.
      unnumbered: states of a representation for which that table had no row left.
      misread: steps at which a representation gave a state outside its size, or one that could
        offer no action.
      stray_rewards: rewards outside the world's range.
      stray_observations: observations outside its states, the first included.
      stray_actions: actions that it does not have, or that were not available.
      stray_gaps: gaps or mean rewards too large to add up.
      overruns: leaps that went past a stop rule or a checkpoint. Each has a chance of about e⁻²⁸.
    """

    unconverged: Array
    overflowed: Array
    unnumbered: Array
    misread: Array
    stray_rewards: Array
    stray_observations: Array
    stray_actions: Array
    stray_gaps: Array
    overruns: Array

    @property
    @under_defaults
    def ok(self) -> Array:
        return sum(count != 0 for count in self) == 0  # type: ignore[return-value]


def refuse_bad_input(learner: Any, diagnostics: Mapping[str, Array]) -> None:
    """Raise if a run's `diagnostics` show that its world, agent or a model broke its promise."""
    for name, message in MESSAGES.items():
        if np.any(diagnostics.get(name, 0)):
            raise ValueError(message)
    if np.any(actionless := diagnostics.get("actionless", 0)):
        raise no_common_action(_first_model(learner, actionless))
    if np.any(misread := diagnostics.get("misread", 0)):
        name = _first_model(learner, misread)
        raise ValueError(
            f"{name!r} gave a state outside its size, or met an observation that it cannot read"
        )


def _first_model(learner: Any, faults: Any) -> str:
    """The name of a model that has some of `faults` [..., J]."""
    model, names = np.nonzero(np.asarray(faults))[-1][0], describe(learner).settings.get("models")
    return names[model] if names else f"model {model}"


def warn_of_world(env: Any, stacklevel: int) -> None:
    """Name the world's trap, or a penalty that leaves nothing to learn, before it is run."""
    world = unwrapped(env)
    if is_concrete(trap := traits_of(world).trap) and trap >= 0:
        warnings.warn(
            f"{world.name} has a trap: from state {int(trap)}, its better rewards are out of reach "
            "for ever. Regret is then linear for any learner; give that state a way back",
            UserWarning,
            stacklevel + 1,
        )
    if (pair := traits_of(world).penalty) is not None and is_concrete(pair):
        state, action = divmod(int(pair), world.n_actions)
        warnings.warn(
            f"{world.name} has a huge penalty: action {action} in state {state} pays "
            f"{world.rewards[state, action]:g}, beside which the usual rewards look equal, so a "
            "learner cannot tell them apart. To forbid an action, pass available= to "
            "js.envs.tabular, or give it a reward of -inf",
            UserWarning,
            stacklevel + 1,
        )


def growth_needed(
    agent: Agent, growth: TableGrowth, diagnostics: Mapping[str, Array]
) -> TableGrowth:
    """`growth`, or more if the agent's tables were a guess that a run outgrew."""
    if not guesses_sizes(agent):
        return growth
    outgrown = (np.any(diagnostics[name]) for name in ("unnumbered", "overflowed"))
    return TableGrowth(
        *(size * _GROWTH if out else size for size, out in zip(growth, outgrown, strict=True))
    )
