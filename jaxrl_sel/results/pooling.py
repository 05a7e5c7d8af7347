"""Pools the results of several worlds into results with a row for each world."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import one_of
from jaxrl_sel.results.merging import all_versions
from jaxrl_sel.results.metrics import NO_GAIN, REGRETS
from jaxrl_sel.results.parts import AgentResults, Pool
from jaxrl_sel.results.results import Results

_INDICES = ("model", "leader")  # curves whose values only name a model


def obstacle(worlds: Mapping[str, Results]) -> str | None:
    """Why `worlds` cannot be pooled, or None if they can."""
    if not worlds:
        return "there are no worlds to pool"
    first_name, first = next(iter(worlds.items()))
    for name, results in worlds.items():
        if results.pool:
            return f"{name} is already pooled; pool the results that it was made from"
        if results.times[-1] != first.times[-1]:
            return (
                f"worlds are pooled at one horizon, but {first_name} has {first.times[-1]:,} steps "
                f"and {name} has {results.times[-1]:,}; make a js.Study of those that share one"
            )
    return None if _in_all(worlds) else "no agent has the same label in all the worlds"


def pooled(worlds: Mapping[str, Results], baseline: str | None) -> Results:
    """See `Study.pooled`."""
    if reason := obstacle(worlds):
        raise ValueError(reason)
    parts, labels = list(worlds.values()), _in_all(worlds)
    times = np.array(sorted(set.intersection(*(set(part.times.tolist()) for part in parts))))
    verdicts, left_out = [part.still_losing for part in parts], dict[str, str]()
    agents = {}
    for label in labels:
        curves, reasons = _world_means(parts, label, times)
        stuck = [bool(verdict[label].any()) for verdict in verdicts if label in verdict]
        agent = _agent([part.agents[label] for part in parts], curves, stuck)
        agents[label] = replace(agent, deviations=_deviations(parts, label, times, curves))
        left_out |= reasons
    left_out = {
        k: v for k, v in left_out.items() if all(k not in a.curves for a in agents.values())
    }

    seeds = [part.seeds.tolist() for part in parts]
    gains = [part.world["gain"] for part in parts]
    world = _shared([part.world for part in parts])
    world |= {
        "name": world.get("name", "All worlds"),
        "gain": None if None in gains else np.mean(gains),
    }
    shown = _shared([part.shown for part in parts]) | {"title": world["name"]}
    if baseline is not None:
        if world["gain"] is None:
            raise ValueError(NO_GAIN)
        one_of("agent of every world", baseline, labels)
        agents, reasons = _relative(agents, baseline, list(worlds), list(map(len, seeds)))
        left_out |= reasons
        usable = [name for name in REGRETS if name not in reasons]
        shown["metric"] = shown["metric"] if shown.get("metric") in usable else usable[0]

    others = {label: None for part in parts for label in part.agents if label not in agents}
    facts = {name: dict(results.world) for name, results in worlds.items()}
    pool = Pool(facts, seeds, baseline, left_out, list(others))
    shard = next((part.shard for part in parts if part.shard), None)
    rows = np.arange(len(parts))
    return Results(times, rows, agents, world, all_versions(parts), shard, shown, pool)


def _in_all(worlds: Mapping[str, Results]) -> list[str]:
    """The labels of the agents that ran in every world."""
    first, *rest = worlds.values()
    return [label for label in first.agents if all(label in other.agents for other in rest)]


def _shared(tables: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The entries that are the same in all `tables`."""
    return {
        key: value
        for key, value in tables[0].items()
        if all(key in table and str(table[key]) == str(value) for table in tables)
    }


def _world_means(
    parts: Sequence[Results], label: str, times: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """An agent's curves [worlds, N, ...] of means over seeds, and why any other is left out."""
    agents, curves, reasons = [part.agents[label] for part in parts], {}, {}
    columns = [part.times.searchsorted(times) for part in parts]
    same_models = len({tuple(agent.models) for agent in agents}) == 1
    for name in {name: None for agent in agents for name in agent.curves}:
        found = [agent.curves[name] for agent in agents if name in agent.curves]
        shapes = {curve.shape[2:] for curve in found}
        if name in _INDICES:
            reasons[name] = "it is the index of a model, which has no mean"
        elif len(found) < len(agents):
            reasons[name] = NO_GAIN if name in REGRETS else "only some worlds recorded it"
        elif shapes != {()} and (len(shapes) > 1 or not same_models):
            reasons[name] = "its entries differ from world to world"
        else:
            curves[name] = np.stack(
                [curve.mean(0, float)[at] for curve, at in zip(found, columns, strict=True)]
            )
    return curves, reasons


def _agent(
    parts: Sequence[AgentResults], curves: dict[str, np.ndarray], stuck: Sequence[bool]
) -> AgentResults:
    """One agent in all the worlds. `stuck` has an entry for each world that gave a verdict."""
    descriptions = [part.description for part in parts]
    settings = _shared([description.settings for description in descriptions])
    return AgentResults(
        replace(descriptions[0], settings=settings, proof=all(d.proof for d in descriptions)),
        curves,
        {},
        np.array([part.late_reward.mean() for part in parts]),
        np.array([part.late_loss.mean() for part in parts]),
        np.array(["; ".join(sorted(set(part.backends))) for part in parts], object),
        "",
        sum(part.seconds for part in parts),
        sum(part.compile_seconds for part in parts),
        np.array(stuck) if len(stuck) == len(parts) else None,
    )


def _deviations(
    parts: Sequence[Results], label: str, times: np.ndarray, means: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """For each of an agent's `means` [worlds, N], its runs [runs, N] less their worlds' means."""
    columns = [(part.agents[label].curves, part.times.searchsorted(times)) for part in parts]
    counts = [len(part.seeds) for part in parts]
    with np.errstate(invalid="ignore"):  # a diagnostic may be infinite
        return {
            name: np.concatenate([of[name][:, at] for of, at in columns]) - mean.repeat(counts, 0)
            for name, mean in means.items()
            if mean.ndim == 2
        }


def _relative(
    agents: Mapping[str, AgentResults], baseline: str, worlds: Sequence[str], n_seeds: list[int]
) -> tuple[dict[str, AgentResults], dict[str, str]]:
    """`agents` with each regret divided by the baseline's final one, and why any cannot be."""
    finals, reasons = {name: agents[baseline].curves[name][:, -1:] for name in REGRETS}, {}
    for name, final in finals.items():
        # A regret is the difference of two totals, so an optimal agent's is 0 only up to rounding.
        rounding = 1e-12 * abs(agents[baseline].curves["reward"][:, -1:])
        if len(lacking := np.flatnonzero(final <= rounding)):
            reasons[name] = (
                f"the {name} of {baseline} is not above 0 in {len(lacking):,} of the worlds, such "
                f"as {worlds[lacking[0]]}; choose a baseline that loses more, such as uniform"
            )
    if len(reasons) == len(REGRETS):
        raise ValueError(reasons["regret"])

    def divided(agent: AgentResults) -> AgentResults:
        curves = {k: x for k, x in agent.curves.items() if k not in reasons}
        deviations = {k: x for k, x in agent.deviations.items() if k not in reasons}
        for name in finals.keys() - reasons.keys():
            curves[name] = curves[name] / finals[name]
            # To first order, a run moves the ratio by its own deviation and by the baseline's.
            shift = curves[name].repeat(n_seeds, 0) * agents[baseline].deviations[name][:, -1:]
            deviations[name] = (deviations[name] - shift) / finals[name].repeat(n_seeds, 0)
        return replace(agent, curves=curves, deviations=deviations)

    return {label: divided(agent) for label, agent in agents.items()}, reasons
