"""What the engine asks of an agent beyond its protocol: its traits and its optional methods.

A user's agent may have fields of any name, so the engine trusts only an `AgentTraits`, which the
built-in agents declare.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.core.traits import traits_of
from jaxrl_sel.core.world import Spec, World

RESERVED = frozenset(
    """reward average_reward regret realised_regret gap_regret episodes covered leader played
    unconverged overflowed unnumbered misread stray_rewards stray_actions stray_observations
    stray_gaps actionless overruns""".split()  # noqa: SIM905
)
"""The names of records that the engine and the results give a meaning to."""


class AgentTraits(NamedTuple):
    """The `traits` of an agent, a planner or one of their parts.

    Attributes:
      built_in: Its records may have `RESERVED` names, and its plans need no check.
      blockwise: It has the methods of `Blockwise`.
      guesses_sizes: the sizes of its tables are a guess, which a run may outgrow.
      reads_crowded_rows: It reads counts that have dense rows for the crowded states.
      serial: It works through many small steps in turn, so a GPU would wait on it.
      joint_counts: It is a selector that reads counts by all its models' states at once.
      tests_each_step: It is a stop rule or a planner that may end an episode too soon to leap.
    """

    built_in: bool = True
    blockwise: bool = False
    guesses_sizes: bool = False
    reads_crowded_rows: bool = False
    serial: bool = False
    joint_counts: bool = False
    tests_each_step: bool = False


def agent_traits(part: Any) -> AgentTraits:
    """The traits that `part` declares. A user's class has none."""
    traits = getattr(part, "traits", None)
    return traits if isinstance(traits, AgentTraits) else AgentTraits(built_in=False)


def has_method(part: Any, name: str) -> bool:
    """Whether `part` has an optional method of its protocol, and not just a field of that name."""
    return callable(getattr(part, name, None))


def check_names(kind: str, records: Mapping[str, Any], taken: Collection[str] = RESERVED) -> None:
    """Refuses a user's `records` of some `kind`, if one has a name among those `taken`."""
    for name in sorted(taken):
        if name in records:
            raise ValueError(f"{kind} gives {name!r}, a name that results use already; rename it")


def is_blockwise(agent: Any) -> bool:
    """Whether the agent has the methods of `Blockwise`."""
    return agent_traits(agent).blockwise


def guesses_sizes(agent: Any) -> bool:
    """Whether the sizes of the agent's tables are a guess, which a run may outgrow."""
    return agent_traits(agent).guesses_sizes


def diagnostics_of(agent: Any, state: Any, t: Array) -> dict[str, Array]:
    """What the agent records at a checkpoint, if anything."""
    records = agent.diagnostics(state, t) if has_method(agent, "diagnostics") else {}
    if isinstance(records, dict) and not agent_traits(agent).built_in:
        check_names("diagnostics", records)
    return records


def findings_of(agent: Any, state: Any, t: Array) -> dict[str, Array]:
    """What the agent keeps at the horizon, if anything."""
    return agent.findings(state, t) if has_method(agent, "findings") else {}


def knows_rewards(agent: Any) -> bool:
    """Whether the agent asks to be handed the mean rewards at `init`."""
    return getattr(agent, "known_rewards", False)


def spec_for(agent: Any, world: World) -> Spec:
    """The `Spec` that `agent` is given in `world`."""
    spec, crowding = world.spec, traits_of(world).crowding
    if crowding is not None and agent_traits(agent).reads_crowded_rows:
        spec = replace(spec, branching=crowding.others, crowded=crowding.states)
    return spec if knows_rewards(agent) else replace(spec, mean_rewards=None)


def known_mean_rewards(agent: Any, spec: Spec) -> Float[Array, "S A"] | None:
    """The mean rewards, if the agent asks for them."""
    if knows_rewards(agent) and spec.mean_rewards is None:
        raise ValueError(
            "known_rewards needs an agent that sees the world's own states; "
            "a representation or an observation of them has no mean reward"
        )
    return spec.mean_rewards if knows_rewards(agent) else None
