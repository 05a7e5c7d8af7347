"""What a Python function does and which outside names it reads, from its bytecode."""

import dis
import hashlib
import itertools
import re
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

# These, and the two forms of a method call, depend on the layout of the source or on its file.
_IGNORED = {"EXTENDED_ARG", "NOP", "PUSH_NULL"}
_SAME = {"LOAD_METHOD": "LOAD_ATTR"}
_GLOBAL = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CLOSED_OVER = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}

# What follows the load of x in `x += 1`, `x[0] += 1` and `x.calls += 1`.
_CONSTANT = r"LOAD_(?:CONST|SMALL_INT) \S+"
_INCREMENT = rf"{_CONSTANT} BINARY_OP \+="
_COUNTING = (
    rf"\S+ (\S+) (?:{_INCREMENT} STORE_(?:GLOBAL|DEREF) \1 "
    rf"|{_CONSTANT} COPY 2 COPY 2 \S+ \S+ {_INCREMENT} |COPY 1 LOAD_ATTR \S+ {_INCREMENT} )"
)


class Read(NamedTuple):
    """A use of `name.attributes[0].attributes[1]...`, where `name` is global or `closed_over`."""

    name: str
    attributes: tuple[str, ...]
    closed_over: bool


class Import(NamedTuple):
    """An import statement, as the arguments of `__import__`."""

    name: str
    fromlist: tuple[str, ...]
    level: int


class Summary(NamedTuple):
    """A code object, together with those of the functions and classes that it defines.

    Attributes:
      digest: of its signature and instructions. Its name, file, lines and docstring do not count.
      reads: its uses of outside names, less those that only add to a counter.
      imports: its import statements.
    """

    digest: str
    reads: tuple[Read, ...]
    imports: tuple[Import, ...]


@lru_cache(4096)
def summary_of(code: CodeType) -> Summary:
    """The summary of `code`, which is the same in every process of one version of Python."""
    instructions = [one for one in dis.get_instructions(code) if one.opname not in _IGNORED]
    listing = [
        f"{_SAME.get(x.opname, x.opname)} {_argument(x, instructions)}" for x in instructions
    ]
    inner = [summary_of(each) for each in code.co_consts if isinstance(each, CodeType)]
    reads = [*_reads(instructions, listing), *(read for each in inner for read in each.reads)]
    imports = [
        Import(one.argval, instructions[i - 1].argval or (), instructions[i - 2].argval)
        for i, one in enumerate(instructions)
        if one.opname == "IMPORT_NAME"
    ]
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_varnames
    return Summary(
        hashlib.sha256(ascii((signature, listing)).encode()).hexdigest(),
        tuple(dict.fromkeys(x for x in reads if x.name in code.co_freevars or not x.closed_over)),
        (*imports, *(one for each in inner for one in each.imports)),
    )


def _argument(instruction: dis.Instruction, instructions: list[dis.Instruction]) -> str:
    value = instruction.argval
    if instruction.opcode in dis.hasjrel:
        return str(sum(other.offset < value for other in instructions))
    if isinstance(value, CodeType):
        return summary_of(value).digest
    if isinstance(value, frozenset):  # whose order differs between processes
        return repr(sorted(map(repr, value)))
    return instruction.argrepr if instruction.opname == "BINARY_OP" else repr(value)


def _reads(instructions: list[dis.Instruction], listing: list[str]) -> Iterator[Read]:
    for i, one in enumerate(instructions):
        if one.opname in _GLOBAL | _CLOSED_OVER and not re.match(
            _COUNTING, " ".join(listing[i : i + 8])
        ):
            chain = itertools.takewhile(
                lambda later: _SAME.get(later.opname, later.opname) == "LOAD_ATTR",
                instructions[i + 1 :],
            )
            yield Read(one.argval, tuple(x.argval for x in chain), one.opname in _CLOSED_OVER)
