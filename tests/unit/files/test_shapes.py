"""Which shape and columns a file is read by, and the rows that are not data."""

import numpy as np
import pytest

from producer.files import FileOptions, LogFile, Matrix, TotalsFile, parsed, read_file

OUTCOMES = "1,0\n1,1\n0,1\n1,0\n"
EXPORT = """id,time,arm,click,value,probability,group,impressions
,2024-03-01T00:00:00Z,old,40,,,,900
v1,2024-03-02T00:00:00Z,'=1+1,1,,0.5,holdout,1
v2,2024-03-02T00:00:01Z,beach,0,,,,1
"""


@pytest.mark.parametrize("name", ["Ads_CTR_Optimisation.csv", "ads_tabs.csv", "ads_totals_row.csv"])
def test_the_ads_matrix(data, name):
    matrix = read_file(data / name, FileOptions())
    totals = (1703, 1295, 728, 1196, 2695, 126, 1112, 2091, 952, 489)
    assert (matrix.rows, matrix.arms[0], matrix.column_totals) == (10_000, "Ad 1", totals)
    assert tuple(np.concatenate(list(matrix.chunks())).sum(0)) == totals


@pytest.mark.parametrize(("name", "clicks"), [("obd_random_men.csv.gz", 46), ("obd_bts_men.csv.gz", 69)])
def test_the_open_bandit_logs(data, column, name, clicks):
    log = read_file(data / name, FileOptions())
    assert (log.rows, len(log.arms), sum(column(log, "clicks"))) == (10_000, 34, clicks)


def test_the_public_totals(data, column):
    daily = read_file(data / "campaign_daily.csv", FileOptions())
    assert (sum(column(daily, "impressions")), sum(column(daily, "clicks"))) == (3_177_233, 154_303)
    assert (daily.notices[0][:7], daily.tests, column(daily, "times")[0]) == ("Line 6:", 1, 1564617600000)
    upworthy = read_file(data / "upworthy.csv", FileOptions())
    assert upworthy.tests == len(set(column(upworthy, "tests"))) > 1000


@pytest.mark.parametrize(
    ("content", "shape", "arms"),
    [
        ("Cookie,Cake\n" + OUTCOMES, Matrix, ("Cookie", "Cake")),
        ("Headline 1,Headline 2\n" + OUTCOMES, Matrix, ("Headline 1", "Headline 2")),
        ("Day,Night\n" + OUTCOMES, Matrix, ("Day", "Night")),
        ("Ad (blue),Ad (red)\n" + OUTCOMES, Matrix, ("Ad (blue)", "Ad (red)")),
        ("visitor_id,timestamp,A,B\n0,2024-01-01,1,0\n1,2024-01-01,0,0\n", Matrix, ("A", "B")),
        ("cookie,A,B\nx1,1,0\nx2,0,0\nx3,0,1\n", Matrix, ("A", "B")),
        ("user_id,variant,converted\n7,A,0\n7,B,1\n", LogFile, ("A", "B")),
        ("Campaign,Ad group,Ad,Impr.,Clicks,CTR\nc,g,A,10,1,10%\n", TotalsFile, ("A",)),
        ("Ad ID,Ad name,Impressions,Link clicks\n7,A,10,1\n8,B,10,1\n", TotalsFile, ("A", "B")),
        ("id,ad,impressions,clicks\n7,A,10,1\n", TotalsFile, ("A",)),
        ("ad,click\nTotal Gym,0\nTotal,1\nb,0\nTotal,1\n", LogFile, ("Total Gym", "Total", "b")),
        ("ad,impressions,clicks,quality\na,9,1,Good\nb,8,1,Average\n", TotalsFile, ("a", "b")),
        ("ad,impressions,clicks\na,10,1\nb,10,2\nc,20,3\n", TotalsFile, ("a", "b", "c")),
        ("ad,click\nCafe\u0301,0\nCafé ,1\n", LogFile, ("Café",)),
    ],
)
def test_usual_headers(read, content, shape, arms):
    result = read(content)
    assert (type(result), result.arms, result.notices) == (shape, arms, [])


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("ad,creative,click\na,b,1\n", {}, "any of 'ad', 'creative'. Choose with --arm-column"),
        ("Ad ID,Ad name,click\n7,A,1\n8,A,1\n", {}, "--arm-column"),
        ("ad,impressions,Total clicks,Clicks\na,9,2,1\n", {}, "--click-column"),
        ("ad,impressions,ctr\na,9,2%\n", {}, "--click-column"),
        ("treatment,bought\n" + OUTCOMES, {}, "--click-column"),
        ("picture,mobile,tapped\n" + "a,1,0\nb,0,1\n" * 3, {}, "'picture' could be the ad"),
        ("ad,click\na,1\n", {"arm_column": "advert"}, "'advert' is not among the columns: 'ad', 'click'"),
        ("ad,click,t\na,1,x\n", {"test_column": "t"}, "does not apply"),
        (OUTCOMES, {}, "Add a header"),
        ("A,A\n" + OUTCOMES, {}, "names two columns"),
        ("A,,B\n" + "0,1,0\n1,0,0\n" * 2, {}, "column 2: '' names no ad"),
        ("Ad 1,Ad 2,Ad 3\n1,0,x\n0,1,y\n", {}, "line 2, column 'Ad 3': 'x'"),
        ("A,B\n" + OUTCOMES + "3,7\n", {}, "line 6, column 'A': '3'"),
        ("A,B\n1,0\n1\n0,0\n", {}, "line 3, column 'B': a blank cell"),
        ("ad,click\n,1\na,0\n", {}, "line 2, column 'ad': a blank cell names no ad"),
        (f"ad,click\n{'x' * 257},1\n", {}, "longer than 256"),
        (f"id,ad,click\n{'x' * 257},a,1\n", {}, "longer than 256"),
        ("ad,click\n" + "".join(f"a{i},0\n" for i in range(1001)), {}, "line 1002, column 'ad': 'a1000'"),
        ("ad,impressions,clicks\na,5,6\n", {}, "'a' has more clicks (6) than impressions (5)"),
        ("ad,impressions,clicks\na,5.5,1\n", {}, "'5.5' is not a whole number"),
        ("ad,impressions,clicks\n,7,1\na,5,1\n", {}, "line 2, column 'ad'"),
        ("ad,impressions,clicks\na,,\n", {}, "no row is left"),
        ("ad,impressions,clicks\na,5,1\n", {"shape": "log"}, "'5' is not 1"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_is_unclear_or_wrong_is_refused(refusal, content, options, cause):
    assert cause in refusal(content, **options)


def test_options_name_the_columns(read):
    log = read("Report\n\npicture,mobile,tapped\na,1,0\n", arm_column="Picture", click_column="tapped")
    assert log.description == "Read a log of 1 impression: ad in 'picture', clicks in 'tapped'."
    assert read("banner,video\n" + OUTCOMES, shape="matrix").arms == ("banner", "video")


@pytest.mark.parametrize(
    ("content", "rows", "lines"),
    [
        ("A,B\n" + OUTCOMES + "3,2\n", 4, "Line 6"),
        (",A,B\n0,1,0\n1,1,0\n2,0,1\nTotal,2,1\nAverage,0.67,0.33\n", 3, "Lines 5, 6"),
        ("ad,click\na,1\nb,0\n,1\n", 2, "Line 4"),
        ("ad,click\n1,1\n2,1\n3,2\n", 2, "Line 4"),
        ("ad,impressions,clicks\na,5,1\nb,6,2\n,11,3\n", 2, "Line 4"),
        ("ad,impressions,clicks\n,11,3\na,5,1\nb,6,2\n", 2, "Line 2"),
        ("ad,impressions,clicks\na,5,1\nb,6,2\nc,1,0\nYhteensä,12,3\n", 3, "Line 5"),
        ("ad,impressions,clicks\na,5,1\na Total,5,1\nb,6,2\nGrand Total,11,3\n", 2, "Lines 3, 5"),
        ("Status,Ad,Impr.,Clicks\nOn,a,5,1\nTotal: Ads, --,5,1\nTotal: Account, --,9,2\n", 1, "Lines 3, 4"),
    ],
)
def test_rows_of_totals_are_left_out_and_named(read, content, rows, lines):
    result = read(content)
    assert (result.rows, result.notices) == (rows, [f"{lines}: left out, as a row of totals."])


def test_a_copied_row_counts_once_however_far_apart(read, column):
    rows = [f"v{i},ad{i % 3},{i % 2}\n" for i in range(20_000)]
    log = read("".join(["id,ad,click\n", *rows, rows[1]]))
    assert (log.rows, len(column(log, "ids"))) == (20_000, 20_000)
    assert log.digest == read("".join(["id,ad,click\n", *rows])).digest
    assert log.notices[0].startswith("Line 20002: left out, as a copy")


def test_an_id_on_two_different_rows_asks(read, refusal, column):
    content = "id,ad,click\nu1,a,0\n,a,0\n,b,0\nu1,b,1\n"
    assert "line 5, column 'id': 'u1' is also the id of a different row, on line 2" in refusal(content)
    assert column(read(content, id_column="none"), "clicks") == [False, False, False, True]
    assert column(read(content.replace("u1,b", "u2,b")), "ids") == ["u1", None, None, "u2"]


def test_only_clicks_have_a_value(read, column):
    log = read("ad,click,revenue\na,1,2.5\na,1,\na,0,4\na,0,\n")
    assert column(log, "values") == [2.5, 0, None, None]
    assert sorted(notice[:6] for notice in log.notices) == ["Line 3", "Line 4"]


def test_totals_with_a_blank_value(read, column):
    totals = read("ad,impressions,clicks,revenue\na,9,1,2.5\nb,9,0,\nc,9,1,n/a\n")
    assert column(totals, "values") == [2.5, 0, 0]
    assert totals.notices == ["Line 4: clicks with no value, taken as 0."]


def test_an_export_is_a_log_without_its_totals(read, column):
    log = read(EXPORT)
    assert (log.arms, log.has_value, column(log, "values")) == (("=1+1", "beach"), False, None)
    assert (column(log, "probabilities"), column(log, "groups")) == ([0.5, None], ["holdout", None])
    assert log.notices == ["Line 2: left out, as totals and not single impressions."]
    assert column(read(EXPORT, shape="totals"), "impressions") == [900, 1, 1]


def test_names_spelled_almost_alike_are_pointed_out(read):
    assert "'beach', 'BEACH'" in read("ad,click\nbeach,0\nBEACH,0\n").notices[0]


@pytest.mark.parametrize("header", ["A,B", "ad,click", "ad,clicks,impressions"])
def test_too_many_rows(refusal, monkeypatch, header):
    monkeypatch.setattr(parsed, "MAX_ROWS", 3)
    assert "more than 3 rows" in refusal(header + ("\n1,0" + ",1" * (header.count(",") - 1)) * 4)
