"""An experiment: what the user defined, and what has happened to it since."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, reduce
from operator import xor
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from optimizer.experiments.durations import parse_duration
from optimizer.limits import MAX_ARMS, MAX_COUNT, MAX_FEATURES, Name
from optimizer.stream.ports import Partition

DEFAULT_POLICY = "auto"
ARM_CODE_BITS = 30
SIGNATURE_BITS = 64
MAX_CAP_VIEWS = 100

Reward = Literal["click", "conversion", "value"]


class FrequencyCap(Struct, frozen=True, forbid_unknown_fields=True):
    """Of each ad, for each user."""

    views: Annotated[int, Meta(ge=1, le=MAX_CAP_VIEWS)]
    per: str


class Ad(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One `[experiments.NAME.ads.AD]` table."""

    data: dict[str, Any] | None = None
    url: str | None = None
    starts: datetime | None = None
    ends: datetime | None = None
    budget: Annotated[int, Meta(ge=0, le=MAX_COUNT)] | None = None


class Definition(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[experiments.NAME]` table."""

    arms: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_ARMS)]
    policy: str = DEFAULT_POLICY
    reward: Reward = "click"
    window: str = "1h"
    grace: str = "24h"
    min_share: Annotated[float, Meta(ge=0, le=1)] = 0.0
    holdout: Annotated[float, Meta(ge=0, le=1)] = 0.0
    context: Annotated[tuple[Name, ...], Meta(max_length=MAX_FEATURES)] = ()
    timezone: str = "UTC"
    conversion_window: str | None = None
    fallback: Name | None = None
    sticky: str | None = None
    frequency_cap: FrequencyCap | None = None
    ads: dict[Name, Ad] = {}


class Change(Struct, frozen=True):
    """One line of an experiment's history. `at` is in epoch milliseconds."""

    at: int
    version: int
    summary: str


def arm_code(arm: str) -> int:
    """An arm's number in stored counts. It comes from the name, so workers need not agree on an order."""
    return xxh3_64_intdigest(arm.encode()) >> (64 - ARM_CODE_BITS)


def _few_bits(arm: str) -> int:
    code = arm_code(arm)
    return 1 << code % 64 | 1 << code // 64 % 64 | 1 << code // 4096 % 64


def token_of(name: str, generation: int) -> str:
    return xxh3_64_hexdigest(name.encode(), generation)


@dataclass(frozen=True)
class Experiment:
    """Immutable: every change makes a new object, so caches can compare by identity."""

    name: str
    definition: Definition
    retired: tuple[str, ...] = ()
    paused: frozenset[str] = frozenset()
    archived: bool = False
    # Each reset or deletion starts a new generation, whose counts are stored apart.
    generation: int = 0
    # Epoch milliseconds. An event's age is measured from this at the earliest, so a new experiment takes old events.
    created_at: int = 0
    # Epoch milliseconds. Ids from before this were kept for a shorter horizon, and may have been forgotten.
    remembers_from: int = 0
    # Epoch milliseconds. When `holdout` last changed, or 0 if it never has.
    holdout_since: int = 0
    # Records below these offsets belong to an earlier generation.
    first_offsets: Mapping[Partition, int] = field(default_factory=dict)
    # The first 64 ads that were ever listed, in order, and features by their place in a cell. Neither ever moves.
    roster: tuple[str, ...] = ()
    feature_places: tuple[str | None, ...] = ()
    # Why this release cannot serve it, where a newer one wrote its definition. Its events still count.
    unsupported: str | None = None
    # Rises with every change. A change may name the version it was made from, and is refused if that has passed.
    version: int = 0
    # The latest changes, oldest first.
    changes: tuple[Change, ...] = ()

    @cached_property
    def arms(self) -> tuple[str, ...]:
        """Every arm that ever ran. Arrays of counts and shares follow this order."""
        fallback = self.definition.fallback
        return tuple(dict.fromkeys((*self.definition.arms, *([fallback] if fallback else []), *self.retired)))

    @cached_property
    def features(self) -> tuple[str | None, ...]:
        """The feature at each place of a cell's context. None marks the place of one that was removed."""
        return self.feature_places or self.definition.context

    @cached_property
    def arm_bits(self) -> dict[str, int]:
        """Each listed ad's part in the signature of an eligible list. The first 64 ads get a bit of their own."""
        own = {arm: 1 << place for place, arm in enumerate(self.roster or self.definition.arms[:SIGNATURE_BITS])}
        return {arm: own.get(arm) or _few_bits(arm) for arm in self.definition.arms}

    @cached_property
    def all_arm_bits(self) -> int:
        return reduce(xor, self.arm_bits.values(), 0)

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
        return token_of(self.name, self.generation)

    @cached_property
    def seed(self) -> int:
        """Makes hashes of ids and users differ between experiments."""
        return int(self.token, 16)

    @cached_property
    def window_ms(self) -> int:
        return parse_duration(self.definition.window)

    @cached_property
    def conversion_window_ms(self) -> int:
        """By default a day, or less where ids are not remembered that long."""
        given = self.definition.conversion_window
        return parse_duration(given) if given else min(parse_duration("1d"), self.horizon_ms)

    @cached_property
    def horizon_ms(self) -> int:
        """How long an id is remembered."""
        longest = max(self.window_ms, parse_duration(self.definition.conversion_window or "0s"))
        return longest + parse_duration(self.definition.grace)

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset(self.definition.arms)

    def status_of(self, arm: str) -> Literal["active", "paused", "retired", "fallback"]:
        if arm not in self._listed:
            return "fallback" if arm == self.definition.fallback else "retired"
        return "paused" if arm in self.paused else "active"


# Holds the count of rejected records that name no known experiment. No real name is empty.
UNCLAIMED = Experiment("", Definition(arms=()))
