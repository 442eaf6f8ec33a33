"""An experiment: what the user defined, and what has happened to it since."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta, Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from optimizer.experiments.durations import parse_duration
from optimizer.limits import MAX_ARMS, Name

DEFAULT_POLICY = "auto"
LONGEST_WINDOW = "365d"
ARM_CODE_BITS = 30


class Definition(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[experiments.NAME]` table."""

    arms: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_ARMS)]
    policy: str = DEFAULT_POLICY
    reward: Literal["click", "value"] = "click"
    window: str = "1h"
    grace: str = "15m"
    min_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    holdout: Annotated[float, Meta(ge=0, le=1)] = 0.0

    def __post_init__(self) -> None:
        if repeated := [arm for arm, count in Counter(self.arms).items() if count > 1]:
            raise ValueError(f"`arms` lists {repeated[0]!r} twice")
        for key, text in (("window", self.window), ("grace", self.grace)):
            try:
                length = parse_duration(text)
            except ValueError as error:
                raise ValueError(f"`{key}`: {error}") from None
            if not 0 < length <= parse_duration(LONGEST_WINDOW):
                raise ValueError(f"`{key}` must be above zero and at most {LONGEST_WINDOW}")
        if self.min_share * len(self.arms) > 1 + 1e-9:
            raise ValueError(f"`min_share` of {self.min_share} for {len(self.arms)} arms adds up to over 1")


def arm_code(arm: str) -> int:
    """An arm's number in stored counts. It comes from the name, so workers need not agree on an order."""
    return xxh3_64_intdigest(arm.encode()) >> (64 - ARM_CODE_BITS)


@dataclass(frozen=True)
class Experiment:
    """Immutable: every change makes a new object, so caches can compare by identity."""

    name: str
    definition: Definition
    retired: tuple[str, ...] = ()
    paused: frozenset[str] = frozenset()
    archived: bool = False

    @cached_property
    def arms(self) -> tuple[str, ...]:
        """Every arm that ever ran. Arrays of counts and shares follow this order."""
        return self.definition.arms + self.retired

    @cached_property
    def active(self) -> tuple[str, ...]:
        """The arms in rotation."""
        return () if self.archived else tuple(a for a in self.definition.arms if a not in self.paused)

    @cached_property
    def active_columns(self) -> dict[str, int]:
        active = set(self.active)
        return {arm: column for column, arm in enumerate(self.arms) if arm in active}

    @cached_property
    def codes(self) -> dict[str, int]:
        return {arm: arm_code(arm) for arm in self.arms}

    @cached_property
    def token(self) -> str:
        """Stands for the name in Redis keys, where users' text has no place."""
        return xxh3_64_hexdigest(self.name.encode())

    @cached_property
    def seed(self) -> int:
        """Makes hashes of ids and users differ between experiments."""
        return int(self.token, 16)

    @cached_property
    def window_ms(self) -> int:
        return parse_duration(self.definition.window)

    @cached_property
    def horizon_ms(self) -> int:
        """How long an id is remembered."""
        return self.window_ms + parse_duration(self.definition.grace)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.definition.arms)

    def status_of(self, arm: str) -> Literal["active", "paused", "retired"]:
        if arm not in self._listed:
            return "retired"
        return "paused" if arm in self.paused else "active"


# Holds the count of rejected records that name no known experiment. No real name is empty.
UNCLAIMED = Experiment("", Definition(arms=()))
