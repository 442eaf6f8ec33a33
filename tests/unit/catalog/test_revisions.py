"""Races, compaction, generations and history in the catalog."""

import gc
import json
import random
import tracemalloc
from dataclasses import replace
from time import monotonic
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from optimizer.errors import CatalogLost
from optimizer.experiments.catalog import Catalog
from optimizer.experiments.checks import POLICY_NAMES
from optimizer.experiments.errors import Conflict, Invalid, NotFound
from optimizer.experiments.experiment import token_of
from optimizer.experiments.operations import Operations
from optimizer.experiments.proposals import CHANGES_KEPT
from optimizer.policies import POLICIES
from optimizer.stream.topics import ensure_topics
from tests.support.cluster import click, impression
from tests.support.rig import Rig

TOPIC, HOUR = "rig.experiments", 3_600_000
AB = {"arms": ["a", "b"]}


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The times for which changes waited. No worker runs here, so they need not pass."""
    asked = []
    monkeypatch.setattr("optimizer.experiments.catalog.time", SimpleNamespace(sleep=asked.append, monotonic=monotonic))
    return asked


@pytest.fixture
def rig():
    return Rig(ads=AB)


def editor(rig):
    """Another process: the same log, and a catalog of its own."""
    return Operations(replace(rig.services))


def reread(rig):
    catalog = Catalog(rig.log, TOPIC)
    catalog.sync()
    return catalog


def stored(rig):
    return rig.log.stored[rig.log.partitions(TOPIC)[0]]


def compact(rig):
    """Blanks every record but the last of each key. Returns those that are left."""
    topic = stored(rig)
    last = {key: place for place, key in enumerate(topic.keys)}
    topic.values[:] = [
        value if last[key] == place else None
        for place, (key, value) in enumerate(zip(topic.keys, topic.values, strict=True))
    ]
    return [value for value in topic.values if value]


def racing(rig, rival, cleans_up=True):
    """`rival` runs after the rig has planned its next change, and before that is written."""
    write, rivals = rig.services.catalog.write, [rival]

    def late_write(records, deleted_keys=()):
        while rivals:
            rivals.pop()()
        write(records, deleted_keys if cleans_up else ())

    return patch.object(rig.services.catalog, "write", late_write)


def write_format_1(rig, kind, **fields):
    key = json.dumps([kind, fields["experiment"], fields.get("arm")]).encode()
    rig.log.send(rig.log.partitions(TOPIC)[0], [json.dumps({"type": kind, **fields}).encode()], key)


def test_every_policy_can_be_named():
    assert set(POLICY_NAMES) == set(POLICIES)


def test_the_loser_of_two_applies_is_told_and_never_shadows_the_winner(rig):
    rival = lambda: editor(rig).put("ads", {"arms": ["a", "b", "c"]})  # noqa: E731
    with (
        racing(rig, rival, cleans_up=False),
        pytest.raises(Conflict, match=r"Someone else changed 'ads'.*changed: new"),
    ):
        rig.apply(ads={"arms": ["a", "b", "d"]}, new=AB)
    compact(rig)
    assert reread(rig).experiments["ads"].arms == ("a", "b", "c")


def test_the_same_definition_applied_twice_at_once_is_no_conflict(rig):
    with racing(rig, lambda: editor(rig).put("new", AB)):
        assert rig.apply(new=AB) == ["new: unchanged"]


def test_an_apply_and_a_pause_at_once_both_hold(rig):
    with racing(rig, lambda: editor(rig).pause("ads", "a")):
        rig.apply(ads={"arms": ["a", "b", "c"]})
    assert len(compact(rig)) == 1
    assert reread(rig).experiments["ads"].active == ("b", "c")


def test_a_change_made_before_a_deletion_does_not_bring_the_experiment_back(rig):
    with racing(rig, lambda: editor(rig).delete("ads"), cleans_up=False), pytest.raises(NotFound):
        rig.operations.pause("ads", "a")
    compact(rig)
    assert reread(rig).experiments == {}


def test_a_reset_that_lost_ends_nothing_after_its_winner_is_compacted_away(rig):
    rig.apply(ads={"arms": ["a"]})
    with racing(rig, lambda: editor(rig).pause("ads", "a"), cleans_up=False), pytest.raises(Conflict):
        rig.operations.reset("ads", version=2)
    editor(rig).resume("ads", "a")
    compact(rig)
    catalog = reread(rig)
    assert (catalog.take_ended(), catalog.experiments["ads"].arms) == (set(), ("a", "b"))


@pytest.mark.parametrize("seed", range(5))
def test_a_new_reader_agrees_with_an_old_one_after_any_races_and_compactions(rig, seed):
    rng, other = random.Random(seed), editor(rig)

    def change(operations):
        name = rng.choice(["ads", "new"])
        table = {"arms": ["a", *rng.sample("bcdef", 2)], "context": rng.sample("uvwxyz", 2)}
        action, *arguments = rng.choice(
            [("put", table)] * 3 + [("pause", "a"), ("resume", "a"), ("reset",), ("delete",)]
        )
        try:
            getattr(operations, action)(name, *arguments)
        except Conflict, NotFound:
            return

    for _ in range(60):
        with racing(rig, lambda: change(other), cleans_up=rng.random() < 0.5):
            change(rig.operations)
        compact(rig)
        new, old = reread(rig), rig.services.fresh_catalog()
        unordered = [{n: replace(e, retired=set(e.retired)) for n, e in c.experiments.items()} for c in (new, old)]
        assert unordered[0] == unordered[1]
        assert new.take_ended().isdisjoint(experiment.token for experiment in old.experiments.values())


def test_a_version_that_has_passed_is_refused_even_after_a_recreation(rig):
    operations = rig.operations
    with pytest.raises(Conflict, match="at version 1"):
        operations.put("ads", AB, version=0)
    assert operations.pause("ads", "a", version=1).experiment.version == 2
    operations.delete("ads")
    assert operations.put("ads", AB, version=0).created
    for version in (1, 2):
        with pytest.raises(Conflict):
            operations.archive("ads", version)


def test_format_1_opens_whole_and_can_be_changed():
    rig = Rig()
    write_format_1(rig, "definition", experiment="ads", definition=AB | {"grace": "15m"}, retired=["old"])
    write_format_1(rig, "pause", experiment="ads", arm="a", paused=True)
    before = reread(rig).experiments["ads"]
    assert (before.token, before.created_at, before.horizon_ms) == (token_of("ads", 0), 0, 1.25 * HOUR)
    assert "grace 15m -> 24h" in rig.apply(ads={"arms": ["c", "a"]})[0]
    compact(rig)
    after = reread(rig).experiments["ads"]
    assert (after.token, after.created_at, after.paused, after.retired) == (before.token, 0, {"a"}, ("old", "b"))
    assert after.remembers_from == rig.now_ms - 1.25 * HOUR
    assert after.arm_bits == {"a": before.arm_bits["a"], "c": 4}


@pytest.mark.parametrize("newer", [{"policy": "future"}, {"pacing": "even"}, {"grace": "2 weeks"}])
def test_a_newer_definition_is_not_served_but_its_events_count(rig, newer):
    write_format_1(rig, "definition", experiment="ads", definition={"arms": ["a", "b", "c"], "window": "1h"} | newer)
    rig.send([impression(1, "c"), click(1)])
    rig.drain()
    assert (rig.report()["clicks"], rig.report()["events"]["rejected"]) == (1, 0)
    assert rig.ask()[0]["arm"] is None
    assert rig.operations.pause("ads", "a").experiment.unsupported
    with pytest.raises(Invalid, match="newer release"):
        rig.operations.put("ads", AB)
    assert "replace what a newer release defined" in rig.apply(ads=AB)[0]
    rig.now += 1
    assert rig.ask()[0]["arm"] == "b"


@pytest.mark.parametrize("recreated", [False, True])
def test_a_lost_topic_is_never_taken_for_an_empty_catalog(rig, recreated):
    rig.log.delete([TOPIC], "")
    if recreated:
        ensure_topics(rig.log, rig.services.topics)
        editor(rig).put("other", AB)
    with pytest.raises(CatalogLost, match="deleted or recreated"):
        rig.services.fresh_catalog()


def test_a_recreation_inherits_where_the_old_events_end(rig):
    rig.send([impression(1, "a"), impression(2, "a")])
    first = rig.operations.delete("ads").experiment
    rig.send([impression(3, "a")])
    second = editor(rig).put("ads", AB).experiment
    assert second.first_offsets[rig.log.partitions("rig.events")[0]] == 2
    assert (first.generation, reread(rig).take_ended()) == (0, {first.token})
    assert second.token != first.token


def test_a_feature_keeps_its_place(rig):
    def places(*context):
        return rig.operations.put("ads", AB | {"context": context}).experiment.features

    assert places("a", "b") == ("a", "b")
    assert places("c", "b") == (None, "b", "c")
    assert places("b", "a") == ("a", "b", None)
    assert places(*"bdefghij") == tuple("ibjdefgh")


def test_a_year_of_new_ads_keeps_their_names_in_small_records(rig):
    for day in range(365):
        rig.apply(ads={"arms": [f"creative {day}-{number} for the spring sale" for number in range(20)]})
    assert max(map(len, compact(rig))) < 50_000
    ads = reread(rig).experiments["ads"]
    assert len(ads.retired) == 2 + 364 * 20
    assert [change.version for change in ads.changes] == list(range(367 - CHANGES_KEPT, 367))
    rig.operations.delete("ads")
    assert len(compact(rig)) == 1


def test_the_pauses_of_retired_ads_do_not_pile_up(rig):
    with patch("optimizer.experiments.proposals.MAX_ARMS", 3):
        for arm in "cdefg":
            rig.apply(ads={"arms": ["a", arm]})
            rig.operations.pause("ads", arm)
    assert reread(rig).experiments["ads"].paused == set("defg")


def test_only_a_change_of_generation_waits_for_the_workers_to_notice(rig, waits):
    rig.operations.put("waits", AB)
    rig.operations.reset("waits")
    assert len(waits) == 1
    rig.operations.pause("waits", "a")
    assert len(waits) == 1
    rig.operations.delete("waits")
    assert len(waits) == 2


def test_deleted_experiments_leave_a_reader_only_their_names(rig):
    reader, names = reread(rig), [f"campaign-{number}" for number in range(1000)]
    for name in names:
        rig.operations.put(name, AB)
        rig.operations.delete(name)
    tracemalloc.start()
    reader.sync()
    assert len(reader.take_ended()) == len(names)
    # This also empties Python's lists of freed objects, which count as held, and depend on the tests before.
    gc.collect()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 300 * len(names)


def test_a_conversion_window_is_fixed_once_set(rig):
    rig.apply(ads=AB | {"conversion_window": "7d"})
    rig.apply(ads=AB | {"conversion_window": "168h"})
    for table in (AB, AB | {"conversion_window": "1d"}):
        with pytest.raises(Invalid, match="fixed once it is set"):
            rig.apply(ads=table)


def test_a_name_in_another_unicode_form_is_the_same_name():
    rig, composed, decomposed = Rig(), "caf\u00e9", "cafe\u0301"
    write_format_1(rig, "definition", experiment=decomposed, definition={"arms": [decomposed, "b"]})
    assert rig.apply(**{composed: {"arms": [composed, "b"]}}) == [f"{decomposed}: unchanged"]
    rig.send([impression(1, composed, composed), impression(2, decomposed, decomposed)])
    rig.drain()
    assert [(arm["arm"], arm["impressions"]) for arm in rig.report(composed)["arms"] if arm["impressions"]] == [
        (decomposed, 2)
    ]
    assert rig.operations.pause(composed, composed).experiment.active == ("b",)
    with pytest.raises(Invalid, match="twice"):
        rig.apply(new={"arms": [composed, decomposed]})
