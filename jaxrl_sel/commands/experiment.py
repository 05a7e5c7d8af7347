"""Experiment files: sweeps described in TOML."""

import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from jaxrl_sel._util.checks import flag, one_of
from jaxrl_sel._util.files import read_text
from jaxrl_sel.commands.catalogue import Catalogue, as_list
from jaxrl_sel.core.descriptions import describe, describe_world
from jaxrl_sel.problems import Problem
from jaxrl_sel.results.metrics import choose_metric
from jaxrl_sel.results.results import Results
from jaxrl_sel.sweeping.resume.folder import ResumeFolder
from jaxrl_sel.sweeping.running import Options, PreparedSweeps, SweepPlan
from jaxrl_sel.sweeping.sweeps import check_sweep, horizon_per_world, plan_sweep
from jaxrl_sel.sweeping.varying import with_settings

DEFAULT = Path(__file__).with_name("default.toml")
MAX_BYTES = 2**26
MAX_SWEEPS = 1000

_REQUIRED = ("world", "agents", "horizon")
_OPTIONAL = {
    "name": None,
    "models": None,
    "gain": None,
    "seeds": 100,
    "checkpoints": None,
    "coverage": False,
    "metric": None,
    "log": False,
}


@dataclass(frozen=True, eq=False)
class Sweep:
    """One checked sweep of an experiment, in one world.

    Attributes:
      plan: its world, agents, seeds and checkpoints, and the name of its file.
      coverage: as in `sweep`.
      shown: as in `Results`.
      table: the number of its [[sweep]] table. A table that lists several worlds gives several.
    """

    plan: SweepPlan
    coverage: bool
    shown: dict[str, Any]
    table: int


def prepare(
    sweeps: Sequence[Sweep], options: Options, resume: ResumeFolder
) -> list[PreparedSweeps]:
    """The sweeps of each [[sweep]] table, checked against `resume` and ready to run."""
    groups = [list(group) for _, group in groupby(sweeps, lambda sweep: sweep.table)]
    return [
        PreparedSweeps(
            [sweep.plan for sweep in group], options._replace(coverage=group[0].coverage), resume
        )
        for group in groups
    ]


def finished(
    sweeps: Sequence[Sweep], ready: Sequence[PreparedSweeps]
) -> Iterator[tuple[str, Results]]:
    """Run what `prepare` made of `sweeps`, and give their names and results as they come."""
    all_results = (results for together in ready for results in together.run())
    for position, (sweep, results) in enumerate(zip(sweeps, all_results, strict=True)):
        yield sweep.plan.name, replace(results, shown=sweep.shown | {"place": position})


def read(path: Path) -> list[Sweep]:
    """The sweeps of an experiment file. All are checked before any is run.

    Each `[[sweep]]` takes the keys that it lacks from the top of the file. A file without any is
    one sweep.
    """
    with _within(str(path)):
        shared = tomllib.loads(read_text(path, MAX_BYTES))
        _check_keys(shared, "sweep")
        tables = as_list(shared.pop("sweep", {}))
        if not 0 < len(tables) <= MAX_SWEEPS or not all(isinstance(t, dict) for t in tables):
            raise ValueError(f"sweep must be from 1 to {MAX_SWEEPS} tables, each under [[sweep]]")
        catalogue, sweeps = Catalogue(path.parent), list[Sweep]()
        for number, table in enumerate(tables, 1):
            with _within(f"sweep {number}") if len(tables) > 1 else nullcontext():
                name = f"sweep-{number}" if len(tables) > 1 else "results"
                sweeps += _sweeps(
                    catalogue, {"name": name} | shared | table, number, MAX_SWEEPS - len(sweeps)
                )
        name, count = Counter(sweep.plan.name for sweep in sweeps).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} sweeps are named {name!r}; give each a name of its own")
        return sweeps


def _check_keys(table: dict[str, Any], *others: str) -> None:
    for key in table:
        one_of("key", key, (*_REQUIRED, *_OPTIONAL, *others))


def _sweeps(
    catalogue: Catalogue, table: dict[str, Any], number: int, max_worlds: int
) -> Iterator[Sweep]:
    _check_keys(table)
    entries = [entry for key in ("world", "agents") for entry in as_list(table.get(key, []))]
    for key in _REQUIRED:
        if key not in table:
            # In TOML, a key that follows a table's header belongs to that table.
            misplaced = any(isinstance(entry, dict) and key in entry for entry in entries)
            raise ValueError(f"{key} is missing" + "; move it above the first [header]" * misplaced)
    table = _OPTIONAL | table
    worlds = catalogue.variants("world", table["world"])
    if len(worlds) > max_worlds:
        raise ValueError(f"an experiment may have {MAX_SWEEPS} worlds in all")
    for (entry, chosen), horizon in zip(
        worlds, horizon_per_world(table["horizon"], len(worlds)), strict=True
    ):
        sizes = horizon, table["seeds"], table["checkpoints"]
        # This comes before a world that is slow to make.
        _, times = check_sweep(len(as_list(table["agents"])), *sizes)
        problem = catalogue.problem(entry, table["models"], table["gain"])
        agents = list(_agents(catalogue, as_list(table["agents"]), problem))
        shown = {
            "metric": choose_metric(table["metric"], problem.gain, times[-1]),
            "log": flag("log", table["log"]),
            "title": with_settings(describe_world(problem)["name"], chosen),
        }
        name = "-".join([str(table["name"]), *(f"{key}-{value}" for key, value in chosen.items())])
        yield Sweep(
            plan_sweep(problem if problem.models else problem.env, agents, *sizes, name),
            flag("coverage", table["coverage"]),
            shown,
            number,
        )


def _agents(catalogue: Catalogue, entries: list[Any], problem: Problem) -> Iterator[Any]:
    """Each agent, in a dict by its label, or alone if it is to get its default label."""
    for number, listed in enumerate(entries, 1):
        with _within(f"agent {number}"):
            for entry, chosen in catalogue.variants("agent", listed):
                agent = catalogue.agent(entry, problem)
                label = with_settings(str(entry.get("label", describe(agent).label)), chosen)
                yield {label: agent} if chosen or "label" in entry else agent


@contextmanager
def _within(where: str) -> Iterator[None]:
    """Says where in the file an error arose."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{where}: {error}") from error
