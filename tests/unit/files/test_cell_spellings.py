"""Clicks, numbers and dates, however they are written."""

from datetime import UTC, datetime

import pytest


def ms(*parts):
    return round(datetime(*parts, tzinfo=UTC).timestamp() * 1000)


def log_of(name, *cells):
    return f"ad;click;{name}\n" + "".join(f"a;1;{cell}\n" for cell in cells)


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "False"), ("yes", "No "), ("1.0", "0,00"), ("1E+00", "0")])
def test_clicks(read, column, yes, no):
    assert column(read(f"ad;click\na;{yes}\na;{no}\n"), "clicks") == [True, False]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-15T13:45:10Z",
        "2024-03-15 13:45:10",
        "2024-03-15T19:15:10+05:30",
        "2024-03-15 13:45:10.000 UTC",
        "2024/03/15 13:45:10",
        "15.03.2024 13:45:10",
        "3/15/24 1:45:10 PM",
        "15 Mar 2024 08:45:10 -0500",
        "Fri Mar 15 2024 14:45:10 GMT+0100",
        "20240315134510",
        "2024年3月15日 13:45:10",
        "1710510310",
        "1710510310000",
        "1710510310000000",
        "45366.573032407",
    ],
)
def test_times(read, column, cell):
    assert column(read(log_of("time", cell, "")), "times") == [ms(2024, 3, 15, 13, 45, 10), None]


def test_milliseconds_survive_whichever_way_a_time_is_parsed(read, column):
    cells = [f"2024-03-15T13:45:10.{part:03}9" for part in range(1000)]
    expected = [ms(2024, 3, 15, 13, 45, 10) + part for part in range(1000)]
    assert column(read(log_of("time", *cells)), "times") == expected
    assert column(read(log_of("time", *(f"{cell} UTC" for cell in cells))), "times") == expected


def test_a_date_column_and_a_clock_column_are_one_time(read, column):
    assert column(read("Date,Time,ad,click\n2024-03-15,13:45,a,1\n"), "times") == [ms(2024, 3, 15, 13, 45)]


@pytest.mark.parametrize(("last", "first"), [("25/10/2020", ms(2020, 10, 7)), ("10/25/2020", ms(2020, 7, 10))])
def test_one_late_date_settles_the_order_for_all(read, column, last, first):
    assert column(read(log_of("date", *["7/10/2020"] * 12_000, last)), "times")[0] == first


def test_dates_that_never_settle_ask(read, refusal, column):
    content = log_of("date", "7/7/2020", "7/10/2020")
    assert "line 3, column 'date': '7/10/2020' could have the day or the month first" in refusal(content)
    assert column(read(content, date_order="mdy"), "times")[1] == ms(2020, 7, 10)
    assert column(read(log_of("date", "2020/07/10"), date_order="dmy"), "times") == [ms(2020, 7, 10)]
    assert column(read(log_of("date", "20/07/10"), date_order="ymd"), "times") == [ms(2020, 7, 10)]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["25/10/2020", "10/25/2020"], "--date-order"),
        (["2999-01-01"], "in the future"),
        (["1970-01-02"], "after March 1973"),
        (["2024-02-30"], "not a date"),
        (["2024-03-15 10:00 CST"], "zone CST"),
    ],
)
def test_bad_times(refusal, cells, cause):
    assert cause in refusal(log_of("time", *cells))


@pytest.mark.parametrize("cells", [["1", "2"], ["Monday", "Tuesday"], ["Day 1"], ["10:30"]])
def test_a_day_column_with_no_dates_is_not_the_time(read, column, cells):
    assert column(read(log_of("day", *cells)), "times") is None


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1.234", "2,5"], [1234, 2.5]),
        (["$1,234.50", "1,23,456"], [1234.5, 123456]),
        (["1\u00a0234,50 €", "3 EUR"], [1234.5, 3]),
        (["1'234.5", "1e3"], [1234.5, 1000]),
    ],
)
def test_values(read, column, cells, values):
    assert column(read(log_of("value", *cells)), "values") == values


def test_a_value_that_could_be_thousands_asks(read, refusal, column):
    assert "--decimal" in refusal(log_of("value", "1.234", "5"))
    assert column(read(log_of("value", "1.234"), decimal="comma"), "values") == [1234]
    assert column(read("ad,click,value\na,1,1.234\n"), "values") == [1.234]


def test_probabilities(read, column):
    assert column(read(log_of("propensity", "41 %", "0,125", "NaN")), "probabilities") == [0.41, 0.125, None]


@pytest.mark.parametrize(("cell", "count"), [("1,000", 1000), ("1.234", 1234), ("12 000", 12000), ("7.0", 7)])
def test_counts(read, column, cell, count):
    assert column(read(f"ad;impressions;clicks\na;{cell};1\n"), "impressions") == [count]


@pytest.mark.parametrize(
    ("name", "cell"),
    [("value", "-2e9"), ("value", "inf"), ("value", "2e9"), ("value", "1_0"), ("probability", "1.5")],
)
def test_a_number_out_of_range_is_named(refusal, name, cell):
    assert f"line 3, column '{name}': '{cell}' is not a {name}" in refusal(log_of(name, "0.5", cell))
