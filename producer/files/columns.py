"""Turns a column's cells into arrays, a block at a time. A bad cell is named by line, column and value."""

import re
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from optimizer.errors import AdbanditError
from optimizer.limits import MAX_NAME_LENGTH
from producer.files.cells import restore
from producer.files.options import NO_COLUMN, Unclear
from producer.files.table import Block, Table, quoted

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int32]

BLANKS = frozenset(["", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"])
YES = re.compile(r"1([.,]0+)?(e\+?0+)?|true|t|yes|y|wahr|ja|vrai|oui|verdadero|s[ií]|click(ed)?")
NO = re.compile(r"0([.,]0+)?(e\+?0+)?|false|f|no|n|falsch|nein|faux|non|falso|not? ?click(ed)?")
# Some reports write an id as ="123", which keeps a spreadsheet from rounding it.
FORMULA = re.compile(r'="([^"]*)"')
ROUNDED = re.compile(r"\d([.,]\d+)?[Ee]\+[1-9]\d")


class BadCell(Exception):
    """Says what is wrong with a cell, in words that follow its value."""

    def __init__(self, problem: str, **choices: str) -> None:
        """`choices` are the options that would get past it."""
        super().__init__(problem)
        self.choices = choices


def is_blank(cell: str) -> bool:
    return cell.strip().casefold() in BLANKS


def names_no_ad(cell: str) -> bool:
    """Narrower than `is_blank`, since 'None' is a fair name for a control group."""
    return cell.strip() in ("", "-", "--", "–", "—")


def refuse_rounded(name: str, things: str, **choices: str) -> None:
    if ROUNDED.fullmatch(name):
        raise BadCell(
            f"is an id that a spreadsheet has rounded, so {things} can't be told apart. "
            "Download the file again, and don't save it from a spreadsheet",
            **choices,
        )


def flag(cell: str) -> bool:
    word = cell.strip().casefold()
    if YES.fullmatch(word):
        return True
    if NO.fullmatch(word):
        return False
    raise BadCell("does not say whether there was a click. Use 1 or 0, true or false, yes or no")


def is_flag(cell: str) -> bool:
    word = cell.strip().casefold()
    return bool(YES.fullmatch(word) or NO.fullmatch(word))


def text(cell: str) -> str:
    restored = restore(cell)
    name = restored if restored != cell else restore(cell.strip())
    if not cell.startswith("'") and (formula := FORMULA.fullmatch(name)):
        name = formula[1]
    if len(name) > MAX_NAME_LENGTH:
        raise BadCell(f"is longer than {MAX_NAME_LENGTH} characters")
    return name


class Column:
    def __init__(self, table: Table, index: int) -> None:
        self.table = table
        self.index = index

    def cells(self, block: Block) -> list[str]:
        return block.column(self.index)

    def error(self, block: Block, row: int, problem: object) -> AdbanditError:
        name = self.table.header[self.index].strip()
        cell = self.cells(block)[row]
        message = (
            f"line {block.lines[row]}, column {quoted(name) if name else self.index + 1}: "
            f"{quoted(cell) if cell.strip() else 'a blank cell'} {problem}."
        )
        choices = problem.choices if isinstance(problem, BadCell) else {}
        return Unclear(message, choices) if choices else AdbanditError(message)

    def require(self, block: Block, good: Flags, problem: str) -> None:
        if not good.all():
            raise self.error(block, int(good.argmin()), problem)

    def convert[T](self, block: Block, cells: list[str], parse: Callable[[str], T]) -> list[T]:
        """Parses each distinct cell once."""
        parsed = {}
        for cell in dict.fromkeys(cells):
            try:
                parsed[cell] = parse(cell)
            except BadCell as problem:
                raise self.error(block, cells.index(cell), problem) from None
        return list(map(parsed.__getitem__, cells))


class FlagColumn(Column):
    def read(self, block: Block) -> Flags:
        return np.frombuffer(bytes(self.convert(block, self.cells(block), flag)), np.bool_)


class TextColumn(Column):
    def read(self, block: Block) -> list[str]:
        cells = self.cells(block)
        joined = "".join(cells)
        plain = not any(mark in joined for mark in "' =+") and joined.isprintable()
        return cells if plain and max(map(len, cells)) <= MAX_NAME_LENGTH else self.convert(block, cells, self.parse)

    def parse(self, cell: str) -> str:
        return text(cell)


class IdColumn(TextColumn):
    def parse(self, cell: str) -> str:
        refuse_rounded(cell.strip(), "views", id_column=NO_COLUMN)
        return text(cell)


class UserColumn(Column):
    def read(self, block: Block) -> list[str]:
        return self.convert(block, self.cells(block), lambda cell: "" if is_blank(cell) else text(cell))


class FeatureColumn(Column):
    def read(self, block: Block) -> list[str]:
        return self.convert(block, self.cells(block), _feature_value)


def _feature_value(cell: str) -> str:
    """A spreadsheet's TRUE and 1.0 become what an ad server's true and 1 are counted as."""
    value = "" if cell.strip() == "--" else text(cell)
    return value.lower() if value.lower() in ("true", "false") else re.sub(r"^(-?\d+)\.0$", r"\1", value)
