"""The JSON records on Kafka and over HTTP, and their limits."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from optimizer.limits import MAX_ARMS, MAX_COUNT, MAX_SEQ, MAX_VALUE, Name

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Group = Literal["bandit", "holdout"]


class Request(Struct, tag="request", gc=False, omit_defaults=True):
    """Asks which ad to show for one view."""

    experiment: Name
    id: Name
    eligible: Annotated[tuple[Name, ...], Meta(max_length=MAX_ARMS)] | None = None
    user: Name | None = None


class Observation(Struct, gc=False, omit_defaults=True, kw_only=True):
    """Something that happened. A record replayed from a file counts once per `source` and `seq`."""

    ts: int | float | None = None
    source: Name | None = None
    seq: Annotated[int, Meta(ge=0, le=MAX_SEQ)] | None = None


class Impression(Observation, tag="impression"):
    """An ad was shown."""

    experiment: Name
    id: Name
    arm: Name
    probability: Annotated[float, Meta(ge=0, le=1)] | None = None
    group: Group | None = None


class Click(Observation, tag="click"):
    """The ad shown for this id was clicked."""

    experiment: Name
    id: Name
    value: Annotated[float, Meta(ge=0, le=MAX_VALUE)] | None = None


class Totals(Observation, tag="totals"):
    """Many impressions of one ad, with their clicks and the clicks' summed value. Needs a `source`."""

    experiment: Name
    arm: Name
    impressions: Count
    clicks: Count
    value: Annotated[float, Meta(ge=0, le=MAX_COUNT)] | None = None


Event = Impression | Click | Totals
Message = Request | Event


class Decision(Struct, gc=False, omit_defaults=True):
    """The answer to a request: an arm and its true probability, or no arm and a reason."""

    experiment: str
    id: str
    arm: str | None
    probability: float | None = None
    group: Group | None = None
    decided_at: int | None = None
    reason: str | None = None
    stale: bool = False


class Rejection(Struct):
    """A record that could not be used. `record` holds its first 64 KiB, and `size` its whole length."""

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
