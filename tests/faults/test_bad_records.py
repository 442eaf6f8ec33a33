"""One bad record never stalls a partition and never vanishes."""

import base64
import json
import time

from tests.support.cluster import click, impression, request
from tests.support.oracle import answers, assert_exact
from tests.support.traffic import ARMS


def with_raw(message, key, text):
    return (json.dumps(message)[:-1] + f', "{key}": {text}}}').encode()


BAD = [
    (b"\xff\xfe", "invalid_json"),
    (None, "empty"),
    (b"[]", "invalid_field"),
    (b'{"type": "click", "experiment": "ads", "id": "\xff"}', "invalid_json"),
    (impression("x", "a") | {"id": 7.5}, "invalid_field"),
    (impression("x" * 257, "a"), "invalid_field"),
    (impression("x", "a") | {"type": "view"}, "invalid_field"),
    (with_raw(click("x"), "value", "NaN"), "invalid_json"),
    (with_raw(click("x"), "value", "Infinity"), "invalid_json"),
    (with_raw(click("x"), "value", "1e999"), "invalid_field"),
    (click("x", value=-1), "invalid_field"),
    (impression("x", "a", ts=int(time.time())), "invalid_time"),
    (impression("x", "a", ts=7_258_118_400_000), "invalid_time"),
    (with_raw(impression("x", "a") | {"id": 7}, "extra", "[" * 32_000 + "]" * 32_000), "invalid_json"),
    (impression("x", "a", padding="x" * 500_000), "too_large"),
    (impression("x", "d"), "unknown_arm"),
    (impression("x", "a", experiment="other"), "unknown_experiment"),
    (request("bad request", eligible="a"), "invalid_field"),
]


def test_each_bad_record_is_rejected_between_two_that_count(ads):
    messages = [impression("first", "a")]
    for number, (record, _) in enumerate(BAD):
        messages += [record, impression(number, "b")]
    ads.send(messages, partition=0)
    ads.drain()
    assert assert_exact(ads, ARMS)["impressions"] == len(BAD) + 1
    rejections = json.loads(ads.run("rejected", "--json").stdout)
    assert [(rejection["offset"], rejection["reason"]) for rejection in rejections] == [
        (2 * number + 1, reason) for number, (_, reason) in enumerate(BAD)
    ]
    assert base64.b64decode(rejections[0]["record"]) == b"\xff\xfe"
    (oversized,) = (rejection for rejection in rejections if rejection["reason"] == "too_large")
    assert len(base64.b64decode(oversized["record"])) == 65536 < oversized["size"]
    assert answers(ads) == {"bad request": [None]}
    assert "has no arm named 'd'" in ads.run("rejected").stdout


def test_a_reject_sent_again_counts_once_even_through_a_rebuild(ads):
    ads.send([impression(1, "d"), click(1), b"junk"], partition=0)
    ads.drain()
    assert ads.run("rejected", "--resend").stdout == "Sent 0 again. 2 still cannot be used.\n"
    ads.apply(ads={"arms": [*ARMS, "d"]})
    for _ in range(2):
        assert ads.run("rejected", "--resend").stdout == "Sent 1 again. 1 still cannot be used.\n"
    ads.drain()
    before = ads.report("ads")
    assert (before["impressions"], before["clicks"], before["events"]["rejected"]) == (1, 1, 1)
    ads.run("rebuild")
    after = ads.report("ads")
    assert all(after[key] == before[key] for key in ("impressions", "clicks", "events", "namespace_rejected"))
