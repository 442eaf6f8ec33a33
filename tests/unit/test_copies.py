"""A copy never counts twice, however late it comes, and a wrong clock loses nothing."""

import pytest

from optimizer.worker.resend import resend_rejected
from optimizer.worker.restore import rebuild
from tests.support.cluster import click, impression
from tests.support.rig import Rig


def totals(rig, *fates):
    report = rig.report()
    return report["impressions"], report["clicks"], *(report["events"][fate] for fate in fates)


def wait(rig, hours):
    rig.now += hours * 3600
    rig.drain()


def views(rig, count=20):
    return [
        *(impression(n, "a", ts=rig.now_ms) for n in range(count)),
        click(0, ts=rig.now_ms),
        click(1, ts=rig.now_ms),
    ]


@pytest.mark.parametrize(("hours", "fate"), [(2, "duplicate"), (24.5, "duplicate"), (26, "too_old"), (2000, "too_old")])
def test_events_sent_again_count_once(hours, fate):
    rig = Rig(ads={"arms": ["a"]})
    sent = views(rig)
    rig.send(sent)
    wait(rig, 0)
    wait(rig, hours)
    rig.send(sent, partition=2)
    rig.drain()
    assert totals(rig, fate) == (20, 2, 22)
    list(rebuild(rig.services, accept_loss=False))
    assert totals(rig, fate) == (20, 2, 22)


def test_what_is_too_old_counts_only_when_asked_for_and_then_once():
    rig = Rig(ads={"arms": ["a"]})
    buffered = views(rig)
    wait(rig, 30)
    rig.send(buffered)
    rig.drain()
    assert resend_rejected(rig.services) == (0, 22)
    for _ in range(2):
        assert resend_rejected(rig.services, with_too_old=True) == (22, 0)
        wait(rig, 30)
        assert totals(rig, "too_old") == (20, 2, 22)


def test_a_new_experiment_takes_old_events_and_remembers_them():
    rig = Rig(ads={"arms": ["a"]})
    for _ in range(2):
        rig.send([impression(1, "a", ts=1_600_000_000_000), click(1, ts=1_600_000_001_000)])
        wait(rig, 20)
    assert totals(rig, "duplicate") == (1, 1, 2)


def test_a_longer_grace_does_not_let_in_copies_of_ids_that_are_gone():
    rig = Rig(ads={"arms": ["a"], "grace": "15m"})
    sent = views(rig)
    rig.send(sent)
    wait(rig, 0)
    wait(rig, 3)
    rig.apply(ads={"arms": ["a"]})
    rig.send(sent)
    rig.drain()
    assert totals(rig, "too_old") == (20, 2, 22)


@pytest.mark.parametrize("seconds", [65, 3 * 3600])
def test_a_decision_that_comes_back_after_its_click(seconds):
    rig = Rig(ads={"arms": ["a"]})
    (decision,) = rig.ask()
    rig.send([click(decision["id"])])
    wait(rig, seconds / 3600)
    rig.send([decision | {"type": "impression"}])
    rig.drain()
    assert totals(rig, "late") == (1, 1, 0)


def test_record_timestamps_that_are_slow():
    rig = Rig(ads={"arms": ["a"], "grace": "15m"})
    now, sent = rig.now, views(rig, 200)
    rig.now -= 2 * 3600
    rig.send([*sent, *sent[:10]])
    rig.now = now
    rig.drain(batch=20)
    assert totals(rig, "duplicate") == (200, 2, 10)
    list(rebuild(rig.services, accept_loss=False))
    assert totals(rig, "duplicate") == (200, 2, 10)


def test_a_second_click_with_another_value_is_noted():
    rig = Rig(ads={"arms": ["a"]})
    rig.send([impression(1, "a"), click(1), click(1), click(1, value=80)])
    rig.drain()
    assert totals(rig, "duplicate") == (1, 1, 2)
    assert any("conversion" in notice for notice in rig.report()["notices"])


def test_a_click_from_a_clock_that_is_days_slow_counts_once_for_a_view_that_is_remembered():
    rig = Rig(ads={"arms": ["a"]})
    long_ago = rig.now_ms
    wait(rig, 72)
    rig.send([impression(1, "a"), click(1, ts=long_ago), impression(2, "a")])
    rig.drain()
    rig.send([click(1, ts=long_ago), click(2, ts=long_ago), click("unknown", ts=long_ago)])
    rig.drain()
    assert totals(rig, "duplicate", "too_old") == (2, 2, 1, 1)
    list(rebuild(rig.services, accept_loss=False))
    assert totals(rig, "duplicate", "too_old") == (2, 2, 1, 1)
