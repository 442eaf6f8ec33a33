"""What the charts are told to draw. tests/integration/test_page_*.py look at what a browser makes of it."""

import numpy as np
import pytest

from monitoring.page import Viewer, labels, render_page, report_context, text
from monitoring.page.ad_charts import ad_charts
from monitoring.page.time_charts import time_charts
from tests.support.made_up_reports import DAY, START, ads, made_up


def render_live_report(report, timeline):
    return render_page("report.html", Viewer(), **report_context(report, timeline))


def charts_of(report, timeline):
    return {chart.id: chart for chart in (*ad_charts(report), *time_charts(report, timeline))}


@pytest.mark.parametrize("count", [2, 10, 200, 1000])
def test_the_charts_agree_with_the_report(count):
    report, timeline = made_up(ads(count))
    charts, by_name = charts_of(report, timeline), {arm.arm: arm for arm in report.arms}
    arms = [by_name[name] for name in charts["shown"].figure["layout"]["xaxis"]["ticktext"]]
    assert len(arms) == min(count, 20)
    assert by_name[report.best_arm] in arms
    assert charts["shown"].figure["data"][0]["y"] == [arm.impressions for arm in arms]
    (dots,) = charts["rates"].figure["data"]
    assert dots["x"] == [arm.ctr for arm in arms]
    assert dots["error_x"]["arrayminus"] == [arm.ctr - arm.ctr_low for arm in arms]
    earned, even = charts["reward"].figure["data"]
    assert (earned["x"][-1], earned["y"][-1]) == (report.impressions, report.reward)
    assert even["y"][-1] == report.even_split_reward
    for shares in zip(*(band["y"] for band in charts["shares"].figure["data"]), strict=True):
        assert sum(shares) == pytest.approx(1, abs=0.001)
    assert render_live_report(report, timeline).count('<tr id="ad-') == count


def test_a_best_ad_that_was_hardly_shown_is_still_charted():
    report, timeline = made_up(ads(200))
    report.best_arm = min(report.arms, key=lambda arm: arm.impressions).arm
    charts = charts_of(report, timeline)
    assert report.best_arm in charts["shown"].figure["layout"]["xaxis"]["ticktext"]
    assert charts["shares"].legend[0][0] == report.best_arm


def test_one_bucket_gives_totals_in_place_of_lines():
    report, timeline = made_up(ads(3), periods=1)
    charts = charts_of(report, timeline)
    assert list(charts["reward"].figure["data"][0]["y"]) == [report.reward, report.even_split_reward]
    assert charts["shares"].figure is None


def test_a_wrong_clock_does_not_stretch_the_time_axis():
    times = {START - 3000 * DAY: 1} | {START + hour * DAY // 24: 1000 for hour in range(24)}
    shares = charts_of(*made_up(ads(2), times=times))["shares"]
    assert {time[:10] for time in shares.figure["data"][0]["x"]} == {"2026-01-01"}
    assert "Left out: 1 impression " in shares.caption


def test_no_share_is_drawn_for_a_time_without_traffic():
    times = {START + day * DAY: 1000 for day in (*range(30), *range(181, 211))}
    shares = charts_of(*made_up(ads(2), times=times))["shares"]
    bars = shares.figure["data"][0]
    ends = np.array(bars["x"], "M8[ms]") + np.array(bars["width"], "m8[ms]")
    assert not any(start < "2026-06-25" and str(end) > "2026-02-05" for start, end in zip(bars["x"], ends, strict=True))
    assert "Blank times had none" in shares.caption


def test_daily_totals_fill_their_days():
    shares = charts_of(*made_up(ads(2), span=5 * DAY, periods=5))["shares"]
    assert shares.figure["data"][0]["width"] == [DAY] * 5


def test_a_file_is_named_and_gets_no_times_that_it_did_not_have():
    report, timeline = made_up(ads(2))
    report.file, report.dated = "export.csv", False
    page = render_live_report(report, timeline)
    assert "<title>export.csv" in page
    assert "2026" not in page


def test_right_to_left_names_do_not_reorder_their_sentences():
    name = "מבצע 2 <b>"
    assert "<bdi>מבצע 2 &lt;b&gt;</bdi> is " in render_live_report(*made_up(["a", name]))
    assert labels.literal(name) == "\u2068מבצע 2 &lt;b&gt;\u2069"


def test_the_lift_tile_blames_missing_groups_where_they_are_the_cause():
    report, timeline = made_up(ads(2), holdout=0.1)
    report.lift, report.no_lift = None, "no_groups"
    assert "<code>group</code>" in render_live_report(report, timeline)


def test_no_data_gives_a_page_without_charts():
    page = render_live_report(*made_up(ads(2), visitors=0, holdout=0.1))
    assert "No ad has been shown yet." in page
    assert "data-figure=" not in page


def test_notices_are_text():
    report, timeline = made_up(ads(2))
    report.notices.append("Run `a <b>` & see.")
    assert "Run <code>a &lt;b&gt;</code> &amp; see." in render_live_report(report, timeline)


@pytest.mark.parametrize(
    "pattern", ["{} " + "x" * 200, "x" * 200 + "{}", "x" * 100 + "{}" + "x" * 100, "春" * 30 + "{}"]
)
def test_short_labels_keep_what_differs(pattern):
    words = ["blue", "red", "green"]
    for word, label in zip(words, labels.short_labels([pattern.format(word) for word in words]), strict=True):
        assert word in label
        assert len(label) <= labels.LABEL_WIDTH


def test_short_labels_keep_every_part_that_differs():
    parts = [(colour, size) for colour in ("blue", "red") for size in ("300x250", "728x90")]
    names = [f"Summer sale 2026 | {colour} banner, all visitors | {size} | final" for colour, size in parts]
    for (colour, size), label in zip(parts, labels.short_labels(names), strict=True):
        assert colour in label
        assert size[:3] in label


def test_short_labels_always_differ():
    names = [f"{'x' * 30}{first}{'y' * 30}{second}{'z' * 30}" for first in "ab" for second in "ab"]
    assert len(set(labels.short_labels(names))) == 4


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (0, "1 Jan 2026 UTC"),
        (10_000, "1 Jan 2026, 00:00:00 to 00:00:10 UTC"),
        (365 * DAY, "1 Jan 2026 to 1 Jan 2027 UTC"),
        (DAY + 60_000, "1 Jan 2026, 00:00 to 2 Jan 2026, 00:01 UTC"),
    ],
)
def test_period(length, expected):
    assert text.period(START, START + length) == expected
