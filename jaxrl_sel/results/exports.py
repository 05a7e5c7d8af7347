"""Results for pandas and xarray, which are optional."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrl_sel._util.checks import optional
from jaxrl_sel.results.parts import ResultsData


def to_pandas(worlds: Mapping[str, ResultsData]) -> Any:
    pandas, frames = optional("pandas"), []
    by_world = _varying({name: results.world for name, results in worlds.items()})
    for name, results in worlds.items():
        by_agent = _varying({k: a.description.settings for k, a in results.agents.items()})
        rows, times = (x.ravel() for x in np.meshgrid(results.seeds, results.times, indexing="ij"))
        names, numbers = {"world": name, "agent": "", "seed": rows}, by_world[name]
        if results.pool:
            names = {"world": np.array(list(results.pool.worlds))[rows], "agent": ""}
            numbers = {k: np.array(x)[rows] for k, x in _columns(results.pool.worlds).items()}
        for label, agent in results.agents.items():
            settings = {
                f"world_{key}" if key in {"seed", *by_agent[label]} else key: value
                for key, value in numbers.items()
            }
            keys = {**names, "agent": label, "steps": times}
            curves = {key: x.ravel() for key, x in agent.curves.items() if x.ndim == 2}
            frames.append(pandas.DataFrame({**keys, **settings, **by_agent[label], **curves}))
    return pandas.concat(frames, ignore_index=True)


def to_xarray(results: ResultsData) -> Any:
    xarray, parts = optional("xarray"), []
    rows = np.array(list(results.pool.worlds)) if results.pool else results.seeds
    for agent in results.agents.values():
        variables, coordinates = {}, {results.unit: rows, "steps": results.times}
        for name, curve in agent.curves.items():
            extra_axes = {f"{name}_{i}": np.arange(size) for i, size in enumerate(curve.shape[2:])}
            variables[name] = (results.unit, "steps", *extra_axes), curve
            coordinates |= extra_axes
        parts.append(xarray.Dataset(variables, coordinates))
    settings = {label: agent.description.settings for label, agent in results.agents.items()}
    return _stacked(parts, "agent", settings)


def study_to_xarray(worlds: Mapping[str, ResultsData]) -> Any:
    for name in (name for name, results in worlds.items() if results.pool):
        raise ValueError(f"{name} is pooled, so it has an axis of worlds already; export it alone")
    settings = {name: results.world for name, results in worlds.items()}
    return _stacked([to_xarray(results) for results in worlds.values()], "world", settings)


def _stacked(parts: list[Any], axis: str, settings: Mapping[str, Mapping[str, Any]]) -> Any:
    """Datasets joined along a new `axis`, with the `settings` that vary as its coordinates."""
    options = {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"}
    stacked = optional("xarray").concat(parts, axis, **options)
    columns = {name: (axis, x) for name, x in _columns(settings).items() if name not in stacked}
    return stacked.assign_coords({**columns, axis: list(settings)})


def _columns(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, list[Any]]:
    """By name, each label's value of the numeric `settings` that vary, or NaN where it has none."""
    rows = _varying(settings).values()
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name, np.nan) for row in rows] for name in names}


def _varying(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """By label, the numeric `settings` whose value differs between some two labels."""
    numbers = {
        label: {name: value for name, value in row.items() if isinstance(value, int | float)}
        for label, row in settings.items()
    }
    values = defaultdict(set)
    for name, value in (entry for row in numbers.values() for entry in row.items()):
        values[name].add(value)
    return {
        label: {name: value for name, value in row.items() if len(values[name]) > 1}
        for label, row in numbers.items()
    }
