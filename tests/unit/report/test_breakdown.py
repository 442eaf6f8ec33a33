import io
from datetime import date

import pytest
from rich.console import Console

from adbandit.cli.report import show_breakdown
from monitoring.report.breakdown import breakdown
from monitoring.report.figures import money
from monitoring.report.terminal import print_breakdown, print_report
from optimizer.counts.days import Days
from optimizer.errors import AdbanditError
from tests.support.made_up_reports import Tally


@pytest.fixture
def tally():
    """Its first impressions are at midnight UTC, which is still the old year in New York."""
    tally = Tally(["=a", "b"], context=("device", "value"), timezone="America/New_York")
    tally.show([100, 50], 0.1, 2.5, context={"device": "phone", "value": 10}, slot=1)
    tally.minute = 600
    return tally.show([0, 200], 0.02, 30, context={"value": 9}, earns="conversions")


def rows(tally, *arguments):
    return list(breakdown(tally.experiment, tally.counts, *arguments).cells())


def printed(show, what):
    console = Console(file=io.StringIO(), width=80, markup=False)
    show(console, what)
    return console.file.getvalue()


def test_by_day_in_the_experiments_zone(tally):
    old_year = [["2025-12-31", "=a", 100, 10, 0, 25], ["2025-12-31", "b", 50, 5, 0, 12.5]]
    new_year = [["2026-01-01", "b", 200, 0, 4, 120]]
    assert rows(tally, "day") == old_year + new_year
    assert rows(tally, "day", date(2026, 1, 1)) == new_year
    assert rows(tally, "day", None, date(2025, 12, 31)) == old_year


def test_by_slot_and_by_feature(tally):
    assert [row[:3] for row in rows(tally, "slot")] == [[1, "=a", 100], [1, "b", 50], [None, "b", 200]]
    assert [row[0] for row in rows(tally, "device")] == ["phone", "phone", None]
    found = breakdown(tally.experiment, tally.counts, "value")
    assert [(row["context.value"], row["value"]) for row in found.rows] == [("9", 120), ("10", 25), ("10", 12.5)]


def test_counts_from_before_the_upgrade_are_named_apart(tally):
    tally.counts.days = Days()
    found = breakdown(tally.show([7, 0], 0).experiment, tally.counts, "day")
    assert [row["impressions"] for row in found.rows + found.undated] == [7, 100, 250]
    assert "350 impressions and 15 clicks were counted before the upgrade" in printed(print_breakdown, found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["colour"], "no feature 'colour'. It can be shown by day, slot, device, context.value."),
        (["slot", date(2026, 1, 1)], "Only the counts by day have dates"),
        (["day", date(2026, 2, 1), date(2026, 1, 1)], "after its end"),
    ],
)
def test_what_cannot_be_shown_is_refused(tally, arguments, message):
    with pytest.raises(AdbanditError, match=message):
        rows(tally, *arguments)


def test_the_csv_keeps_a_name_from_being_a_formula(tally, capsys):
    show_breakdown(breakdown(tally.experiment, tally.counts, "day"), as_json=False, as_csv=True)
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == ["day,arm,impressions,clicks,conversions,value", "2025-12-31,'=a,100,10,0,25.0"]


def test_huge_figures_leave_names_and_digits_whole_at_80_columns():
    tally = Tally(["spring-beach-wide", "spring-beach-tall"], reward="value")
    tally.show([10**12, 10**11], 0.01, 9999).show([10**11, 10**11], 0.01, 1, earns="conversions")
    report = tally.report()
    by_day = breakdown(tally.experiment, tally.counts, "day")
    for text in printed(print_report, report), printed(print_breakdown, by_day):
        for arm in report.arms:
            assert all(cell in text for cell in (arm.arm, f"{arm.impressions:,}", f"{arm.value:,.2f}"))


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0.00"), (8e-05, "0.00008"), (0.5, "0.50"), (-0.5, "-0.50"), (-1e-9, "0.00"), (1234.5, "1,234.50")],
)
def test_tiny_values_are_written_out(value, text):
    assert money(value) == text


def test_events_that_did_not_count_get_notices_that_say_what_to_do(tally):
    tally.counts.events.update(too_old=3, conflicting=1)
    too_old, conflicting = tally.report().notices
    assert "`adbandit rejected --resend --too-old`" in too_old
    assert "Send purchases as conversions" in conflicting
