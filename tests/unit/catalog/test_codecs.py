"""The spellings that adbandit's own messages may use, and the records of sources."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optimizer.errors import Unusable
from optimizer.events.codecs import decode
from optimizer.events.mapping import FieldMapping, Skipped
from optimizer.events.messages import Click, Conversion, Impression, Request
from optimizer.events.sources import source_codec
from optimizer.experiments.definitions import checked_source
from optimizer.experiments.experiment import Definition, Experiment

NOON = 1_772_366_400_000
EXPERIMENTS = {"ads": Experiment("ads", Definition(("a", "7", "caf\u00e9")))}
VIEWS = {
    "topic": "t",
    "type": "impression",
    "where": {"event": ["Ad Viewed", 3]},
    "fields": {"id": "p.id", "experiment": "p.campaign", "arm": "p.ad", "ts": "at", "context": {"device": "d.type"}},
}
ORDERS = {"topic": "t", "type": "conversion", "fields": {"id": "id", "order": "order", "value": "total", "ts": "at"}}
VIEW = {"event": "Ad Viewed", "email": "kim@example.com", "p": {"id": "v", "campaign": "ads", "ad": "a"}}


def own(**fields):
    return decode(json.dumps(fields).encode(), EXPERIMENTS)


def read(table, record):
    value = record if isinstance(record, bytes | None) else json.dumps(record).encode()
    return source_codec(checked_source("s", table), None)(value, EXPERIMENTS)


def test_own_messages_may_use_integers_iso_times_and_any_unicode_form():
    assert own(type="impression", experiment="ads", id=12, arm=7, user="", ts="2026-03-01T13:00:00+01:00") == (
        Impression("ads", "12", "7", ts=NOON)
    )
    assert own(type="request", experiment="ads", id=1, user=9, eligible=[7, "cafe\u0301"]) == (
        Request("ads", "1", ("7", "caf\u00e9"), "9")
    )
    assert own(type="impression", experiment="ads", id="1", arm="a", context='{"os": "ios"}').context == {"os": "ios"}


@pytest.mark.parametrize("depth", [900, 10_000, 32_000])
def test_deep_nesting_is_passed_over_in_an_unknown_field_and_refused_in_a_mapped_one(depth):
    nested = b"[" * depth + b"]" * depth
    assert decode(b'{"type": "click", "id": "v", "extra": %s}' % nested) == Click(id="v")
    for field in (b"order", b"total", b"at"):
        with pytest.raises(Unusable):
            read(ORDERS, b'{"id": "v", "%s": %s}' % (field, nested))


@pytest.mark.parametrize("fields", [{"id": 1.5e17}, {"id": True}, {"id": ""}, {"ts": "03/01/2026"}, {"value": "1,5"}])
def test_what_could_mean_two_things_is_refused_by_name(fields):
    with pytest.raises(Unusable, match=next(iter(fields))):
        own(**{"type": "click", "id": "v"} | fields)


@pytest.mark.parametrize(
    "at",
    [
        *(NOON // 1000, NOON / 1000, NOON, NOON * 1000, NOON * 10**6, str(NOON), "1772366400.0"),
        *("2026-03-01T12:00:00Z", "2026-03-01T12:00:00.000000123Z", "2026-03-01 12:00:00 UTC"),
        *("2026-03-01T07:00:00-0500", "2026-03-01T13:00:00"),
    ],
)
def test_a_time_is_read_however_it_is_written(at):
    assert read(VIEWS | {"timezone": "Europe/Paris"}, VIEW | {"at": at}).ts == NOON


def test_numbers_may_be_text_and_names_may_be_numbers():
    assert read(ORDERS, {"id": 5, "order": 6, "total": "-12.50"}) == Conversion("5", None, "6", -12.5)
    view = {"event": "3", "p": {"id": 5, "campaign": "ads", "ad": 7}, "d": {"type": True}}
    assert read(VIEWS, view) == Impression("ads", "5", "7", context={"device": "true"})


def test_avro_values_are_read_as_their_text_is():
    record = {"id": UUID(int=1), "total": Decimal("9.99"), "at": datetime.fromtimestamp(NOON / 1000, UTC)}
    event = FieldMapping(checked_source("s", ORDERS)).read(record, EXPERIMENTS)
    assert event == Conversion(str(UUID(int=1)), value=9.99, ts=NOON)


def test_json_may_have_a_registrys_frame():
    assert read(VIEWS, b"\0\0\0\0\7" + json.dumps(VIEW).encode()) == read(VIEWS, VIEW) is not None


def test_a_path_may_hold_a_place_in_a_list_or_a_key_with_a_dot():
    table = {"topic": "t", "type": "click", "experiment": "ads", "fields": {"id": r"items.1.ad\.id"}}
    assert read(table, {"items": [{}, {"ad.id": "v"}]}) == Click("v", "ads")


@pytest.mark.parametrize(
    ("table", "record"),
    [
        (VIEWS, VIEW | {"event": "Page Viewed", "p": "another shape"}),
        (VIEWS, VIEW | {"p": {"id": "v"}}),
        (VIEWS, [1, 2]),
        (VIEWS, None),
        (ORDERS, {"id": None, "order": "o", "total": 5}),
    ],
)
def test_a_record_that_is_not_ours_is_skipped(table, record):
    assert read(table, record) is None


@pytest.mark.parametrize(
    ("record", "reason", "detail"),
    [
        (VIEW | {"p": {"id": "v", "campaign": "ads"}}, "invalid_field", "`p.ad` is missing, which gives the `arm`"),
        (VIEW | {"at": {"by": "kim@example.com"}}, "invalid_field", "`ts`, from `at`: Expected an ISO 8601 time"),
        (VIEW | {"p": {"id": "v", "campaign": "theirs"}}, "unknown_experiment", "'theirs'"),
        (json.dumps(VIEW).encode()[:-1], "invalid_json", "truncated"),
    ],
)
def test_a_rejection_names_the_field_and_keeps_nothing_unmapped(record, reason, detail):
    with pytest.raises(Unusable) as refused:
        read(VIEWS, record)
    assert (refused.value.reason, detail in refused.value.detail) == (reason, True)
    assert "kim@" not in refused.value.detail + refused.value.record.decode()


VALUES = st.sampled_from(
    [None, "", "ads", "a", "cafe\u0301", "x" * 300, 3, 7, 2.5, NOON, "12", True, [], {}, {"type": 1}]
)


def objects(**fields):
    return st.fixed_dictionaries({}, optional=fields)


@pytest.mark.parametrize(
    "table",
    [VIEWS, VIEWS | {"experiment": "ads"}, ORDERS, ORDERS | {"fields": {"id": "p.id", "experiment": "p.campaign"}}],
)
@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    extra=objects(at=VALUES, d=VALUES, id=VALUES, order=VALUES, total=VALUES),
    inner=objects(id=VALUES, campaign=VALUES, ad=VALUES),
)
def test_the_shortcut_agrees_with_the_plain_way(table, extra, inner):
    record = VIEW | extra | {"p": VIEW["p"] | inner}

    def outcome(call):
        try:
            found = call()
        except Unusable as unusable:
            return unusable.detail
        return None if isinstance(found, Skipped) else found

    plain = FieldMapping(checked_source("s", table))
    assert outcome(lambda: read(table, record)) == outcome(lambda: plain.read(record, EXPERIMENTS))
