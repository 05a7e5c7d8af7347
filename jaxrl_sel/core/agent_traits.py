"""What the built-in agents declare to the engine.

A user's agent may have fields of any name, so the engine trusts only an `AgentTraits`.
"""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

RESERVED = frozenset(
    """reward average_reward regret realised_regret gap_regret episodes covered leader played
    unconverged overflowed unnumbered misread stray_rewards stray_actions stray_observations
    stray_gaps""".split()  # noqa: SIM905
)
"""The names of records that the engine and the results give a meaning to."""


class AgentTraits(NamedTuple):
    """The `traits` of an agent, a planner or one of their parts.

    Attributes:
      built_in: its records may have `RESERVED` names, and its plans need no check.
      blockwise: it has the methods of `Blockwise`.
      guesses_sizes: the sizes of its tables are a guess, which a run may outgrow.
      keeps_crowded_apart: it reads counts that have dense rows for the crowded states.
      serial: it works through many small steps in turn, so a GPU would wait on it.
      joint_counts: it is a selector that reads counts by all its models' states at once.
    """

    built_in: bool = True
    blockwise: bool = False
    guesses_sizes: bool = False
    keeps_crowded_apart: bool = False
    serial: bool = False
    joint_counts: bool = False


def agent_traits(part: Any) -> AgentTraits:
    """The traits that `part` declares. A user's class has none."""
    traits = getattr(part, "traits", None)
    return traits if isinstance(traits, AgentTraits) else AgentTraits(built_in=False)


def has_method(part: Any, name: str) -> bool:
    """Whether `part` has an optional method of its protocol, and not just a field of that name."""
    return callable(getattr(part, name, None))


def check_names(kind: str, records: Mapping[str, Any], taken: Collection[str] = RESERVED) -> None:
    """Refuse a user's `records` of some `kind`, if one has a name among those `taken`."""
    for name in sorted(taken):
        if name in records:
            raise ValueError(f"{kind} gives {name!r}, a name that results use already; rename it")
