"""Settles a table's shape and which column plays which role, or asks."""

from dataclasses import dataclass

from optimizer.errors import AdbanditError
from producer.files.columns import is_flag
from producer.files.header import ROLES, candidates, squashed
from producer.files.options import NO_COLUMN, FileOptions, Shape
from producer.files.table import Block, Table, listed, quoted
from producer.files.times import NO_DATE

NEEDED = {"log": ["arm", "click"], "totals": ["arm", "impressions", "click"]}
OPTIONAL = {"log": ["time", "id", "value", "probability", "impressions"], "totals": ["time", "value", "test"]}
NOUNS = {"arm": "ad", "click": "clicks"}


@dataclass(frozen=True)
class Layout:
    table: Table
    options: FileOptions
    sample: Block

    def shape(self) -> Shape:
        if self.options.shape:
            return self.options.shape
        if self._claims("impressions"):
            # An export holds both single impressions and totals.
            counts = set(self.sample.column(self._claims("impressions")[0]))
            return "log" if self._claims("probability") and (self._claims("id") or counts == {"1"}) else "totals"
        # 'Ad (blue)' and 'Ad (red)' both look like a log's ad column.
        ads = self._claims("arm")
        outcomes = len(ads) > 1 and all(is_flag(self.sample.rows[0][index]) for index in ads)
        return "log" if self._claims("click") or (ads and not outcomes) else "matrix"

    def roles(self, shape: Shape) -> dict[str, int]:
        """Each role's column. Those that options name are placed first, and no column gets two roles."""
        chosen: dict[str, int] = {}
        wanted = NEEDED[shape] + OPTIONAL[shape]
        self.refuse_unused(wanted, shape)
        for role in sorted(wanted, key=lambda role: self.options.column(role) is None):
            claims = [index for index in self._claims(role) if index not in chosen.values()]
            if claims:
                chosen[role] = self._one_of(role, claims)
            elif role in NEEDED[shape]:
                raise self.ask(f"no column is clearly the {NOUNS.get(role, role)}", f"--{role}-column")
        return {role: chosen[role] for role in wanted if role in chosen}

    def refuse_unused(self, wanted: list[str], shape: Shape) -> None:
        for role in ROLES:
            if role not in wanted and self.options.column(role) not in (None, NO_COLUMN):
                raise AdbanditError(f"--{role}-column does not apply to the shape '{shape}'. See --shape.")

    def described(self, roles: dict[str, int]) -> str:
        return ", ".join(f"{NOUNS.get(role, role)} in {quoted(self.name(i))}" for role, i in roles.items())

    def name(self, index: int) -> str:
        return self.table.header[index].strip()

    def named(self, name: str) -> int | None:
        return next((i for i, cell in enumerate(self.table.header) if squashed(cell) == name), None)

    def _claims(self, role: str) -> list[int]:
        wanted = self.options.column(role)
        if wanted == NO_COLUMN:
            return []
        found = candidates(role, self.table.header, self.options)
        if wanted is not None and not found:
            raise AdbanditError(
                f"--{role}-column {quoted(wanted)} is not among the columns: {listed(self.table.header, 30)}."
            )
        if role == "time" and wanted is None:
            return [index for index in found if not self._holds_no_dates(index)]
        return found

    def _holds_no_dates(self, index: int) -> bool:
        cells = list(filter(str.strip, self.sample.column(index)))
        return bool(cells) and all(map(NO_DATE.fullmatch, cells))

    def _one_of(self, role: str, claims: list[int]) -> int:
        if len(claims) == 1:
            return claims[0]
        if role == "arm" and (name := self._name_beside_its_id(claims)) is not None:
            return name
        raise AdbanditError(
            f"the {NOUNS.get(role, role)} could be in any of {listed([self.name(i) for i in claims])}. "
            f"Choose with --{role}-column."
        )

    def _name_beside_its_id(self, claims: list[int]) -> int | None:
        """'Ad name' and 'Ad ID' are no choice at all where they pair off one to one."""
        names = [index for index in claims if not squashed(self.name(index)).endswith("id")]
        if len(claims) != 2 or len(names) != 1:
            return None
        pairs: set[tuple[str, str]] = set()
        for block in self.table.blocks():
            pairs.update(filter(all, zip(*map(block.column, claims), strict=True)))
            if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)) or len(pairs) > 10_000:
                return None
        return names[0]

    def ask(self, problem: str, options: str) -> AdbanditError:
        return AdbanditError(
            f"{problem}. The header on line {self.table.header_line} has {listed(self.table.header, 30)}. "
            f"For a log or totals, choose with {options}; for one column per ad, pass --shape matrix. "
            "If the columns are split wrongly, pass --delimiter."
        )
