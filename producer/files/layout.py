"""Settles a table's shape and which column plays which role, or asks."""

from dataclasses import dataclass, field
from functools import cached_property

from optimizer.errors import AdbanditError
from producer.files.columns import is_blank, is_flag, names_no_ad
from producer.files.guesses import guess_columns
from producer.files.header import columns_named
from producer.files.names import PERIOD_START, ROLES, Names, squashed
from producer.files.options import NO_COLUMN, FileOptions, Shape, Unclear
from producer.files.table import Block, Table, listed, quoted

NEEDED = {"matrix": [], "log": ["arm", "click"], "totals": ["arm", "impressions", "click"]}
OPTIONAL = {
    "matrix": ["user"],
    "log": "time id user value conversions probability impressions slot group sticky audience".split(),  # noqa: SIM905
    "totals": ["time", "end", "value", "conversions", "test"],
}
# Where several columns fit one of these roles, the first is taken and named in the description.
FIRST_WILL_DO = {"matrix": ["user"], "log": ["user", "conversions"], "totals": ["time", "end", "value", "conversions"]}
NOUNS = {"arm": "ad", "click": "clicks"}
CONTEXT_PREFIX = "context."


@dataclass(frozen=True)
class Layout:
    table: Table
    options: FileOptions
    sample: Block
    # Says where it chose between columns.
    notices: list[str] = field(default_factory=list)

    @cached_property
    def features(self) -> dict[str, int]:
        """Each feature's column: those that `--context` names, or else those with a name like `context.device`."""
        names = [self.name(index) for index in range(len(self.table.header))]
        size = len(CONTEXT_PREFIX)
        marked = {name[size:]: i for i, name in enumerate(names) if name[:size].lower() == CONTEXT_PREFIX}
        if self.options.context == (NO_COLUMN,):
            return {}
        named = {f: marked[f] if f in marked else self._named_by("--context", f)[0] for f in self.options.context}
        return named or marked

    def shape(self) -> Shape:
        if self.options.shape:
            return self.options.shape
        if self._claims("impressions"):
            # An export holds both single impressions and totals.
            counts = set(self.sample.column(self._claims("impressions")[0]))
            return "log" if self._claims("probability") and (self._claims("id") or counts == {"1"}) else "totals"
        # A matrix may name its ads 'Ad (blue)' and 'Ad (red)', or 'Headline 1' and 'Headline 2'.
        ads = self._claims("arm")
        numbered = len(ads) == 1 and self.name(ads[0])[-1:].isdigit()
        outcomes = (len(ads) > 1 or numbered) and all(is_flag(self.sample.rows[0][index]) for index in ads)
        return "log" if self._claims("click") or (ads and not outcomes) else "matrix"

    def roles(self, shape: Shape) -> dict[str, int]:
        """Each role's column. Those that options name are placed first, and no column gets two roles."""
        wanted = NEEDED[shape] + OPTIONAL[shape]
        for role in ROLES:
            if role not in wanted and self.options.column(role) not in (None, NO_COLUMN):
                raise AdbanditError(f"--{role}-column does not apply to the shape '{shape}'. See --shape.")
        chosen: dict[str, int] = {}
        for role in sorted(wanted, key=lambda role: self.options.column(role) is None):
            if claims := [index for index in self._claims(role) if index not in chosen.values()]:
                chosen[role] = self._one_of(role, claims, shape)
        if missing := [role for role in NEEDED[shape] if role not in chosen]:
            nouns = " or the ".join(NOUNS.get(role, role) for role in missing)
            raise self.ask(f"no column is clearly the {nouns}", chosen)
        if "time" not in chosen or not PERIOD_START.match(self.name(chosen["time"])):
            chosen.pop("end", None)
        if "group" not in chosen:
            # Outside an export, an 'Audience' is the advertiser's own word.
            chosen.pop("audience", None)
        return {role: chosen[role] for role in wanted if role in chosen}

    def described(self, roles: dict[str, int]) -> str:
        parts = [f"{NOUNS.get(role, role)} in {quoted(self.name(index))}" for role, index in roles.items()]
        features = [f"context in {listed([self.name(index) for index in self.features.values()])}"]
        return ", ".join(parts + features * bool(self.features))

    def name(self, index: int) -> str:
        return self.table.header[index].strip()

    def named(self, name: str) -> int | None:
        return next((i for i, cell in enumerate(self.table.header) if squashed(cell) == name), None)

    def fitting(self, names: Names) -> list[int]:
        """The columns that have one of these names, and cells to go with it."""
        found = []
        for index, name in enumerate(self.table.header):
            if names.match(name):
                cells = [cell for cell in self.sample.column(index) if not is_blank(cell)]
                if 2 * sum(bool(names.fits(cell)) for cell in cells) >= len(cells):
                    found.append(index)
        return found

    def ask(self, problem: str, chosen: dict[str, int]) -> Unclear:
        others = {role: claims[0] for role in ("time", "id", "user", "value") if (claims := self._claims(role))}
        guesses = guess_columns(self.table.header, self.sample, others | chosen)
        return Unclear(
            f"{problem}. The header on line {self.table.header_line} has {listed(self.table.header, 30)}. "
            f"For a log or totals, choose with {', '.join(f'--{role}-column' for role in guesses)}; "
            "for one column per ad, pass --shape matrix. If the columns are split wrongly, pass --delimiter.",
            {f"{role}_column": name for role, name in guesses.items()},
        )

    def _claims(self, role: str) -> list[int]:
        """The columns with the strongest claim to a role."""
        if (wanted := self.options.column(role)) is not None:
            return [] if wanted == NO_COLUMN else self._named_by(f"--{role}-column", wanted)
        ranks = [self.fitting(names) for names in ROLES[role]]
        if role != "user":
            ranks = [[index for index in rank if index not in self.features.values()] for rank in ranks]
        if role == "arm":
            ranks[:0] = [[i for i in rank if not all(map(names_no_ad, self.sample.column(i)))] for rank in ranks]
        return next(filter(None, ranks), [])

    def _named_by(self, option: str, name: str) -> list[int]:
        if found := columns_named(name, self.table.header):
            return found
        raise AdbanditError(f"{option} {quoted(name)} is not among the columns: {listed(self.table.header, 30)}.")

    def _one_of(self, role: str, claims: list[int], shape: Shape) -> int:
        # Brackets mark a variant of the plain column, as in 'Clicks (Compare to)'.
        plain = [index for index in claims if "(" not in self.name(index)]
        if len(plain) == 1 and role != "arm":
            claims = plain
        if role == "arm" and len(claims) > 1:
            claims = self._ads_by_name(claims, shape)
        if len(claims) > 1 and role not in FIRST_WILL_DO[shape]:
            names = [self.name(index) for index in claims]
            raise Unclear(
                f"the {NOUNS.get(role, role)} could be in any of {listed(names)}. Choose with --{role}-column.",
                {f"{role}_column": names[0]},
            )
        if role == "click" and self.options.click_column is None:
            others = {index for names in ROLES[role][:2] for index in self.fitting(names)} - {claims[0]}
            if others:
                self._say_chosen(role, claims[0], sorted(others))
        return claims[0]

    def _ads_by_name(self, claims: list[int], shape: Shape) -> list[int]:
        """A platform's report has several columns for one ad, and its name is the one that people know."""
        names = [i for i in claims if not squashed(self.name(i)).endswith("id") and not self.name(i).startswith("ID")]
        if len(claims) == 2 and len(names) == 1 and self._pair_off(claims):
            return names
        if shape != "totals":
            return claims
        best = min(names or claims, key=lambda index: squashed(self.name(index)) not in ("ad", "adname"))
        self._say_chosen("arm", best, [index for index in claims if index != best])
        return [best]

    def _pair_off(self, columns: list[int]) -> bool:
        """Whether the two columns' cells go together one to one."""
        pairs: set[tuple[str, str]] = set()
        for block in self.table.blocks():
            pairs.update(filter(all, zip(*map(block.column, columns), strict=True)))
            if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)) or len(pairs) > 10_000:
                return False
        return True

    def _say_chosen(self, role: str, chosen: int, others: list[int]) -> None:
        self.notices.append(
            f"Took the {NOUNS[role]} from {quoted(self.name(chosen))}, and not from "
            f"{listed([self.name(index) for index in others])}. Choose with --{role}-column."
        )
