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
_JOINED = re.compile(rf"(?<!\S)[-+]?{_NUMBER}(?=[-+])(?:[-+]{_NUMBER})*+[-+]?(?!\S)")  # -1-2
_APART = re.compile(r"([-+])(?<!\S.)(\s+)(?=\.?\d)")  # - 5
_DECLARED = re.compile(rf"(?:{'|'.join(_SETS)})\s+:([^:]*)")


class Names(NamedTuple):
    """How many states, actions or observations there are, and the `numbers` of their names."""

    size: int
    numbers: dict[str, int]

    def of(self, number: int) -> str:
        return list(self.numbers)[number] if self.numbers else str(number)


class Parser:
    """The contents of a file's `text`. A statement's time is the place of its first word.

    Attributes:
      sets: the states, the actions and, in a POMDP, the observations.
      tables: T, O and R.
      start: [S].
      sign: -1 if the values are costs.
    """

    def __init__(self, text: str) -> None:
        self._text = _spaced(text)
        self._words, self._at = self._text.split(), 0
        self.sets: dict[str, Names] = {}
        self.tables: dict[str, Overrides] = {}
        self.sign, self._start, self._spelt_out = 1, np.zeros(0), 0
        while self._at < len(self._words):
            self._statement()
        self._begin_tables()

    @property
    def start(self) -> np.ndarray:
        n_states = self._set("states").size
        return self._start if len(self._start) else np.full(n_states, 1 / n_states)

    def line(self, time: float) -> int:
        """The line that holds a word."""
        counts = np.cumsum([len(line.split()) for line in self._text.split("\n")])
        return int(counts.searchsorted(min(int(time), counts[-1] - 1), "right")) + 1

    def _fail(self, message: object, time: int | None = None) -> NoReturn:
        raise ValueError(f"line {self.line(self._at - 1 if time is None else time)}: {message}")

    def _next(self) -> str:
        self._at += 1
        if self._at > len(self._words):
            self._fail("the file ends in the middle of a statement")
        return self._words[self._at - 1]

    def _skip(self, word: str) -> bool:
        """Pass the next word, if it is `word`."""
        found = self._at < len(self._words) and self._words[self._at] == word
        self._at += found
        return found

    def _rest(self) -> list[str]:
        """The words up to the next statement."""
        words, first = self._words, self._at
        while self._at < len(words) and words[self._at + 1 : self._at + 2] != [":"]:
            if words[self._at : self._at + 3] in _LISTED_STARTS:
                break
            self._at += 1
        if self._at == first:
            self._fail("nothing follows the colon")
        return words[first : self._at]

    def _choice(self, kind: str, word: str, options: Sequence[str]) -> str:
        try:
            return one_of(kind, word, options)
        except ValueError as error:
            self._fail(error)

    def _statement(self) -> None:
        time, word = self._at, self._next()
        if word not in _KEYWORDS:
            if _is_number(word):
                self._fail(f"{word} is one number more than the statement before it takes")
            self._choice("keyword", word, _KEYWORDS)
        mode = next((m for m in ("include", "exclude") if word == "start" and self._skip(m)), None)
        if not self._skip(":"):
            self._fail(f"{word} must be followed by a colon")
        if word in _AXES:
            self._entry(word, time)
        elif word in _SETS:
            self._declare(word, time)
        elif word == "start":
            self._start = self._read_start(mode, time)
        elif word == "values":
            self.sign = _SIGNS[self._choice("kind of values", self._next().lower(), list(_SIGNS))]
        else:
            self._numbers(1)

    def _declare(self, kind: str, time: int) -> None:
        if kind in self.sets or self.tables:
            self._fail(f"{kind} must be declared once, above the tables", time)
        words = self._rest()
        numbers = {word: i for i, word in enumerate(words)}
        counted = len(words) == 1 and _is_number(words[0])
        size = (_whole(words[0]) or 0) if counted else len(words)
        if not 1 <= size <= MAX_STATES:
            self._fail(f"the number of {kind} must be whole, from 1 to {MAX_STATES:,}", time)
        if len(numbers) < len(words) or "*" in numbers or ":" in numbers:
            self._fail(f"each of the {kind} must have a name of its own", time)
        if not counted and any(_is_number(w) and _whole(w) != i for w, i in numbers.items()):
            self._fail(f"{kind} takes one count, or names, which cannot be numbers", time)
        self.sets[kind] = Names(size, {} if counted else numbers)

    def _set(self, kind: str) -> Names:
        if kind not in self.sets:
            self._fail(f"there is no `{kind}:` above this")
        return self.sets[kind]

    def _index(self, kind: str, word: str) -> int:
        size, numbers = self.sets.get(kind) or (1, {})
        number = numbers.get(word)
        if number is not None or word == "*":
            return ANY if number is None else number
        if (number := _whole(word)) is None or number >= size:
            if numbers and number is None:
                self._choice(kind[:-1], word, list(numbers)[:1000])
            self._fail(f"{word!r} is not one of the {kind}, which run from 0 to {size - 1}")
        return number

    def _numbers(self, count: int) -> list[float]:
        words, first = self._words[self._at : self._at + count], self._at
        self._at += len(words)
        try:
            values = list(map(float, words))
            if len(values) == count and all(map(math.isfinite, values)):
                return values
        except ValueError:
            pass
        found = next((i for i, word in enumerate(words) if not _is_number(word)), len(words))
        there = f"{words[found]!r}" if found < len(words) else "the end of the file"
        return self._fail(
            f"found {there} in the place of number {found + 1:,} of {count:,}", first + found
        )

    def _read_start(self, mode: str | None, time: int) -> np.ndarray:
        n_states, first, words = self._set("states").size, self._at, self._rest()
        if mode is None and words == ["uniform"]:
            return np.full(n_states, 1 / n_states)
        one_state = len(words) == 1 and (_whole(words[0]) or 0) < n_states and words[0].isdigit()
        if mode is None and not one_state and _is_number(words[0]):
            if len(words) != n_states:
                self._fail(f"start has {len(words):,} numbers for {n_states:,} states", time)
            self._at = first
            chances = np.array(self._numbers(n_states))
            try:
                return distributions("start", chances).toarray()[0]
            except ValueError as error:
                self._fail(error, time)
        listed = np.zeros(n_states, bool)
        for self._at, word in enumerate(words, first + 1):
            listed[slice(None) if word == "*" else self._index("states", word)] = True
        if not (chosen := listed ^ (mode == "exclude")).any():
            self._fail("start excludes every state", time)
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

    def _entry(self, name: str, time: int) -> None:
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
            table.write((*head, *[ANY] * len(tail)), 1 / tail[-1], time)
        elif name != "R" and len(tail) == 2 and tail[0] == tail[1] and self._skip("identity"):
            self._fill(table, head, [np.arange(tail[0])] * 2, np.ones(tail[0]), time)
        elif name == "T" and len(tail) == 1 and self._skip("reset"):
            self._fill(table, head, np.nonzero(self.start), self.start[self.start > 0], time)
        else:
            values = self._numbers(math.prod(tail))
            if name != "R" and min(values) < 0:
                place = self._at - len(values) + values.index(min(values))
                self._fail(f"{min(values):g} is not a probability", place)
            if len(values) == 1:
                table.write((*head, *[0] * len(tail)), values[0], time)
            else:
                block = np.reshape(values, tail)
                self._fill(table, head, block.nonzero(), block[block != 0], time)

    def _at_index(self, kind: str) -> bool:
        """Whether one of the `kind` comes next, as some files put a colon before the values too."""
        word, after = [*self._words[self._at : self._at + 2], "", ""][:2]
        if kind not in self.sets:  # an MDP's rewards may leave out the observation
            return not _is_number(word) or _is_number(after)
        if word in self.sets[kind].numbers or word.isdecimal():
            return True
        return not (word in _SHORTHANDS or _is_number(word))

    def _fill(
        self,
        table: Overrides,
        head: list[int],
        tail: Sequence[np.ndarray],
        values: np.ndarray,
        time: int,
    ) -> None:
        self._spelt_out += len(values)
        check_size("the file's tables", (self._spelt_out,), MAX_ENTRIES)
        table.fill(head, tail, values, time)


def _spaced(text: str) -> str:
    """`text` without comments, and with spaces around each number, colon and star. Lines stay."""
    text = re.sub(r"#.*", "", text).replace(":", " : ").replace("*", " * ")
    text = text.replace("\N{MINUS SIGN}", "-")
    names = set(" ".join(_DECLARED.findall(text)).split())  # which may look like 1-2, or be a sign
    text = _JOINED.sub(
        lambda found: (
            found[0] if found[0] in names else re.sub(r"(?<![eE])(?=[-+])", " ", found[0])
        ),
        text,
    )
    return _APART.sub(lambda found: found[0] if found[1] in names else found[2] + found[1], text)


def _is_number(word: str) -> bool:
    try:
        return math.isfinite(float(word))
    except ValueError:
        return False


def _whole(word: str) -> int | None:
    return int(word) if word.isdecimal() and len(word) < 19 else None
