"""Labels for the agents and the worlds of a sweep."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jaxrl_sel.core.descriptions import Description, describe, describe_world
from jaxrl_sel.sweeping.varying import with_settings


def label_agents(agents: Any) -> dict[str, Any]:
    """Agents by label, from one, a dict, or a list of either."""
    return _labelled("agent", agents, describe)


def label_worlds(worlds: Any) -> dict[str, Any]:
    """Worlds by label, from one, a dict, or a list of either."""

    def description_of(world: Any) -> Description:
        settings = {k: v for k, v in describe_world(world).items() if k not in ("span", "trap")}
        return Description(settings.pop("name"), settings)

    return _labelled("world", worlds, description_of)


def _labelled(
    kind: str, given: Any, description_of: Callable[[Any], Description]
) -> dict[str, Any]:
    """What was `given`, by label. Entries that are not in a dict get their default labels."""
    pairs = [
        pair
        for entry in (given if isinstance(given, list | tuple) else [given])
        for pair in (entry.items() if isinstance(entry, Mapping) else [(None, entry)])
    ]
    if not pairs:
        raise ValueError(f"there are no {kind}s to run")
    defaults = iter(
        _default_labels([description_of(thing) for label, thing in pairs if label is None])
    )
    labels = [next(defaults) if label is None else str(label) for label, _ in pairs]
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} {kind}s are labelled {label!r}; give each a label of its own")
    return {label: thing for label, (_, thing) in zip(labels, pairs, strict=True)}


def _default_labels(descriptions: Sequence[Description]) -> list[str]:
    """Each description's label, followed by any settings that separate it from equal labels."""
    by_label = defaultdict(list)
    for description in descriptions:
        by_label[description.label].append(description.settings)
    differing = {
        (label, name)
        for label, group in by_label.items()
        for name in set().union(*group)
        if len({str(settings.get(name)) for settings in group}) > 1
    }
    return [
        with_settings(d.label, {k: v for k, v in d.settings.items() if (d.label, k) in differing})
        for d in descriptions
    ]
