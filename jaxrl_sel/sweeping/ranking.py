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
from jaxrl_sel.core.planner import Planner
from jaxrl_sel.problems.judged import Problem
from jaxrl_sel.results.results import Results
from jaxrl_sel.results.statistics import confidence_interval
from jaxrl_sel.results.tables import Printed, format_number, resolutions
from jaxrl_sel.sweeping.sweeps import sweep


class RankedModel(NamedTuple):
    """One candidate representation in a `Ranking`.

    Attributes:
      model: its index among the problem's models.
      label: its label in the results, which is its name.
      late_reward: its reward per step over the last half of a run, averaged over the seeds.
      behind: the best candidate's `late_reward` less this one's.
      margin: half the width of a confidence interval for `behind`, from the paired differences.
      visited: the number of its states that a run visited, averaged over the seeds.
      declared: the number of states that it declares, which is its size.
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
    """Candidate representations in order of their late reward. `rank` returns it.

    It prints as a table. A candidate is *clearly behind* if its `behind` exceeds its `margin`.

    Attributes:
      places: a `RankedModel` for each candidate, the best first.
      results: the runs, with a label for each candidate.
      level: the confidence with which all the intervals hold together.
    """

    places: Sequence[RankedModel]
    results: Results
    level: float

    @property
    def contenders(self) -> list[RankedModel]:
        """The best candidate, and those that are not clearly behind it."""
        return [model for model in self.places if not model.behind > model.margin]

    @property
    def winner(self) -> RankedModel | None:
        """The best candidate, or None if some other is not clearly behind it."""
        return self.places[0] if len(self.contenders) == 1 else None

    def _title(self) -> str:
        horizon, seeds = self.results.times[-1], len(self.results.seeds)
        return f"{self.results.world['name']}: the last half of {horizon:,} steps, {seeds:,} seeds"

    def _cells(self) -> list[list[str]]:
        interval = f"{100 * self.level:g}% CI"
        late, margins = zip(*((m.late_reward, m.margin) for m in self.places), strict=True)
        step = min(resolutions(late, margins))
        return [["model", "late reward", "behind", interval, "visited", "declared"]] + [
            [
                model.label,
                format_number(model.late_reward, step),
                format_number(model.behind),
                f"± {format_number(model.margin)}" if model.margin > 0 else "-",
                f"{model.visited:,.0f}",
                f"{model.declared:,}",
            ]
            for model in self.places
        ]

    def _notes(self) -> Sequence[str]:
        names = ", ".join(repr(model.label) for model in self.contenders)
        verdict = f"winner: {names}" if self.winner else f"no clear winner among {names}"
        return [verdict, *self.results.summary().notes]


def rank(
    problem: Problem,
    horizon: int,
    seeds: int | Sequence[int] = 100,
    *,
    base: Planner | None = None,
    level: float = 0.95,
    **options: Any,
) -> Ranking:
    """Ranks a problem's candidate representations by what a learner earns with each one alone.

    It runs `on(model, base)` for every candidate and seed, and orders the candidates by their mean
    reward per step over the last half of a run. Each is compared with the best, seed by seed. With
    J candidates, each interval has the confidence 1 - (1 - level) / (J - 1), which is Bonferroni's
    correction. All the runs use one compiled program, and on a GPU one batch.

    Args:
      problem: a world and its candidates, from `js.problem` or `js.problems`.
      horizon: the number of steps of each run.
      seeds: a count, or a range or list of seeds.
      base: the planner that learns on each candidate. By default `optimistic_sampling()`.
      level: the confidence with which all the intervals hold together.
      **options: those of `sweep`, such as `progress` and `device`.

    Returns:
      A `Ranking`. It prints as a table, and its `winner` is None unless one candidate clearly won.

    Example:
      In RiverSwim one action is optimal everywhere, so a model with a single state is enough.

      >>> models = [js.representations.constant(), js.representations.identity(6)]
      >>> problem = js.problem(js.envs.river_swim(6), models)
      >>> js.rank(problem, 10**4, seeds=10, progress=False).winner.model  # doctest: +SKIP
      0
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
    level_each = 1 - (1 - level) / max(1, len(models) - 1)  # Bonferroni's correction
    margins = confidence_interval(behind, level_each)[1] - behind.mean(0)
    visited = [run.findings["visited"].mean() for run in runs]
    rows = np.stack([late.mean(0), behind.mean(0), margins, visited], 1).tolist()
    ranked = [RankedModel._make((j, labels[j], *rows[j], models[j].size)) for j in order]
    return Ranking(ranked, results, level)
