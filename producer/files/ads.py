"""The column that names the ad."""

import re
import unicodedata

import numpy as np

from optimizer.limits import MAX_ARMS
from producer.files.columns import BadCell, Codes, Column, names_no_ad, refuse_rounded, text
from producer.files.layout import Layout
from producer.files.names import AD, HEADLINE, ITEM, ROLES
from producer.files.table import Block, listed, quoted

NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")
INVISIBLE = re.compile("[\0\u200b\u2060\ufeff]")


class TooManyAds(BadCell):
    pass


def usual_spelling(name: str) -> str:
    """Names that nobody could tell apart on a screen are one name."""
    return unicodedata.normalize("NFC", NO_BREAK_SPACE.sub(" ", INVISIBLE.sub("", name)))


class Arms:
    """Numbers ads in the order of their first appearance."""

    def __init__(self) -> None:
        self.codes: dict[str, int] = {}

    def code(self, cell: str) -> int:
        name = text(usual_spelling(cell))
        if not name or names_no_ad(cell):
            raise BadCell("names no ad")
        refuse_rounded(name, "ads")
        if name not in self.codes and len(self.codes) == MAX_ARMS:
            raise TooManyAds(f"is one ad more than the limit of {MAX_ARMS:,}")
        return self.codes.setdefault(name, len(self.codes))

    def notices(self) -> list[str]:
        spellings: dict[str, list[str]] = {}
        for name in self.codes:
            plain = unicodedata.normalize("NFKC", name).casefold().removesuffix(".0").rstrip(".\0")
            spellings.setdefault(" ".join(plain.split()), []).append(name)
        alike = [name for names in spellings.values() if len(names) > 1 for name in names]
        return [f"{listed(alike)} are spelled almost alike, but count as separate ads."] if alike else []


class ArmColumn(Column):
    """Where a row has no name for its ad, as with Google's newer ads, another of its cells stands in."""

    def __init__(self, layout: Layout, index: int) -> None:
        super().__init__(layout.table, index)
        self.arms = Arms()
        self._layout = layout
        self._known: dict[str, int] = {}
        self._others = [i for names in ROLES["arm"] for i in layout.fitting(names) if i != index]
        self._of_one_ad = {i for names in (AD, ITEM, HEADLINE) for i in layout.fitting(names)}
        self._stood_in: set[int] = set()

    def cells(self, block: Block) -> list[str]:
        cells = block.column(self.index)
        if not self._others or not any(map(names_no_ad, set(cells))):
            return cells
        return [self.of_row(row) for row in block.rows]

    def of_row(self, row: list[str]) -> str:
        cell = row[self.index]
        if names_no_ad(cell):
            for index in self._others:
                # Dashes mean 'does not apply'. An empty cell beside a campaign's name may be that campaign's subtotal.
                if not names_no_ad(row[index]) and (index in self._of_one_ad or cell.strip()):
                    self._stood_in.add(index)
                    return row[index]
        return cell

    def read(self, block: Block) -> Codes:
        cells = self.cells(block)
        try:
            return np.fromiter(map(self._known.__getitem__, cells), np.int32, len(cells))
        except KeyError:
            codes = self.convert(block, cells, self._code)
            self._known.update(zip(cells, codes, strict=True))
            return np.array(codes, np.int32)

    def notices(self) -> list[str]:
        names = [self._layout.name(index) for index in sorted(self._stood_in)]
        stood_in = f"Ads with no {quoted(self._layout.name(self.index))} are named by {listed(names)}."
        return [stood_in] * bool(names) + self.arms.notices()

    def _code(self, cell: str) -> int:
        try:
            return self.arms.code(cell)
        except TooManyAds as problem:
            if (index := next(filter(self._would_do, self._others), None)) is None:
                raise
            name = self._layout.name(index)
            raise BadCell(
                f"{problem}. {quoted(name)} has fewer: choose it with --arm-column", arm_column=name
            ) from None

    def _would_do(self, index: int) -> bool:
        names: set[str] = set()
        for block in self.table.blocks():
            names.update(cell for cell in block.column(index) if not names_no_ad(cell))
            if len(names) > MAX_ARMS:
                return False
        return len(names) > 1
