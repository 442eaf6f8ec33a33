"""Columns whose cells mean different things in different countries: 7/10/2020, or 1.234."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from producer.files.columns import BadCell, Column, Floats, is_blank
from producer.files.table import Block, Table


class ConventionColumn(Column, ABC):
    """One convention holds for a whole column. A cell that fits only one convention settles which."""

    def __init__(self, table: Table, index: int, conventions: list[str]) -> None:
        super().__init__(table, index)
        self.conventions = conventions

    @abstractmethod
    def quick(self, cells: list[str]) -> Floats:
        """Reads the commonest spelling at C speed. Raises ValueError on any other."""

    @abstractmethod
    def parse(self, cell: str, convention: str) -> float:
        """Raises BadCell if the cell makes no sense under this convention."""

    @abstractmethod
    def break_tie(self, cell: str) -> str:
        """The convention to use where no cell settles it. Raises BadCell if only the user can say."""

    def read(self, block: Block) -> Floats:
        """A blank cell becomes NaN."""
        cells = self.cells(block)
        with suppress(ValueError):
            if all(cells):
                return self.quick(cells)
            values = np.full(len(cells), np.nan)
            if filled := list(filter(None, cells)):
                values[np.frombuffer(bytes(map(bool, cells)), np.bool_)] = self.quick(filled)
            return values
        return np.array(self.convert(block, cells, self._settled), np.float64)

    def _settled(self, cell: str) -> float:
        if is_blank(cell):
            return math.nan
        if len(self.conventions) == 1:
            return self.parse(cell, self.conventions[0])
        readings = self._narrow(cell)
        if len(readings) == 1:
            return readings.pop()
        if not self._look_ahead():
            self.conventions = [self.break_tie(cell)]
        return self._settled(cell)

    def _narrow(self, cell: str) -> set[float]:
        readings, problems = {}, []
        for convention in self.conventions:
            try:
                readings[convention] = self.parse(cell, convention)
            except BadCell as problem:
                problems.append(problem)
        if not readings:
            raise problems[0]
        self.conventions = list(readings)
        return set(readings.values())

    def _look_ahead(self) -> bool:
        for block in self.table.blocks():
            for cell in dict.fromkeys(self.cells(block)):
                with suppress(BadCell):
                    self._narrow(cell)
                if len(self.conventions) == 1:
                    return True
        return False
