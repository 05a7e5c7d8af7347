"""Parses Cassandra's format for POMDPs and MDPs."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from jaxrl_sel._util.checks import check_size, one_of
from jaxrl_sel.envs.finite import MAX_ENTRIES, MAX_STATES
from jaxrl_sel.envs.inputs import distributions
from jaxrl_sel.envs.overrides import ANY, Overrides

_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_SETS = ("states", "actions", "observations")
_LISTED_STARTS = (["start", "include", ":"], ["start", "exclude", ":"])
_KEYWORDS = ("discount", "values", *_SETS, "start", *_AXES)
_SIGNS = {"reward": 1, "rewards": 1, "cost": -1, "costs": -1}
_SHORTHANDS = ("uniform", "identity", "reset")

_NUMBER = r"(?>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_JOINED_NUMBERS = re.compile(
    rf"(?<!\S)[-+]?{_NUMBER}(?=[-+])(?:[-+]{_NUMBER})*+[-+]?(?!\S)"
)  # -1-2
_DETACHED_SIGN = re.compile(r"([-+])(?<!\S.)(\s+)(?=\.?\d)")  # - 5
_DECLARED = re.compile(rf"(?:{'|'.join(_SETS)})\s+:([^:]*)")


class Names(NamedTuple):
    """How many states, actions or observations there are, and the `numbers` of their names."""

    size: int
    numbers: dict[str, int]

    def of(self, number: int) -> str:
        return list(self.numbers)[number] if self.numbers else str(number)


class Parser:
    """Parses a file's `text`. A `position` is the number of a token, counted from the start.

    Attributes:
      sets: the states, the actions and, in a POMDP, the observations.
      tables: T, O and R.
      start: [S] the distribution of the first state.
      sign: -1 if the values are costs.
    """

    def __init__(self, text: str) -> None:
        self._text = _spaced(text)
        self._tokens, self._cursor = self._text.split(), 0
        self.sets: dict[str, Names] = {}
        self.tables: dict[str, Overrides] = {}
        self.sign, self._start, self._n_entries = 1, np.zeros(0), 0
        while self._cursor < len(self._tokens):
            self._statement()
        self._begin_tables()

    @property
    def start(self) -> np.ndarray:
        n_states = self._set("states").size
        return self._start if len(self._start) else np.full(n_states, 1 / n_states)

    def line(self, position: float) -> int:
        """The line that holds the token at `position`."""
        counts = np.cumsum([len(line.split()) for line in self._text.split("\n")])
        return int(counts.searchsorted(min(int(position), counts[-1] - 1), "right")) + 1

    def _fail(self, message: object, position: int | None = None) -> NoReturn:
        line = self.line(self._cursor - 1 if position is None else position)
        raise ValueError(f"line {line}: {message}")

    def _next(self) -> str:
        self._cursor += 1
        if self._cursor > len(self._tokens):
            self._fail("the file ends in the middle of a statement")
        return self._tokens[self._cursor - 1]

    def _skip(self, token: str) -> bool:
        """Consumes the next token if it is `token`, and says whether it was."""
        found = self._cursor < len(self._tokens) and self._tokens[self._cursor] == token
        self._cursor += found
        return found

    def _until_statement(self) -> list[str]:
        """Consumes the tokens up to the next statement."""
        tokens, first = self._tokens, self._cursor
        while self._cursor < len(tokens) and tokens[self._cursor + 1 : self._cursor + 2] != [":"]:
            if tokens[self._cursor : self._cursor + 3] in _LISTED_STARTS:
                break
            self._cursor += 1
        if self._cursor == first:
            self._fail("nothing follows the colon")
        return tokens[first : self._cursor]

    def _choice(self, kind: str, token: str, options: Sequence[str]) -> str:
        try:
            return one_of(kind, token, options)
        except ValueError as error:
            self._fail(error)

    def _statement(self) -> None:
        position, token = self._cursor, self._next()
        if token not in _KEYWORDS:
            if _is_number(token):
                self._fail(f"{token} is one number more than the statement before it takes")
            self._choice("keyword", token, _KEYWORDS)
        mode = next((m for m in ("include", "exclude") if token == "start" and self._skip(m)), None)
        if not self._skip(":"):
            self._fail(f"{token} must be followed by a colon")
        if token in _AXES:
            self._entry(token, position)
        elif token in _SETS:
            self._declare(token, position)
        elif token == "start":
            self._start = self._read_start(mode, position)
        elif token == "values":
            self.sign = _SIGNS[self._choice("kind of values", self._next().lower(), list(_SIGNS))]
        else:
            self._numbers(1)

    def _declare(self, kind: str, position: int) -> None:
        if kind in self.sets or self.tables:
            self._fail(f"{kind} must be declared once, above the tables", position)
        tokens = self._until_statement()
        numbers = {token: i for i, token in enumerate(tokens)}
        counted = len(tokens) == 1 and _is_number(tokens[0])
        size = (_whole(tokens[0]) or 0) if counted else len(tokens)
        if not 1 <= size <= MAX_STATES:
            self._fail(f"the number of {kind} must be whole, from 1 to {MAX_STATES:,}", position)
        if len(numbers) < len(tokens) or "*" in numbers or ":" in numbers:
            self._fail(f"each of the {kind} must have a name of its own", position)
        if not counted and any(_is_number(w) and _whole(w) != i for w, i in numbers.items()):
            self._fail(f"{kind} takes one count, or names, which cannot be numbers", position)
        self.sets[kind] = Names(size, {} if counted else numbers)

    def _set(self, kind: str) -> Names:
        if kind not in self.sets:
            self._fail(f"there is no `{kind}:` above this")
        return self.sets[kind]

    def _index(self, kind: str, token: str) -> int:
        size, numbers = self.sets.get(kind) or (1, {})
        number = numbers.get(token)
        if number is not None or token == "*":
            return ANY if number is None else number
        if (number := _whole(token)) is None or number >= size:
            if numbers and number is None:
                self._choice(kind[:-1], token, list(numbers)[:1000])
            self._fail(f"{token!r} is not one of the {kind}, which run from 0 to {size - 1}")
        return number

    def _numbers(self, count: int) -> list[float]:
        tokens, first = self._tokens[self._cursor : self._cursor + count], self._cursor
        self._cursor += len(tokens)
        try:
            values = list(map(float, tokens))
            if len(values) == count and all(map(math.isfinite, values)):
                return values
        except ValueError:
            pass
        found = next((i for i, token in enumerate(tokens) if not _is_number(token)), len(tokens))
        there = f"{tokens[found]!r}" if found < len(tokens) else "the end of the file"
        return self._fail(
            f"found {there} in the place of number {found + 1:,} of {count:,}", first + found
        )

    def _read_start(self, mode: str | None, position: int) -> np.ndarray:
        n_states, first, tokens = self._set("states").size, self._cursor, self._until_statement()
        if mode is None and tokens == ["uniform"]:
            return np.full(n_states, 1 / n_states)
        one_state = len(tokens) == 1 and (_whole(tokens[0]) or 0) < n_states and tokens[0].isdigit()
        if mode is None and not one_state and _is_number(tokens[0]):
            if len(tokens) != n_states:
                self._fail(f"start has {len(tokens):,} numbers for {n_states:,} states", position)
            self._cursor = first
            probabilities = np.array(self._numbers(n_states))
            try:
                return distributions("start", probabilities).toarray()[0]
            except ValueError as error:
                self._fail(error, position)
        listed = np.zeros(n_states, bool)
        for self._cursor, token in enumerate(tokens, first + 1):
            listed[slice(None) if token == "*" else self._index("states", token)] = True
        if not (chosen := listed ^ (mode == "exclude")).any():
            self._fail("start excludes every state", position)
        return chosen / chosen.sum()

    def _begin_tables(self) -> None:
        if not self.tables:
            sizes = {kind: self._set(kind).size for kind in ("states", "actions")}
            sizes["observations"] = self.sets.get("observations", Names(1, {})).size
            if (
                sizes["states"] * sizes["actions"] > MAX_ENTRIES
                or sizes["states"] ** 2 * sizes["actions"] * sizes["observations"] >= 2**63
            ):
                self._fail(
                    f"so many states and actions are past the limit of {MAX_ENTRIES:,} pairs"
                )
            self.tables = {
                k: Overrides(k, tuple(sizes[x] for x in axes)) for k, axes in _AXES.items()
            }

    def _entry(self, name: str, position: int) -> None:
        """`T: a : s : s' p`, or with fewer indices a row or a matrix; likewise O and R."""
        self._begin_tables()
        if name == "O":
            self._set("observations")
        table, axes = self.tables[name], _AXES[name]
        head = [self._index(axes[0], self._next())]
        while self._skip(":") and len(head) < len(axes) and self._at_index(axes[len(head)]):
            head.append(self._index(axes[len(head)], self._next()))
        tail = table.shape[len(head) :]
        if name != "R" and tail and self._skip("uniform"):
            table.write((*head, *[ANY] * len(tail)), 1 / tail[-1], position)
        elif name != "R" and len(tail) == 2 and tail[0] == tail[1] and self._skip("identity"):
            self._fill(table, head, [np.arange(tail[0])] * 2, np.ones(tail[0]), position)
        elif name == "T" and len(tail) == 1 and self._skip("reset"):
            self._fill(table, head, np.nonzero(self.start), self.start[self.start > 0], position)
        else:
            values = self._numbers(math.prod(tail))
            if name != "R" and min(values) < 0:
                negative_at = self._cursor - len(values) + values.index(min(values))
                self._fail(f"{min(values):g} is not a probability", negative_at)
            if len(values) == 1:
                table.write((*head, *[0] * len(tail)), values[0], position)
            else:
                block = np.reshape(values, tail)
                self._fill(table, head, block.nonzero(), block[block != 0], position)

    def _at_index(self, kind: str) -> bool:
        """Whether one of the `kind` comes next, as some files put a colon before the values too."""
        token, after = [*self._tokens[self._cursor : self._cursor + 2], "", ""][:2]
        if kind not in self.sets:  # an MDP's rewards may leave out the observation
            return not _is_number(token) or _is_number(after)
        if token in self.sets[kind].numbers or token.isdecimal():
            return True
        return not (token in _SHORTHANDS or _is_number(token))

    def _fill(
        self,
        table: Overrides,
        head: list[int],
        tail: Sequence[np.ndarray],
        values: np.ndarray,
        position: int,
    ) -> None:
        self._n_entries += len(values)
        check_size("the file's tables", (self._n_entries,), MAX_ENTRIES)
        table.fill(head, tail, values, position)


def _spaced(text: str) -> str:
    """`text` without comments, and with spaces around each number, colon and star. Lines stay."""
    text = re.sub(r"#.*", "", text).replace(":", " : ").replace("*", " * ")
    text = text.replace("\N{MINUS SIGN}", "-")
    names = set(" ".join(_DECLARED.findall(text)).split())  # which may look like 1-2, or be a sign
    text = _JOINED_NUMBERS.sub(
        lambda found: (
            found[0] if found[0] in names else re.sub(r"(?<![eE])(?=[-+])", " ", found[0])
        ),
        text,
    )
    return _DETACHED_SIGN.sub(
        lambda found: found[0] if found[1] in names else found[2] + found[1], text
    )


def _is_number(token: str) -> bool:
    try:
        return math.isfinite(float(token))
    except ValueError:
        return False


def _whole(token: str) -> int | None:
    return int(token) if token.isdecimal() and len(token) < 19 else None
