"""Turns a column's cells into arrays, a block at a time. A bad cell is named by line, column and value."""

import re
import unicodedata
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from optimizer.errors import AdbanditError
from optimizer.limits import MAX_ARMS, MAX_NAME_LENGTH
from producer.files.cells import restore
from producer.files.table import Block, Table, listed, quoted

T = TypeVar("T")
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.int32]

BLANKS = frozenset(["", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n"])
YES = re.compile(r"1([.,]0+)?(e\+?0+)?|true|t|yes|y|wahr|ja|vrai|oui|verdadero|s[ií]|click(ed)?")
NO = re.compile(r"0([.,]0+)?(e\+?0+)?|false|f|no|n|falsch|nein|faux|non|falso|not? ?click(ed)?")


class BadCell(Exception):
    """Says what is wrong with a cell, in words that follow its value."""


def is_blank(cell: str) -> bool:
    return cell.strip().casefold() in BLANKS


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
        return AdbanditError(
            f"line {block.lines[row]}, column {quoted(name) if name else self.index + 1}: "
            f"{quoted(cell) if cell.strip() else 'a blank cell'} {problem}."
        )

    def require(self, block: Block, good: Flags, problem: str) -> None:
        if not good.all():
            raise self.error(block, int(good.argmin()), problem)

    def convert(self, block: Block, cells: list[str], parse: Callable[[str], T]) -> list[T]:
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
        plain = "'" not in joined and " " not in joined and joined.isprintable()
        return cells if plain and max(map(len, cells)) <= MAX_NAME_LENGTH else self.convert(block, cells, text)


class Arms:
    """Numbers ads in the order of their first appearance."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def code(self, cell: str) -> int:
        name = unicodedata.normalize("NFC", text(cell))
        if not name:
            raise BadCell("names no ad")
        if name not in self.codes and len(self.codes) == MAX_ARMS:
            raise BadCell(f"is one ad more than the limit of {MAX_ARMS:,}")
        return self.codes.setdefault(name, len(self.codes))

    def notices(self) -> list[str]:
        spellings: dict[str, list[str]] = {}
        for name in self.codes:
            plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip(".\0")
            spellings.setdefault(" ".join(plain.split()), []).append(name)
        alike = [name for names in spellings.values() if len(names) > 1 for name in names]
        return [f"{listed(alike)} are spelled almost alike, but count as separate ads."] if alike else []


class ArmColumn(Column):
    def __init__(self, table: Table, index: int) -> None:
        super().__init__(table, index)
        self.arms = Arms()
        self._known: dict[str, int] = {}

    def read(self, block: Block) -> Codes:
        cells = self.cells(block)
        try:
            return np.fromiter(map(self._known.__getitem__, cells), np.int32, len(cells))
        except KeyError:
            codes = self.convert(block, cells, self.arms.code)
            self._known.update(zip(cells, codes, strict=True))
            return np.array(codes, np.int32)
