"""The table of each agent's mean in each world of a study."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jaxrl_sel.results.summary import Summary, as_csv
from jaxrl_sel.results.tables import MAX_COLUMNS, Printed, with_margins


@dataclass(frozen=True, eq=False, repr=False)
class WorldTable(Printed):
    """The means in each world's summary. Each world has a column, or a row if they are many."""

    summaries: Mapping[str, Summary]
    level: float
    notes: Sequence[str]

    def _title(self) -> str:
        metrics = dict.fromkeys(summary.quantity for summary in self.summaries.values())
        return f"{' or '.join(metrics)} at each world's horizon, with {100 * self.level:g}% CI"

    def _cells(self) -> list[list[str]]:
        labels = {label: None for summary in self.summaries.values() for label in summary}
        is_tall = len(self.summaries) > MAX_COLUMNS
        cells = [["world" if is_tall else "agent", "steps", *labels]]
        for name, summary in self.summaries.items():
            rows = summary.values()
            texts = with_margins([row.mean for row in rows], [row.high for row in rows])
            by_label = dict(zip(summary, texts, strict=True))
            cells.append([name, f"{summary.horizon:,}", *(by_label.get(k, "") for k in labels)])
        return cells if is_tall else [list(row) for row in zip(*cells, strict=True)]

    def _notes(self) -> Sequence[str]:
        return self.notes

    def to_csv(self) -> str:
        return as_csv(self.summaries)
