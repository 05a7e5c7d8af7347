"""Small tables of text, for a terminal and for a notebook."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple

_CELL = 'style="padding: 0.15em 0.6em; white-space: nowrap; text-align: {}"'


class TextTable(NamedTuple):
    """The `caption`, the `rows` with the header first, and the columns to set flush `left`."""

    caption: str
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = ()

    def text(self) -> str:
        widths = [max(map(len, column)) for column in zip(*self.rows, strict=True)]
        pads = [str.ljust if i in self.left else str.rjust for i in range(len(widths))]
        lines = (
            "  ".join(pad(x, width) for pad, x, width in zip(pads, row, widths, strict=True))
            for row in self.rows
        )
        return "\n".join([self.caption, *map(str.rstrip, lines)])

    def html(self) -> str:
        def line(tag: str, row: Sequence[str]) -> str:
            styles = (_CELL.format("left" if i in self.left else "right") for i in range(len(row)))
            cells = (f"<{tag} {s}>{escape(x)}</{tag}>" for s, x in zip(styles, row, strict=True))
            return f"<tr>{''.join(cells)}</tr>"

        header, body = line("th", self.rows[0]), "".join(line("td", x) for x in self.rows[1:])
        table = f"<table><thead>{header}</thead><tbody>{body}</tbody></table>"
        return f"<p>{escape(self.caption)}</p>{table}"
