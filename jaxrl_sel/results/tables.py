"""Tables as text, HTML, CSV, Markdown and LaTeX. In each, a user's label stays plain text."""

import csv
import html
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from jaxrl_sel._util.pytrees import T
from jaxrl_sel.results import latex

MAX_COLUMNS = 12  # the most worlds that get a column, or a panel, each

_DIGITS = 15  # all that a float64 holds
_ROUNDING = 1e-14  # a difference below this fraction of a value is rounding error
_ALONE = 1e-6  # the relative resolution of a value that has no other to be compared with


class Printed:
    """The base of tables, which print with a title and notes, as text or in a notebook."""

    def _title(self) -> str:
        raise NotImplementedError

    def _cells(self) -> list[list[str]]:
        raise NotImplementedError

    def _notes(self) -> Sequence[str]:
        return ()

    def _values(self) -> Iterable[Sequence[Any]]:
        """The rows under their heading, in full precision."""
        return self._cells()

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        ]
        return "\n".join([self._title(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        def tags(name: str, texts: Iterable[str]) -> str:
            # Notebooks typeset what lies between dollars, unless each dollar is a separate element.
            escaped = (html.escape(text).replace("$", "<span>$</span>") for text in texts)
            return "".join(f"<{name}>{text}</{name}>" for text in escaped)

        head, *body = self._cells()
        rows = "".join(
            f"<tr>{row}</tr>" for row in [tags("th", head), *(tags("td", r) for r in body)]
        )
        return f"<table>{tags('caption', [self._title()])}{rows}</table>{tags('p', self._notes())}"

    def to_csv(self) -> str:
        """The table for a spreadsheet.

        Returns:
          CSV text in full precision, with a column for each number.
        """
        return csv_text(self._values())

    def to_markdown(self) -> str:
        """The table as it prints, in Markdown.

        Returns:
          The title, the table and the notes.
        """
        head, *body = (f"| {' | '.join(map(_markdown, row))} |" for row in self._cells())
        rule = "|---" + "|--:" * (len(self._cells()[0]) - 1) + "|"
        notes = (_markdown(note) for note in self._notes())
        return (
            "\n\n".join([_markdown(self._title()), "\n".join([head, rule, *body]), *notes]) + "\n"
        )

    def to_latex(self) -> str:
        """The table as it prints, in LaTeX.

        Returns:
          A `tabular` that needs no package, with the title and the notes as comments.
        """
        head, *body = (" & ".join(map(_latex, row)) + r" \\" for row in self._cells())
        comments = (f"% {_comment(text)}" for text in (self._title(), *self._notes()))
        begin = r"\begin{tabular}{l" + "r" * (len(self._cells()[0]) - 1) + "}"
        rule = r"\hline"
        return "\n".join([*comments, begin, rule, head, rule, *body, rule, r"\end{tabular}", ""])


@dataclass(frozen=True, eq=False, repr=False)
class ByLabel(Printed, Mapping[str, T], Generic[T]):
    """An entry for each label, such as a named tuple for each agent. It prints as a table."""

    rows: Mapping[str, T]

    def __getitem__(self, label: str) -> T:
        return self.rows[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def _values(self) -> Iterable[Sequence[Any]]:
        rows: Mapping[str, Any] = self.rows
        return [("agent", *next(iter(rows.values()))._fields), *((k, *r) for k, r in rows.items())]


def format_number(value: float, resolution: float = math.inf) -> str:
    """`value` to three digits or to a whole number, or with more to show a step of `resolution`."""
    if math.isnan(value):
        return "-"
    if value == 0 or math.isinf(value):
        return f"{value + 0:g}"
    first = math.floor(math.log10(abs(value)))
    needed = first - math.floor(math.log10(resolution)) + 1 if resolution < math.inf else 0
    digits = min(max(needed, 3), _DIGITS)
    if 2 <= first < _DIGITS:
        return f"{value:,.{max(digits - first - 1, 0)}f}"
    return f"{value:#.{digits}g}" if digits > 3 else f"{value:.3g}"


def resolutions(means: Iterable[float], margins: Iterable[float] | None = None) -> list[float]:
    """For each of some `means` that a reader compares, the smallest step that its text must show.

    The step separates the mean from the nearest other one, and reaches the first digit of its
    margin, which is half its confidence interval. A margin may be 0 or NaN, and a mean NaN.
    """
    means = list(means)
    margins = [0.0] * len(means) if margins is None else margins

    def resolution(mean: float, half: float) -> float:
        rounding = _ROUNDING * abs(mean)
        gaps = [gap for other in means if (gap := abs(other - mean)) > rounding]
        if half > rounding:
            return min(half, min(gaps, default=math.inf) / 2)
        return min(gaps) / 10 if gaps else _ALONE * abs(mean) or math.inf

    return [resolution(mean, half) for mean, half in zip(means, margins, strict=True)]


def with_margins(means: Sequence[float], highs: Sequence[float]) -> list[str]:
    """Each of some `means` that a reader compares, as "mean ± margin", or "" if it is NaN.

    `highs` are the upper ends of their intervals, or NaN where there is none.
    """
    steps = resolutions(means, (high - mean for mean, high in zip(means, highs, strict=True)))
    texts = map(format_number, means, steps)
    return [
        "" if math.isnan(mean) else f"{text} {margin(mean, high)}".removesuffix(" -")
        for text, mean, high in zip(texts, means, highs, strict=True)
    ]


def margin(mean: float, high: float) -> str:
    """Half of an interval around `mean`."""
    return "-" if math.isnan(high) else f"± {format_number(high - mean)}"


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        [_without_formula(x) if isinstance(x, str) else x for x in r] for r in rows
    )
    return text.getvalue()


def _without_formula(text: str) -> str:
    """`text`, marked so that a spreadsheet does not run it as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|$&~#]", r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return latex.escape(_one_line(text))


def _comment(text: str) -> str:
    """`text` on one line, with only what is not printable ASCII escaped."""
    return re.sub(r"[^ -~]+", lambda found: latex.escape(found[0]), _one_line(text))
