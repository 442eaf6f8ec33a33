"""Conversions, events that name no experiment, and exact days."""

from dataclasses import replace
from itertools import permutations

import pytest

from optimizer.experiments.operations import Operations
from tests.support.cluster import click, impression
from tests.support.oracle import DAY, HOUR
from tests.support.rig import Rig
from tests.support.stored import stored_counts
from tests.support.traffic import conversion


def earned(rig, name="ads"):
    totals = stored_counts(rig.services, name).totals
    return totals.clicks.sum(), totals.conversions.sum(), totals.value.sum()


def nameless(event):
    return {key: value for key, value in event.items() if key != "experiment"}


def test_orders_and_a_refund_count_once_in_any_order_of_arrival():
    rig = Rig(ads={"arms": ["a"], "reward": "value"})
    orders = list(permutations(range(4)))
    for turn in range(4):
        for view, order in enumerate(orders):
            events = [
                [impression(view, "a")],
                [click(view), conversion(view, order="o-1", value=80)],
                [conversion(view, order="o-2", value=5.5), conversion(view, order="o-1", value=80)],
                [conversion(view, order="o-1", value=-30)] * 2,
            ]
            rig.send(events[order[turn]])
        rig.drain()
    assert earned(rig) == (24, 48, 24 * 55.5)
    assert rig.report()["events"] == {
        "duplicate": 48,
        "late": 0,
        "orphan": 0,
        "waiting": 0,
        "rejected": 0,
        "too_old": 0,
    }


@pytest.mark.parametrize(("window", "hours", "counted"), [(None, 23, 1), ("2h", 3, 0), ("7d", 160, 1)])
def test_conversions_have_a_window_of_their_own(window, hours, counted):
    rig = Rig(ads={"arms": ["a"], "conversion_window": window})
    rig.send([impression(1, "a")])
    for _ in range(2):
        rig.drain()
        rig.now += hours * 1800
    rig.send([conversion(1), click(1)])
    rig.drain()
    assert (earned(rig)[:2], rig.report()["events"]["late"]) == ((0, counted), 2 - counted)


@pytest.mark.parametrize("order", [1, -1])
def test_an_event_that_names_no_experiment_finds_its_impression(order):
    rig = Rig(ads={"arms": ["a"]}, other={"arms": ["a"]})
    outcomes = [nameless(click(1)), nameless(click(2)), click(2, "other"), nameless(conversion(2, value=3))] * 2
    for events in [[impression(1, "a"), impression(2, "a", "other")], outcomes][::order]:
        rig.send(events)
        rig.drain()
    assert (earned(rig), earned(rig, "other")) == ((1, 0, 0), (1, 1, 3))


def test_an_id_shared_with_an_experiment_that_forgets_sooner():
    rig = Rig(brief={"arms": ["a"], "window": "1s", "grace": "1s"}, ads={"arms": ["a"]})
    rig.send([impression(1, "a", "brief")])
    rig.drain()
    for events in ([click(1)], [impression(1, "a")], [impression(1, "a"), click(1)]):
        rig.send(events)
        rig.drain()
        rig.now += 60
        rig.drain()
    assert (rig.report()["impressions"], earned(rig)[0], earned(rig, "brief")[0]) == (1, 1, 0)


def test_a_reset_forgets_ids_and_a_nameless_click_finds_the_new_view():
    rig = Rig(ads={"arms": ["a"]})
    rig.send([impression(1, "a"), click(1), click(2)])
    rig.drain()
    rig.operations.reset("ads")
    rig.send([impression(1, "a"), impression(2, "a")])
    for _ in range(2):
        rig.now += 2
        rig.drain()
    rig.send([nameless(click(1))])
    rig.drain()
    assert (rig.report()["impressions"], earned(rig)[0]) == (2, 1)


def test_a_day_starts_in_the_experiments_zone_and_keeps_its_impressions_clicks():
    rig = Rig(ads={"arms": ["a"], "timezone": "Asia/Kathmandu"})
    midnight = rig.now_ms - 5 * HOUR - 45 * 60_000
    rig.send([impression(1, "a", ts=midnight - 1), click(1, ts=midnight + 5), impression(2, "a", ts=midnight)])
    rig.send([impression(3, "a", ts=midnight - 400 * DAY)])
    rig.drain()
    days = [(str(row.day), row.impressions, row.clicks) for row in stored_counts(rig.services).days.rows()]
    assert days == [("2024-11-27", 1, 0), ("2025-12-31", 1, 1), ("2026-01-01", 1, 0)]


def test_an_event_sent_just_after_a_reset_counts():
    rig = Rig(ads={"arms": ["a"]})
    rig.observe("a", 5, 0)
    # From another process, which has a catalog of its own.
    Operations(replace(rig.services)).reset("ads")
    rig.observe("a", 1, 0)
    rig.services.catalog.sync()
    assert rig.report()["impressions"] == 1
