"""What can go wrong in a run, and what is done about it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxrl_sel.core.planner import Room
from jaxrl_sel.core.protocols import Agent, describe, guesses_sizes
from jaxrl_sel.core.trees import Array

FATAL = ("misread", "stray_rewards")
_GROWTH = 2


class Status(NamedTuple):
    """What went wrong in a run.

    Attributes:
      unconverged: plans that stopped at `max_sweeps`, or on a NaN.
      overflowed: steps whose next state did not fit in the table of counts.
      unnumbered: states of a representation for which that table had no row left.
      misread: steps at which a representation gave a state outside its size.
      stray_rewards: rewards outside [0, 1].
    """

    unconverged: Array
    overflowed: Array
    unnumbered: Array
    misread: Array
    stray_rewards: Array

    @property
    def ok(self) -> Array:
        return sum(count != 0 for count in self) == 0  # type: ignore[return-value]


def refuse_bad_input(learner: Any, diagnostics: Mapping[str, Array]) -> None:
    """Raise if a run's `diagnostics` show that its world or a model broke its promise."""
    if np.any(diagnostics.get("stray_rewards", 0)):
        raise ValueError("the world paid a reward outside [0, 1]; rescale its rewards")
    if np.any(misread := diagnostics.get("misread", 0)):
        name = describe(learner).settings["models"][np.nonzero(np.asarray(misread))[-1][0]]
        raise ValueError(
            f"{name!r} gave a state outside its size, or met an observation that it cannot read"
        )


def room_needed(agent: Agent, room: Room, diagnostics: Mapping[str, Array]) -> Room:
    """`room`, or more if the agent's tables were a guess that a run outgrew."""
    if not guesses_sizes(agent):
        return room
    outgrown = (np.any(diagnostics[name]) for name in ("unnumbered", "overflowed"))
    return Room(
        *(size * _GROWTH if out else size for size, out in zip(room, outgrown, strict=True))
    )
