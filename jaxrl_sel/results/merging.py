"""Joins results that differ only in their seeds."""

import dataclasses
import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from jaxrl_sel.results.parts import AgentResults
from jaxrl_sel.results.results import Results, load
from jaxrl_sel.results.storage import as_stored

# Facts of a world that an older file may lack. They follow from its tables or its functions.
SOLVED = ("span", "trap", "transient", "diameter", "uniform_gain", "declares_mean")
_MAX_NAMED = 10  # missing shards that an error lists


def merge(parts: Iterable[Results | str | PathLike[str]]) -> Results:
    """Joins results that differ only in their seeds, such as the shards of a sweep.

    Args:
      parts: `Results`, or the paths of their files. They must have the same world, agents and
        checkpoints, and no seed in common. If they are shards, all the shards must be there.

    Returns:
      One `Results`, in increasing order of seed.

    Raises:
      ValueError: if the parts do not fit together. It names the first difference.

    Example:
      >>> env, agent = js.envs.river_swim(6), js.agents.uniform()
      >>> parts = [js.sweep(env, agent, 100, 4, shard=(i, 2), progress=False) for i in (0, 1)]
      >>> parts[1].seeds.tolist(), js.merge(parts).seeds.tolist()
      ([1, 3], [0, 1, 2, 3])
    """
    if isinstance(parts, Results | str | PathLike):
        raise TypeError("merge takes a list of results, or of their files")
    named = [
        (f"part {i}", part) if isinstance(part, Results) else (str(part), load(part))
        for i, part in enumerate(parts, 1)
    ]
    if not named:
        raise ValueError("there are no results to merge")
    for name in (name for name, part in named if part.pool):
        raise ValueError(f"{name} is pooled over worlds; merge each world's results, and then pool")
    (first_name, first), results = named[0], [part for _, part in named]
    for name, part in named[1:]:
        for difference in differences(_settings(first), _settings(part)):
            raise ValueError(f"{first_name} and {name} have different settings: {difference}")
    seeds = np.concatenate([part.seeds for part in results])
    order = seeds.argsort(kind="stable")
    owners = np.repeat([name for name, _ in named], [len(part.seeds) for part in results])
    for i in np.flatnonzero(np.diff(seeds[order]) == 0):
        a, b = owners[order[i : i + 2]]
        raise ValueError(f"seed {seeds[order[i]]} is in both {a} and {b}")
    _check_shards(results)
    return dataclasses.replace(joined(results, seeds[order]), shard=None)


def joined(parts: Sequence[Results], seeds: np.ndarray) -> Results:
    """The runs of all `parts`, in the order of their `seeds`."""
    found = np.concatenate([part.seeds for part in parts])
    order = found.argsort()
    rows = order[found[order].searchsorted(seeds)]

    def join(tables: Sequence[np.ndarray]) -> np.ndarray:
        # Tables of states grow with their runs, so they may differ in length. -1 is padding.
        shape = np.max([table.shape for table in tables], 0)
        ends = ([(0, 0), *((0, n) for n in (shape - table.shape)[1:])] for table in tables)
        padded = (
            np.pad(t, e, constant_values=-1) if np.any(e) else t
            for t, e in zip(tables, ends, strict=True)
        )
        return np.concatenate(list(padded))[rows]

    def by_name(tables: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return {name: join([part[name] for part in tables]) for name in tables[0]}

    def agent(pieces: Sequence[AgentResults]) -> AgentResults:
        verdicts = [a.still_losing for a in pieces if a.still_losing is not None]
        return dataclasses.replace(
            pieces[0],
            curves=by_name([a.curves for a in pieces]),
            findings=by_name([a.findings for a in pieces]),
            late_reward=join([a.late_reward for a in pieces]),
            late_loss=join([a.late_loss for a in pieces]),
            still_losing=join(verdicts) if len(verdicts) == len(pieces) else None,
            backends=join([a.backends for a in pieces]),
            seconds=sum(a.seconds for a in pieces),
            compile_seconds=sum(a.compile_seconds for a in pieces),
        )

    agents = {label: agent([part.agents[label] for part in parts]) for label in parts[0].agents}
    versions = all_versions(parts)
    world = dict(ChainMap(*(dict(part.world) for part in parts)))  # an older file has fewer facts
    return dataclasses.replace(parts[0], seeds=seeds, agents=agents, world=world, versions=versions)


def all_versions(parts: Sequence[Results]) -> dict[str, str]:
    """By package, every version that made some of `parts`."""
    return {
        name: " and ".join(sorted({part.versions[name] for part in parts}))
        for name in parts[0].versions
    }


def _settings(results: Results) -> dict[str, Any]:
    """What the parts must have in common, ordered so that the most telling difference is first."""
    agents = {
        label: {
            "algorithm": agent.description.label,
            **agent.description.settings,
            "curves": sorted(agent.curves),
            "fingerprint of its numbers and code": agent.fingerprint,
        }
        for label, agent in results.agents.items()
    }
    times = {"horizon": results.times[-1], "number of checkpoints": len(results.times)}
    return as_stored(
        {
            "world": {k: v for k, v in results.world.items() if k not in SOLVED},
            **times,
            "checkpoint": dict(enumerate(results.times.tolist())),
            "agents": sorted(agents),
            "agent": agents,
        }
    )


def differences(
    ours: Mapping[str, Any], theirs: Mapping[str, Any], form: str = "{} is {!r} and {!r}"
) -> Iterator[str]:
    """A message for each difference of two nested dicts. Floats may differ by rounding."""
    for name in {**ours, **theirs}:
        a, b = ours.get(name), theirs.get(name)
        if isinstance(a, Mapping) and isinstance(b, Mapping):
            yield from (f"{name}: {inner}" for inner in differences(a, b, form))
        elif a != b and not (type(a) is type(b) is float and math.isclose(a, b, rel_tol=1e-9)):
            yield form.format(name, a, b)


def _check_shards(parts: Sequence[Results]) -> None:
    shards = [part.shard for part in parts if part.shard is not None]
    for sweep in dict.fromkeys(shard._replace(number=0) for shard in shards):
        found = {shard.number for shard in shards if shard._replace(number=0) == sweep}
        if missing := [f"{i}/{sweep.of}" for i in sweep.filled if i not in found]:
            more = f" and {len(missing) - _MAX_NAMED} more" * (len(missing) > _MAX_NAMED)
            subject = "shard {} is" if len(missing) == 1 else "shards {} are"
            raise ValueError(
                f"{subject.format(', '.join(missing[:_MAX_NAMED]) + more)} missing "
                f"from the sweep of {sweep.n_seeds:,} seeds"
            )
