"""What a user can say about a file that the file leaves open."""

from dataclasses import dataclass
from typing import Literal

from optimizer.errors import AdbanditError

Shape = Literal["matrix", "log", "totals"]

# In place of a column's name: do without that column.
NO_COLUMN = "none"


@dataclass(frozen=True)
class FileOptions:
    shape: Shape | None = None
    arm_column: str | None = None
    click_column: str | None = None
    impressions_column: str | None = None
    time_column: str | None = None
    id_column: str | None = None
    user_column: str | None = None
    value_column: str | None = None
    conversions_column: str | None = None
    slot_column: str | None = None
    probability_column: str | None = None
    test_column: str | None = None
    context: tuple[str, ...] = ()
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def column(self, role: str) -> str | None:
        return getattr(self, f"{role}_column", None)


class Unclear(AdbanditError):
    """Only the user can say how to go on. `choices` maps each option that is needed to its likeliest value."""

    def __init__(self, message: str, choices: dict[str, str]) -> None:
        super().__init__(message)
        self.choices = choices
