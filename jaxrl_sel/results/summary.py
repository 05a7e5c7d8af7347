"""The summary table, as text, HTML and CSV."""

import csv
import html
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from jaxrl_sel.results.statistics import Row


class Printed:
    """Prints as a table under a title and over some notes, in text or in a notebook."""

    def _title(self) -> str:
        raise NotImplementedError

    def _cells(self) -> list[list[str]]:
        raise NotImplementedError

    def _notes(self) -> Sequence[str]:
        raise NotImplementedError

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        ]
        return "\n".join([self._title(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        def tags(name: str, texts: Iterable[str]) -> str:
            return "".join(f"<{name}>{html.escape(text)}</{name}>" for text in texts)

        head, *body = self._cells()
        rows = "".join(
            f"<tr>{row}</tr>" for row in [tags("th", head), *(tags("td", r) for r in body)]
        )
        return f"<table>{tags('caption', [self._title()])}{rows}</table>{tags('p', self._notes())}"


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printed, Mapping[str, Row]):
    """A `Row` for each label. It prints as a table."""

    rows: Mapping[str, Row]
    world: str
    metric: str
    horizon: int
    n_seeds: int
    level: float
    notes: Sequence[str]

    def __getitem__(self, label: str) -> Row:
        return self.rows[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def _title(self) -> str:
        seeds = f"{self.n_seeds:,} seed" + "s" * (self.n_seeds != 1)
        return f"{self.world}: {self.metric} after {self.horizon:,} steps, {seeds}"

    def _cells(self) -> list[list[str]]:
        interval = f"{100 * self.level:g}% CI"
        cells = [["agent", "mean", interval, "median", "worst (seed)", "still losing", "core s"]]
        for label, row in self.items():
            cells.append(
                [
                    label,
                    _figure(row.mean),
                    "-" if math.isnan(row.low) else f"± {_figure(row.high - row.mean)}",
                    _figure(row.median),
                    f"{_figure(row.worst)} ({row.worst_seed})",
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


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def as_csv(summaries: Mapping[str, Summary]) -> str:
    """One CSV table of several summaries, each under the name of its sweep."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["sweep", "world", "agent", "metric", "horizon", "seeds", *Row._fields])
    for name, summary in summaries.items():
        for label, row in summary.items():
            words = map(_inert, (name, summary.world, label, summary.metric))
            cells = row._replace(winner=row.winner and _inert(row.winner))
            writer.writerow([*words, summary.horizon, summary.n_seeds, *cells])
    return text.getvalue()


def _inert(text: str) -> str:
    """`text`, marked so that a spreadsheet does not run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
