"""Files that overlap, through a worker and its store. test_produce.py repeats the main cases on real servers."""

import json
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from adbandit.runtime.connect import embedded
from adbandit.runtime.demo import drain
from monitoring.report.report import fetch_report
from optimizer.experiments.operations import Operations
from optimizer.stream.scan import scan_retained
from optimizer.worker.step import Worker
from producer.files.options import FileOptions, Unclear
from producer.recorded import send
from producer.recorded.ledger import Ledger
from producer.replay import Replay

CASES = Path(__file__).parent / "cases"
TOTALS = "date,ad,impressions,clicks"
PERIODS = "Reporting starts,Reporting ends,ad,impressions,clicks"


class Shop:
    def __init__(self, services, folder):
        self.services, self._folder = services, folder
        self.define()

    def define(self, **keys):
        table = {"arms": ["a", "b"], "context": ["device"], **keys}
        self.experiment = Operations(self.services).put("e", table).experiment

    def start(self, header, *rows, overlap=None):
        (path := self._folder / "file.csv").write_text("\n".join([header, *rows]))
        return Replay.open(path, FileOptions()).send(self.services, self.experiment, overlap=overlap)

    def send(self, *lines, overlap=None):
        sending = self.start(*lines, overlap=overlap)
        list(sending)
        return sending.summary

    def report(self):
        with closing(Worker(self.services, np.random.default_rng(0))) as worker:
            drain(self.services, worker, 0)
        return fetch_report(self.services, self.experiment)[0]

    def counts(self):
        report = self.report()
        return report.impressions, report.clicks


@pytest.fixture
def shop(tmp_path):
    with embedded() as services:
        yield Shop(services, tmp_path)


def log(days, ids="v{day}-{row}", time="2026-03-0{day}T10:{row:02}:00", rows=range(1, 41)):
    """Each day has a click on every fifth row."""
    line = f"{ids},{time},{{arm}},{{click}}"
    return [
        line.format(day=day, row=row, arm="ab"[(row // day) % 2], click=int(row % 5 == day))
        for day in days
        for row in rows
    ]


def numbered(rows):
    return [f"{number}{row}" for number, row in enumerate(rows, 1)]


@pytest.mark.parametrize("time", ["2026-03-0{day}T10:{row:02}:00", "2026-03-0{day}"], ids=["times", "days"])
@pytest.mark.parametrize(
    ("ids", "number"), [("v{day}-{row}", list), ("", list), ("", numbered), ("v{row}-{day}", list)]
)
def test_month_to_date_logs_count_each_row_once(shop, ids, number, time):
    shop.send("id,time,ad,click", *number(log([1], ids, time)))
    summary = shop.send("id,time,ad,click", *number(log([1, 2], ids, time)[::-1]))
    assert summary.startswith("Sent 40 new rows to 'e'. 40 rows had been sent before")
    shop.send("id,time,ad,click", *number(sorted(log([2, 3], ids, time), key=lambda row: row[-3:])))
    shop.send("id,time,ad,click", *number(log([1], ids, time)))
    assert shop.counts() == (120, 24)


@pytest.mark.parametrize(("ids", "time"), [("{row}", "2026-03-0{day}"), ("v{row}", "2026-03-0{day}"), ("{row}", "")])
def test_two_days_with_the_same_ids_are_different_views(shop, ids, time):
    for day, missing in ((1, 7), (2, 500)):
        shop.send("id,time,ad,click", *log([day], ids, time, [row for row in range(1, 1002) if row != missing]))
    assert shop.counts() == (2000, 401)


@pytest.mark.parametrize("ids", ["v{row}", "{row}", ""])
def test_the_same_rows_sorted_again_with_no_times(shop, ids):
    shop.send("id,time,ad,click", *log([1], ids, ""))
    shop.send("id,time,ad,click", *log([1], ids, "")[::-1])
    assert shop.counts() == (40, 8)


def test_numbers_that_hold_say_which_row_got_the_click(shop):
    shop.send("id,date,ad,click", "10,2026-03-01,a,0", "11,2026-03-01,a,0")
    for clicked in ("10,2026-03-01,a,0\n11,2026-03-01,a,1\n12,2026-03-01,a,0", "11,2026-03-01,a,1"):
        shop.send("id,date,ad,click", clicked)
    assert shop.counts() == (3, 1)


@pytest.mark.parametrize("view", ["v1", ""])
def test_a_click_that_only_a_later_export_has(shop, view):
    header = "id,time,ad,click,value,conversions"
    shop.send(header, f"{view},2026-03-01T10:00,a,0,,0")
    assert "later clicks" in shop.send(header, f"{view},2026-03-01T10:00,a,1,,0", ",2026-03-02T10:00,b,0,,0")
    rows = [f"{view},2026-03-01T10:00,a,1,80,2", *(f",2026-03-0{day}T10:00,b,0,,0" for day in (2, 3, 4))]
    shop.send(header, *rows[:3])
    shop.send(header, *rows)
    report = shop.report()
    assert (report.impressions, report.clicks, report.conversions, report.value) == (4, 1, 2, 80)


@pytest.mark.parametrize(
    ("first", "second", "added", "replaced"),
    [
        (["ad,click", "a,1", "b,0"], ["ad,click", "a,1", "b,0", "b,1"], (5, 3), (3, 2)),
        (["date,ad,click", "2026-03-01,a,1"], ["ad,click", "b,0"], (2, 1), (2, 1)),
        (
            ["ts,ad,click", "1772359201,a,0", "1772359202,a,0"],
            ["ts,ad,click", "1772359202,a,0", "1772359203,a,0"],
            (4, 0),
            (3, 0),
        ),
        (["id,ad,click", "x,a,1"], ["id,ad,click", "x,b,0"], (2, 1), (2, 1)),
        (["date,ad,click", *["2026-03-01,a,0"] * 3], ["date,ad,click", *["2026-03-01,a,0"] * 2], (5, 0), (3, 0)),
        (["ad,impressions,clicks", "a,100,1"], ["ad,impressions,clicks", "a,150,2"], (250, 3), (150, 2)),
        (["ad,impressions,clicks", "a,100,1"], [TOTALS, "2026-03-01,a,150,2"], (250, 3), (150, 2)),
        ([PERIODS, "2026-03-01,2026-03-07,a,70,7"], [PERIODS, "2026-03-02,2026-03-08,a,80,8"], (150, 15), (80, 8)),
    ],
)
@pytest.mark.parametrize("overlap", ["add", "replace"])
def test_where_it_cannot_tell_it_asks(shop, first, second, added, replaced, overlap):
    shop.send(*first)
    with pytest.raises(Unclear, match="--overlap"):
        shop.start(*second)
    for choice in (overlap, overlap, None):
        shop.send(*second, overlap=choice)
    assert shop.counts() == (added if overlap == "add" else replaced)


def test_totals_are_restated_and_rows_of_one_file_add_up(shop):
    for week in (1, 2):
        shop.send(*(CASES / f"overlap_week{week}.csv").read_text().splitlines())
    assert shop.counts() == (4000, 60)
    summary = shop.send(TOTALS, "2026-03-02,a,400,4", "2026-03-02,a,500,5", "2026-03-03,a,0,1")
    assert "Sent 1 new row" in summary
    assert "Replaced the earlier figures of 1 row" in summary
    week2 = (CASES / "overlap_week2.csv").read_text().splitlines()
    shop.send(*week2)
    assert shop.counts() == (3900, 59)
    shop.send(*week2, overlap="replace")
    assert shop.counts() == (4000, 61)


def test_a_longer_period_or_another_split_replaces_what_it_covers(shop):
    shop.send(f"{TOTALS},context.device", "2026-03-01,a,10,1,mobile")
    shop.send(f"{TOTALS},context.device", "2026-03-01,a,20,2,desktop", "2026-03-09,a,5,0,desktop")
    assert shop.counts() == (35, 3)
    shop.send(PERIODS, "2026-03-01,2026-03-02,a,50,5")
    shop.send(PERIODS, "2026-03-01,2026-03-03,a,70,6")
    assert shop.counts() == (75, 6)


def test_a_file_with_no_values_leaves_the_earlier_ones(shop):
    shop.send(f"{TOTALS},revenue,conversions", "2026-03-01,a,10,1,30,1")
    shop.send(TOTALS, "2026-03-01,a,12,2")
    report = shop.report()
    assert (report.impressions, report.conversions, report.value) == (12, 1, 30)


@pytest.mark.parametrize("rows", [log([1]), log([1], ""), log([1], "{row}")], ids=["ids", "no ids", "numbers"])
@pytest.mark.parametrize("more", [[], log([2], "")], ids=["same file", "next file"])
def test_an_interrupted_log_is_completed(shop, monkeypatch, rows, more):
    monkeypatch.setattr(send, "ROWS_PER_FLUSH", 10)
    assert list(islice(shop.start("id,time,ad,click", *rows), 2)) == [10, 20]
    assert "interrupted" in shop.send("id,time,ad,click", *more, *rows)
    assert shop.counts() == (40 + len(more), 8 + len(more) / 5)
    assert Ledger(shop.services, shop.experiment).unfinished == []


def test_interrupted_totals_are_completed_by_any_later_file(shop):
    shop.start(TOTALS, "2026-03-01,a,10,1", "2026-03-02,a,10,1")
    shop.send(TOTALS, "2026-03-02,a,12,1")
    assert shop.counts() == (22, 2)


def test_the_loser_of_a_race_plans_again(shop, monkeypatch):
    begin = Ledger.begin

    def after_a_rival(*arguments):
        monkeypatch.undo()
        shop.send("id,time,ad,click", *log([1, 2]))
        return begin(*arguments)

    monkeypatch.setattr(Ledger, "begin", after_a_rival)
    assert shop.send("id,time,ad,click", *log([2, 3])).startswith("Sent 40 new rows")
    assert shop.counts() == (120, 24)


def test_with_no_topic_for_the_ledger_a_file_still_counts_once(shop):
    shop.services.log.delete([shop.services.topics.checkpoints], "")
    for _ in range(2):
        assert "has no topic" in shop.send("id,time,ad,click", *log([1], ""))
        shop.send(TOTALS, "2026-03-01,a,10,1")
    assert shop.counts() == (50, 9)


def test_a_log_s_users_slots_and_features_are_sent(shop):
    shop.send("ad,click,user_id,slot,context.device", "a,1,u1,2,mobile", "b,0,NULL,,")
    partitions = shop.services.log.partitions(shop.services.topics.events[0])
    sent = [json.loads(value) for records in scan_retained(shop.services.log, partitions) for value in records.values]
    shown = {event["arm"]: [event.get(key) for key in ("user", "slot", "context")] for event in sent if "arm" in event}
    assert shown == {"a": ["u1", 2, {"device": "mobile"}], "b": [None] * 3}
    assert len({event["ts"] for event in sent}) == 1


def test_a_reset_forgets_the_files(shop):
    shop.send(TOTALS, "2026-03-01,a,10,1")
    shop.experiment = Operations(shop.services).reset("e").experiment
    shop.send(TOTALS, "2026-03-01,a,10,1")
    assert shop.counts() == (10, 1)


def test_dates_with_no_zone_are_in_the_experiment_s(shop):
    shop.define(timezone="America/Los_Angeles")
    shop.send(TOTALS, "2026-03-01,a,1,0", "2026-07-01,a,1,0")
    shop.send(TOTALS, "2026-03-01T05:00Z,b,1,0")
    ledger = Ledger(shop.services, shop.experiment)
    assert [entry.totals.ts // 3_600_000 % 24 for entry in ledger.entries(ledger.imports)] == [8, 7, 5]


@pytest.mark.parametrize(
    ("content", "source"),
    [
        ("id,time,user,ad,click,value,conversions\nv1,2026-03-01,u,a,1,2.5,1\n", "28e1dddb3f81c0cd"),
        ("date,ad,impressions,clicks,conversions\n2026-03-01,a,10,1,1\n", "81c7b3b96b73be33"),
    ],
)
def test_a_file_keeps_the_source_that_the_first_release_gave_it(read, content, source):
    assert read(content).source == source
