"""Numbers as people write them: 1,234.5, 1.234,5, $2.50, 41%."""

import re
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from optimizer.limits import MAX_COUNT, MAX_SLOTS, MAX_VALUE
from producer.files.columns import BadCell, Floats
from producer.files.conventions import ConventionColumn
from producer.files.table import Table

_NUMBER = r"([+-]?(?:[1-9]\d{{0,2}}(?:(?:{0}\d\d)*{0}\d{{3}})+|\d*))(?:{1}(\d*))?([eE][+-]?\d{{1,3}})?"
SPELLINGS = {
    "point": re.compile(_NUMBER.format(r"[,'’\s]", r"\.")),
    "comma": re.compile(_NUMBER.format(r"[.'’\s]", ",")),
}
_CURRENCY = r"(?:[A-Z]{0,2}[$€£¥￥₹₩₺₽円]|[A-Z]{3}|zł|kr\.?)"
CURRENCY = re.compile(rf"^(-?){_CURRENCY}\s*|\s*{_CURRENCY}$")


@dataclass(frozen=True)
class Quantity:
    noun: str
    most: float
    least: float = 0
    whole: bool = False
    money: bool = False
    # Whether it sums many events, so that 1,234 is far likelier to be thousands than three decimals.
    summed: bool = False


COUNT = Quantity("a whole number", MAX_COUNT, whole=True)
SLOT = Quantity("a slot", MAX_SLOTS, least=1, whole=True)
CONVERSIONS = Quantity("a number of conversions", MAX_COUNT, summed=True)
VALUE = Quantity("a value", MAX_VALUE, least=-MAX_VALUE, money=True)
SUMMED_VALUE = Quantity("a value", MAX_COUNT, least=-MAX_COUNT, money=True, summed=True)
PROBABILITY = Quantity("a probability", 1)


def number(cell: str, decimal: str) -> Decimal | None:
    match = SPELLINGS[decimal].fullmatch(cell)
    if not match or not (match[1].strip("+-") or match[2]):
        return None
    digits = re.sub(r"[^\d-]", "", match[1])
    return Decimal(f"{digits}.{match[2] or 0}{match[3] or ''}")


def _amount(cell: str) -> str:
    """Without its currency, and with a plain minus sign where accountants write (10.00)."""
    return CURRENCY.sub(r"\1", re.sub(r"^\((.*)\)$", r"-\1", cell).replace("−", "-"))


def equals(cell: str, count: int) -> bool:
    """Whether the cell can be read as this count."""
    return any(number(cell.strip(), decimal) == count for decimal in SPELLINGS)


class NumberColumn(ConventionColumn):
    def __init__(self, table: Table, index: int, quantity: Quantity, decimal: str | None) -> None:
        super().__init__(table, index, [decimal] if decimal else list(SPELLINGS))
        self.quantity = quantity

    def quick(self, cells: list[str]) -> Floats:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
        joined = "".join(cells)
        fractions = self.quantity.whole and (values % 1).any()
        if fractions or "_" in joined or not self.quantity.least <= values.min() <= values.max() <= self.quantity.most:
            raise ValueError
        if "." in joined and self.conventions != ["point"]:
            # Where commas part the cells, a point in a price is a decimal point.
            if self.conventions == ["comma"] or self.quantity.whole or self.table.delimiter != ",":
                raise ValueError
            self.conventions = ["point"]
        return values

    def parse(self, cell: str, convention: str) -> float:
        quantity = self.quantity
        cell = _amount(cell.strip()) if quantity.money else cell.strip()
        percent = quantity is PROBABILITY and cell.endswith("%")
        exact = number(cell[:-1].rstrip() if percent else cell, convention)
        if exact is None and not quantity.whole and any(number(cell, other) for other in SPELLINGS):
            raise BadCell(f"does not fit a column with a decimal {convention}. See --decimal")
        value = np.nan if exact is None else float(exact / 100 if percent else exact)
        # Nobody writes a count of one as 1,000.
        if not quantity.least <= value <= quantity.most or (
            quantity.whole and (value % 1 or (convention == "comma" and cell.endswith(",000")))
        ):
            raise BadCell(f"is not {quantity.noun} from {quantity.least:,.0f} to {quantity.most:,.0f}")
        return value

    def break_tie(self, cell: str) -> str:
        if self.quantity.summed and "," in cell and self.table.delimiter != ";":
            return "point"
        raise BadCell(
            "could hold decimals or thousands. Say which with --decimal point or --decimal comma",
            decimal="comma" if self.table.delimiter == ";" else "point",
        )
