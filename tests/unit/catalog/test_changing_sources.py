"""What a running worker makes of sources that come, change and go."""

import json

import pytest

from optimizer.experiments.definitions import Document, checked_source
from optimizer.experiments.errors import Invalid, NotFound
from optimizer.worker.resend import resend_rejected
from optimizer.worker.restore import rebuild
from tests.support.rig import Rig

VIEWS = {"topic": "theirs", "type": "impression", "experiment": "ads", "fields": {"id": "view", "arm": "ad"}}


@pytest.fixture
def rig():
    rig = Rig(ads={"arms": ["a", "b"]})
    rig.log.create("theirs", 1, {})
    return rig


def apply(rig, **sources):
    return rig.operations.apply(Document({}, {name: checked_source(name, table) for name, table in sources.items()}))[0]


def counted_after(rig, *records):
    rig.log.send(rig.log.partitions("theirs")[0], [json.dumps(record).encode() for record in records])
    rig.now += 2
    rig.drain()
    return rig.report()["impressions"]


def test_a_removed_source_keeps_its_counts_and_goes_on_under_its_own_name_only(rig):
    apply(rig, views=VIEWS)
    assert counted_after(rig, {"view": 1, "ad": "a"}) == 1
    rig.operations.remove_source("views")
    rig.now += 3 * 86_400
    assert counted_after(rig, {"view": 2, "ad": "a"}) == 1
    list(rebuild(rig.services, accept_loss=False))
    with pytest.raises(Invalid, match=r"count the older events twice\. Name it 'views'"):
        apply(rig, renamed=VIEWS)
    with pytest.raises(NotFound):
        rig.operations.remove_source("views")
    apply(rig, views=VIEWS)
    assert counted_after(rig, {"view": 3, "ad": "a"}) == 3


@pytest.mark.parametrize("mistake", [{"where": {"kind": "typo"}}, {"fields": {"id": "view", "arm": "typo"}}])
def test_a_rebuild_counts_what_a_wrong_mapping_missed(rig, mistake):
    apply(rig, views=VIEWS | mistake)
    assert counted_after(rig, {"view": 1, "ad": "a"}) == 0
    apply(rig, views=VIEWS)
    assert counted_after(rig, {"view": 2, "ad": "a"}) == 1
    list(rebuild(rig.services, accept_loss=False))
    assert counted_after(rig) == 2


def test_a_resend_counts_an_ad_that_was_added_and_nothing_that_is_still_wrong(rig):
    apply(rig, views=VIEWS)
    assert (
        counted_after(rig, {"view": 1, "ad": "c"}, {"view": {"id": 2}, "ad": "a"}, {"view": "x" * 300, "ad": "a"}) == 0
    )
    rig.apply(ads={"arms": ["a", "b", "c"]})
    assert resend_rejected(rig.services) == (1, 2)
    assert counted_after(rig) == 1


def test_a_topic_may_come_after_its_source_but_may_not_be_adbandits_own():
    rig = Rig(ads={"arms": ["a", "b"]})
    assert "Kafka has no topic theirs yet" in apply(rig, views=VIEWS)[0]
    assert rig.ask()[0]["arm"]
    rig.log.create("theirs", 1, {})
    assert counted_after(rig, {"view": 1, "ad": "a"}) == 1
    with pytest.raises(Invalid, match="own topics"):
        apply(rig, loop=VIEWS | {"topic": "rig.events"})
