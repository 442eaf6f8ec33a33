"""The JSON records on Kafka and over HTTP."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from optimizer.limits import MAX_ARMS, MAX_COUNT, MAX_NAME_LENGTH, MAX_SEQ, MAX_SLOTS, MAX_VALUE, Name

Count = Annotated[int, Meta(ge=-MAX_COUNT, le=MAX_COUNT)]
Eligible = Annotated[tuple[Name, ...], Meta(max_length=MAX_ARMS)]
Slot = Annotated[int, Meta(ge=1, le=MAX_SLOTS)]
Group = Literal["bandit", "holdout"]
# Only the features that the experiment declares are read.
Context = dict[str, Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] | int | bool | None]


class Request(Struct, tag="request", gc=False, omit_defaults=True):
    """Asks which ad to show for one view, or with `slots` for several places on one page."""

    experiment: Name
    id: Name
    eligible: Eligible | None = None
    user: Name | None = None
    context: Context | None = None
    slots: Slot | None = None


class Observation(Struct, gc=False, omit_defaults=True, kw_only=True):
    """Something that happened. A record replayed from a file counts once per `source` and `seq`."""

    ts: int | float | None = None
    source: Name | None = None
    seq: Annotated[int, Meta(ge=0, le=MAX_SEQ)] | None = None


class Impression(Observation, tag="impression"):
    """An ad was shown. A decision brings `audience`; an ad that something else chose may give `eligible` and `user`."""

    experiment: Name
    id: Name
    arm: Name
    probability: Annotated[float, Meta(ge=0, le=1)] | None = None
    group: Group | None = None
    decided_at: int | None = None
    audience: Name | None = None
    context: Context | None = None
    slot: Slot | None = None
    sticky: bool | None = None
    eligible: Eligible | None = None
    user: Name | None = None


class Click(Observation, tag="click"):
    """The ad shown for this id was clicked. With no `experiment`, the id alone finds the impression."""

    id: Name
    experiment: Name | None = None
    value: Annotated[float, Meta(ge=0, le=MAX_VALUE)] | None = None


class Conversion(Observation, tag="conversion"):
    """The view with this id led to a purchase or a sign-up. Each `order` counts once; a negative value is a refund."""

    id: Name
    experiment: Name | None = None
    order: Name | None = None
    value: Annotated[float, Meta(ge=-MAX_VALUE, le=MAX_VALUE)] | None = None


class Totals(Observation, tag="totals"):
    """Many impressions of one ad, with their clicks, conversions and summed value. Needs a `source`.

    A `correction` is the difference from totals that were sent before, so its figures may be negative.
    """

    experiment: Name
    arm: Name
    impressions: Count
    clicks: Count
    value: Annotated[float, Meta(ge=-MAX_COUNT, le=MAX_COUNT)] | None = None
    conversions: Count = 0
    context: Context | None = None
    correction: bool = False

    @property
    def id(self) -> str:
        return f"{self.seq} {self.source}"


Outcome = Click | Conversion
Event = Impression | Outcome | Totals
Message = Request | Event


class Decision(Struct, gc=False, omit_defaults=True):
    """The answer to a request: an arm and its true probability, or no arm and a reason."""

    experiment: str
    id: str
    arm: str | None
    probability: float | None = None
    group: Group | None = None
    decided_at: int | None = None
    audience: str | None = None
    context: Context | None = None
    slot: int | None = None
    request: str | None = None
    sticky: bool = False
    data: dict[str, Any] | None = None
    impression_url: str | None = None
    click_url: str | None = None
    reason: str | None = None
    stale: bool = False


class Rejection(Struct, omit_defaults=True):
    """A record that could not be used. `size` is its whole length.

    `record` holds its first 64 KiB, or for a record of a `source` only the fields that the source maps.
    """

    reason: str
    detail: str
    experiment: str | None
    topic: str
    topic_id: str
    partition: int
    offset: int
    timestamp: int
    size: int
    record: bytes | None
    source: str = ""
