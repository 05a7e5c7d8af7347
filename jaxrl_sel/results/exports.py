"""Results for pandas and xarray, which are optional."""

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
        seeds, times = (x.ravel() for x in np.meshgrid(results.seeds, results.times, indexing="ij"))
        for label, agent in results.agents.items():
            settings = {
                f"world_{key}" if key in {"seed", *by_agent[label]} else key: value
                for key, value in by_world[name].items()
            }
            keys = {"world": name, "agent": label, "seed": seeds, "steps": times}
            curves = {key: x.ravel() for key, x in agent.curves.items() if x.ndim == 2}
            frames.append(pandas.DataFrame({**keys, **settings, **by_agent[label], **curves}))
    return pandas.concat(frames, ignore_index=True)


def to_xarray(results: ResultsData) -> Any:
    xarray, parts = optional("xarray"), []
    for agent in results.agents.values():
        variables, coordinates = {}, {"seed": results.seeds, "steps": results.times}
        for name, curve in agent.curves.items():
            extra_axes = {f"{name}_{i}": np.arange(size) for i, size in enumerate(curve.shape[2:])}
            variables[name] = ("seed", "steps", *extra_axes), curve
            coordinates |= extra_axes
        parts.append(xarray.Dataset(variables, coordinates))
    settings = {label: agent.description.settings for label, agent in results.agents.items()}
    return _stacked(parts, "agent", settings)


def study_to_xarray(worlds: Mapping[str, ResultsData]) -> Any:
    settings = {name: results.world for name, results in worlds.items()}
    return _stacked([to_xarray(results) for results in worlds.values()], "world", settings)


def _stacked(parts: list[Any], axis: str, settings: Mapping[str, Mapping[str, Any]]) -> Any:
    """Datasets joined along a new `axis`, with the `settings` that vary as its coordinates."""
    options = {"data_vars": "all", "coords": "different", "compat": "equals", "join": "outer"}
    stacked, varying = optional("xarray").concat(parts, axis, **options), _varying(settings)
    names = dict.fromkeys(name for row in varying.values() for name in row if name not in stacked)
    columns = {name: (axis, [row.get(name, np.nan) for row in varying.values()]) for name in names}
    return stacked.assign_coords({**columns, axis: list(settings)})


def _varying(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """By label, the numeric `settings` whose value differs between some two labels."""
    numbers = {
        label: {name: value for name, value in row.items() if isinstance(value, int | float)}
        for label, row in settings.items()
    }

    def varies(name: str, value: float) -> bool:
        return any(row.get(name, value) != value for row in numbers.values())

    return {label: {k: v for k, v in row.items() if varies(k, v)} for label, row in numbers.items()}
