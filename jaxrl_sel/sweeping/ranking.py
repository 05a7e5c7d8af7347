"""Which candidate representation earns most, when a learner is given each one alone."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxrl_sel._util.checks import fraction
from jaxrl_sel.agents.sampling import optimistic_sampling
from jaxrl_sel.agents.selection.base_learner import check_base
from jaxrl_sel.agents.selection.on import On
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.results.results import Results
from jaxrl_sel.results.statistics import confidence_interval
from jaxrl_sel.results.tables import Printed, figure, resolutions
from jaxrl_sel.sweeping.sweeps import sweep


class RankedModel(NamedTuple):
    """One candidate's standing.

    Attributes:
      model: its place among the problem's models.
      label: its label in the results, which is its name.
      late_reward: its reward per step over the last half of a run, averaged over the seeds.
      behind: by how much that trails the first's.
      margin: half a confidence interval for `behind`, from the differences seed by seed.
      visited: the states that it visited, averaged over the seeds.
      declared: its size.
    """

    model: int
    label: str
    late_reward: float
    behind: float
    margin: float
    visited: float
    declared: int


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Printed):
    """The candidates' `places`, best first, and their runs' `results`. It prints as a table."""

    places: Sequence[RankedModel]
    results: Results
    level: float

    @property
    def contenders(self) -> list[RankedModel]:
        """The first, and those that are not clearly behind it."""
        return [place for place in self.places if not place.behind > place.margin]

    @property
    def winner(self) -> RankedModel | None:
        """The first, or None if some other is not clearly behind it."""
        return self.places[0] if len(self.contenders) == 1 else None

    def _title(self) -> str:
        horizon, seeds = self.results.times[-1], len(self.results.seeds)
        return f"{self.results.world['name']}: the last half of {horizon:,} steps, {seeds:,} seeds"

    def _cells(self) -> list[list[str]]:
        interval = f"{100 * self.level:g}% CI"
        places = self.places
        step = min(resolutions((p.late_reward for p in places), (p.margin for p in places)))
        return [["model", "late reward", "behind", interval, "visited", "declared"]] + [
            [
                place.label,
                figure(place.late_reward, step),
                figure(place.behind),
                f"± {figure(place.margin)}" if place.margin > 0 else "-",
                f"{place.visited:,.0f}",
                f"{place.declared:,}",
            ]
            for place in places
        ]

    def _notes(self) -> Sequence[str]:
        names = ", ".join(repr(place.label) for place in self.contenders)
        verdict = f"winner: {names}" if self.winner else f"no clear winner among {names}"
        return [verdict, *self.results.summary().notes]


def rank(
    problem: Problem,
    horizon: int,
    seeds: int | Sequence[int] = 100,
    *,
    base: Any = None,
    level: float = 0.95,
    **options: Any,
) -> Ranking:
    """Run a learner on every candidate for every seed, and rank them by paired late-run reward.

    All the runs share one compiled program, and on a GPU one batch. Each is the run that
    `on(model, base)` makes.

    Args:
      problem: a world and its candidates, from `js.problem` or `js.problems`.
      horizon: as in `sweep`.
      seeds: as in `sweep`.
      base: the planner. By default `optimistic_sampling()`.
      level: the confidence that all the intervals hold together.
      options: those of `sweep`, such as `progress` and `device`.
    """
    if not isinstance(problem, Problem):
        raise TypeError("rank takes a problem; make one with js.problem(env, models)")
    base = optimistic_sampling() if base is None else check_base(base)
    level = fraction("level", level)
    models, names = problem.models, Counter(model.name for model in problem.models)
    labels = [
        m.name if names[m.name] == 1 else f"{m.name} (model {j})" for j, m in enumerate(models)
    ]
    agents = {label: On(models, base, j) for j, label in enumerate(labels)}
    results = sweep(problem, agents, horizon, seeds, **options)

    runs = list(results.agents.values())
    late = np.stack([run.late_reward for run in runs], 1)
    order = np.argsort(-late.mean(0), kind="stable").tolist()
    behind = late[:, order[:1]] - late
    each = 1 - (1 - level) / max(1, len(models) - 1)  # Bonferroni's correction
    margins = confidence_interval(behind, each)[1] - behind.mean(0)
    figures = np.stack([late.mean(0), behind.mean(0), margins], 1).tolist()
    places = [
        RankedModel(
            j, labels[j], *figures[j], runs[j].findings["visited"].mean().item(), models[j].size
        )  # type: ignore[call-arg]
        for j in order
    ]
    return Ranking(places, results, level)
