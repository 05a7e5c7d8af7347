"""What agents and worlds say of themselves, for labels and for stored results."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxrl_sel._util.pytrees import is_concrete
from jaxrl_sel.core.agent_traits import has_method


class Described:
    """Shows an agent as its label and its settings."""

    def __repr__(self) -> str:
        about = describe(self) if is_concrete(self) else Description(type(self).__name__)
        return f"<{': '.join(filter(None, [about.label, as_settings(about.settings)]))}>"


@dataclass(frozen=True)
class Description:
    """What an agent is, as stored with its results.

    Attributes:
      label: its name in tables and legends.
      settings: the values of its options.
      source: where the algorithm comes from.
      departures: how it differs from that source.
      proof: whether a published regret bound covers it, rounding apart.
    """

    label: str
    settings: dict[str, Any] = field(default_factory=dict, hash=False)
    source: str = ""
    departures: tuple[str, ...] = ()
    proof: bool = False

    def __str__(self) -> str:
        lines = [
            as_settings(self.settings),
            self.source and f"Source: {self.source}.",
            *(f"Departure: {departure}" for departure in self.departures),
            "A published regret bound covers it." * self.proof,
        ]
        return "\n  ".join([self.label, *filter(None, lines)])


def as_settings(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def labelled(name: str, *notes: str) -> str:
    """`name`, and in brackets any `notes` that are not empty."""
    return f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name


def describe(agent: Any) -> Description:
    """The agent's own description, or else its class's name and its plain fields."""
    if has_method(agent, "describe"):
        return agent.describe()
    fields = getattr(agent, "__dict__", {}).items()
    return Description(
        type(agent).__name__, {k: v for k, v in fields if isinstance(v, int | float | str)}
    )


def describe_world(env: Any) -> dict[str, Any]:
    """The world's own description, or else its class's name."""
    return env.describe() if has_method(env, "describe") else {"name": type(env).__name__}
