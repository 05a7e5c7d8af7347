"""The summary table, and the table of curves."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxrl_sel.results.metrics import METRICS, heading
from jaxrl_sel.results.parts import Pool
from jaxrl_sel.results.statistics import Row, Sample
from jaxrl_sel.results.tables import (
    ByLabel,
    Printed,
    csv_text,
    format_number,
    margin,
    resolutions,
    with_margins,
)

_HEAD = ("world", "agent", "metric", "horizon", "seeds", *Row._fields)


@dataclass(frozen=True, eq=False, repr=False)
class Summary(ByLabel[Row]):
    """Each agent's statistics at the horizon, as a mapping from its label to its `Row`.

    It prints as a table, which `to_csv`, `to_markdown` and `to_latex` also give.

    Attributes:
      world: the title of the results.
      metric: the name of the metric.
      horizon: the number of steps.
      n_seeds: the number of seeds, or of worlds if the results are pooled.
      level: the confidence level of the intervals.
      notes: the warnings and notes that are printed under the table.
      pool: the `Pool` of pooled results, or None.
    """

    world: str
    metric: str
    horizon: int
    n_seeds: int
    level: float
    notes: Sequence[str]
    pool: Pool | None = None

    @property
    def quantity(self) -> str:
        """The metric's name, after "relative" if it is divided by a baseline's."""
        return heading(self.metric, self.pool)

    @property
    def _unit(self) -> str:
        return "world" if self.pool else "seed"

    def _worst(self, row: Row) -> int | str:
        return list(self.pool.worlds)[row.worst_seed] if self.pool else row.worst_seed

    def _title(self) -> str:
        size = f"{self.n_seeds:,} {self._unit}" + "s" * (self.n_seeds != 1)
        return f"{self.world}: {self.quantity} after {self.horizon:,} steps, {size}"

    def _cells(self) -> list[list[str]]:
        interval = f"{100 * self.level:g}% CI"
        worst = f"{'worst' if self.metric in METRICS else 'highest'} ({self._unit})"
        cells = [["agent", "mean", interval, "median", worst, "still losing", "core s"]]
        rows = self.values()
        steps = resolutions((row.mean for row in rows), (row.high - row.mean for row in rows))
        for (label, row), step in zip(self.items(), steps, strict=True):
            cells.append(
                [
                    label,
                    format_number(row.mean, step),
                    margin(row.mean, row.high),
                    format_number(row.median, step),
                    f"{format_number(row.worst, step)} ({self._worst(row)})",
                    "-" if row.still_losing is None else str(row.still_losing),
                    f"{row.seconds:.2f}",
                ]
            )
        covered = ["-" if row.covered is None else str(row.covered) for row in self.values()]
        if set(covered) != {"-"}:
            return [[*row, cell] for row, cell in zip(cells, ["covered", *covered], strict=True)]
        return cells

    def _notes(self) -> Sequence[str]:
        wins = [
            f"{label}: {row.winner!r} won in {row.wins:,} of {self.n_seeds:,} seeds"
            for label, row in self.items()
            if row.winner is not None
        ]
        return [*wins, *self.notes]

    def _values(self) -> Iterable[Sequence[Any]]:
        return [[name.replace("seed", self._unit) for name in _HEAD], *self._rows()]

    def _rows(self) -> Iterator[Sequence[Any]]:
        for label, row in self.items():
            figures = row._asdict() | {"worst_seed": self._worst(row)}
            yield self.world, label, self.quantity, self.horizon, self.n_seeds, *figures.values()


def as_csv(summaries: Mapping[str, Summary]) -> str:
    """One CSV table of several summaries, each under the name of its sweep."""
    rows = ((name, *row) for name, summary in summaries.items() for row in summary._rows())
    return csv_text([("sweep", *_HEAD), *rows])


@dataclass(frozen=True, eq=False, repr=False)
class CurveTable(Printed):
    """Each agent's mean, with a `level` interval, at `times` [N] of its sample [seeds, N]."""

    title: str
    times: np.ndarray
    samples: Mapping[str, Sample]
    level: float
    notes: Sequence[str]

    def _title(self) -> str:
        return f"{self.title}, with {100 * self.level:g}% CI"

    def _notes(self) -> Sequence[str]:
        return self.notes

    def _columns(self) -> list[list[list[float]]]:
        """[agents, N, 3] the mean and its interval."""
        return [
            np.stack([sample.values.mean(0), *sample.confidence_interval(self.level)], 1).tolist()
            for sample in self.samples.values()
        ]

    def _cells(self) -> list[list[str]]:
        means, _, highs = np.transpose(self._columns()).tolist()
        return [["steps", *self.samples]] + [
            [f"{t:,}", *with_margins(*row)]
            for t, *row in zip(self.times, means, highs, strict=True)
        ]

    def _values(self) -> Iterable[Sequence[Any]]:
        yield "agent", "steps", "mean", "low", "high"
        for label, column in zip(self.samples, self._columns(), strict=True):
            yield from (
                (label, t, *row) for t, row in zip(self.times.tolist(), column, strict=True)
            )
