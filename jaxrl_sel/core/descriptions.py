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
    """What an agent is: its `describe()` gives this, and its results store it.

    Attributes:
      label: Its name in tables and legends.
      settings: The values of its options.
      source: Where the algorithm comes from.
      departures: How it differs from that source.
      proof: Whether a published regret bound covers it, up to rounding.

    Example:
      >>> print(js.core.Description("Greedy", {"epsilon": 0.1}, source="folklore"))
      Greedy
        epsilon=0.1
        Source: folklore.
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
    """`settings` as "name=value, name=value"."""
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def labelled(name: str, *notes: str) -> str:
    """`name`, and in brackets any `notes` that are not empty."""
    return f"{name} ({', '.join(filter(None, notes))})" if any(notes) else name


def describe(agent: Any) -> Description:
    """What the agent's `describe` gives, or else its class's name and its plain fields."""
    if has_method(agent, "describe"):
        return agent.describe()
    return Description(type(agent).__name__, plain_fields(agent))


def plain_fields(agent: Any) -> dict[str, int | float | str]:
    """The agent's fields that hold one number or string."""
    fields = getattr(agent, "__dict__", {}).items()
    return {name: value for name, value in fields if isinstance(value, int | float | str)}


def describe_world(env: Any) -> dict[str, Any]:
    """What the world's `describe` gives, or else its class's name."""
    return env.describe() if has_method(env, "describe") else {"name": type(env).__name__}
