"""Reports as ad platforms write them, in every format. The headers are real, and the figures made up."""

import gzip
import json
import shlex
from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from adbandit.cli.main import main
from optimizer.errors import AdbanditError
from producer.files import FileOptions, read_file
from producer.files.log import LogChunk
from producer.files.writing import write_rows

CASES = Path(__file__).parent / "cases"
MARCH_1 = datetime(2026, 3, 1, tzinfo=UTC).timestamp() * 1000

META = """Reporting starts,Reporting ends,Ad name,Ad ID,Ad set name,Results,Reach,Impressions,"CPM (cost per 1,000 impressions)",Link clicks,Clicks (all),CTR (all),Purchases,Purchases conversion value,Ends
2026-03-01,2026-03-31,,,,,650,700,1.2,11,19,2.7,3,80,
2026-03-01,2026-03-31,beach,120233000000000001,Young,,200,250,1.2,7,9,2.2,3,80,Ongoing
2026-03-01,2026-03-31,beach,120233000000000002,Old,,140,150,1.2,,2,2.2,,,Ongoing
2026-03-01,2026-03-31,city,120233000000000003,Old,,280,300,1.2,4,8,2.6,,,Ongoing
"""  # noqa: E501
GOOGLE = """Ad report
"March 1, 2026 - March 2, 2026"
Day\tAd status\tHeadline 1\tHeadline 2\tAd name\tCampaign\tAd group\tAd type\tClicks\tImpr.\tImpr. (Top) %\tConv. rate\tConversions\tConv. value\tConv. value / cost
2026-03-01\tEnabled\tbeach\tGo\t --\tSpring\tShoes\tResponsive search ad\t4\t300\t< 10%\t1%\t1.50\t40.00\t1
2026-03-02\tEnabled\tbeach\tGo\t --\tSpring\tShoes\tResponsive search ad\t3\t100\t --\t1%\t1.50\t40.00\t1
2026-03-01\tPaused\t --\t --\tcity\tSpring\tShoes\tImage ad\t4\t300\t50%\t0%\t0.00\t0.00\t0
2026-03-01\tTotal: Account\t --\t --\t --\t --\t --\t --\t8\t600\t50%\t1%\t1.50\t40.00\t1
2026-03-02\tTotal: Account\t --\t --\t --\t --\t --\t --\t3\t100\t50%\t1%\t1.50\t40.00\t1
\tTotal: Ads\t --\t --\t --\t --\t --\t --\t11\t700\t50%\t1%\t3.00\t80.00\t1
\tTotal: Account\t --\t --\t --\t --\t --\t --\t50\t"1,900"\t50%\t1%\t3.00\t80.00\t1
"""  # noqa: E501
AMAZON = """Date,Portfolio name,Currency,Campaign Name,Ad Group Name,Advertised SKU,Advertised ASIN,Impressions,Clicks,Click-Thru Rate (CTR),Spend,7 Day Total Sales ,7 Day Total Orders (#),7 Day Total Units (#)
"Mar 01, 2026",,USD,Auto,G,beach,B01,400,7,1.75%,$3.10,$80.00,3,4
"Mar 01, 2026",,USD,Auto,G,city,B02,300,4,1.33%,$2.10,$0.00,0,0
"""  # noqa: E501
MICROSOFT = """"Report Name: Ad performance"
"Report Time: 3/1/2026,3/2/2026"
"Time Zone: (GMT-08:00) Pacific Time (US & Canada); Tijuana"
"Report Aggregation: Daily"
"Rows: 2"

"TimePeriod","CampaignName","AdGroupName","AdId","AdTitle","Impressions","Clicks","Ctr","Conversions","AllConversions","Revenue"
"3/1/2026","Spring","G","81","beach","400","7","1.75%","3","5","80.00"
"3/2/2026","Spring","G","82","city","300","4","1.33%","0","0","0.00"

"©2026 Microsoft Corporation. All rights reserved. "
"""
LINKEDIN = """Ad Performance Report (in UTC)
"Report Start: March 1, 2026, 12:00 AM"

Start Date (in UTC)\tCampaign Group Name\tCampaign Name\tCampaign Start Date\tCreative Name\tAd ID\tAd Introduction Text\tAd Headline\tImpressions\tClicks\tClick Through Rate\tClicks to Landing Page\tViral Impressions\tConversions\tTotal Conversion Value
3/1/2026\tDefault\tB2B\t1/5/2026\tbeach\t81\t"Two
lines"\tGo\t400\t7\t1.75%\t5\t9\t3\t80
3/2/2026\tDefault\tB2B\t1/5/2026\tcity\t82\tHello\tGo\t300\t4\t1.33%\t2\t0\t0\t0
"""  # noqa: E501
TIKTOK = """Campaign name,Ad group name,Ad name,By Day,Cost,Impressions,Clicks (destination),Clicks (all),CTR (destination),Conversions,Total purchase value
Spring,G,beach,2026-03-01,3.1,400,7,30,0.0175,3,80
Spring,G,city,2026-03-01,2.1,300,4,20,0.0133,0,0
Total of 2 results,-,-,-,5.2,700,11,50,0.0157,3,80
"""  # noqa: E501
TRANSLATED = [
    "Día;Campaña;Anuncio;Impresiones;Clics",
    "Inicio del informe;Nombre de la campaña;Nombre del anuncio;Impresiones;Clics en el enlace",
    "Início dos relatórios;Nome da campanha;Nome do anúncio;Impressões;Cliques no link",
    "Jour;Campagne;Groupe d'annonces;Impr.;Clics",
    "Début des rapports;Nom de l’ensemble de publicités;Nom de la publicité;Impressions;Clics sur un lien",
    "Tag;Kampagne;Anzeigengruppe;Impr.;Klicks",
    "Berichtsstart;Kampagnenname;Name der Anzeige;Impressionen;Link-Klicks",
    "Giorno;Nome della campagna;Nome dell'inserzione;Impression;Clic sul link",
    "Dag;Campagnenaam;Advertentienaam;Vertoningen;Klikken",
    "日;キャンペーン;広告グループ;表示回数;クリック数",
    "レポート開始日;広告セット名;広告の名前;インプレッション;リンクのクリック",
]


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "arms", "impressions", "clicks", "said"),
    [
        ("meta_blank_clicks", ("beach", "city"), 712, 11, ""),
        ("meta_day_and_reporting_starts", ("beach", "city"), 700, 11, "time in 'Day'"),
        ("meta_two_click_columns", ("beach", "city"), 700, 11, "from 'Link clicks', and not from 'Clicks (all)'"),
        ("row_clicks_over_impressions", ("beach", "city"), 700, 12, ""),
        ("google_blank_ad", ("Old text ad", "New headline"), 500, 10, "named by 'Headline 1'"),
        ("google_dashes_as_ad", ("Spring", "Autumn"), 700, 47, "ad in 'Campaign'"),
        ("google_interactions", ("Video", "Search"), 3000, 1590, "conversions in 'Conversions'"),
        ("google_portuguese", ("Praia", "Cidade"), 700, 11, ""),
        ("ids_as_formulas", ("700100200300401", "700100200300402"), 700, 11, ""),
        ("nbsp_name", ("Beach sale",), 500, 9, ""),
    ],
)
def test_the_cases(column, name, arms, impressions, clicks, said):
    totals = read_file(CASES / f"{name}.csv", FileOptions())
    assert (totals.arms, sum(column(totals, "impressions")), sum(column(totals, "clicks"))) == (
        arms,
        impressions,
        clicks,
    )
    assert said in " ".join([totals.description, *totals.notices])


def test_rounded_ids_are_refused(refusal):
    assert "spreadsheet has rounded, so ads can't" in refusal((CASES / "excel_rounded_ids.csv").read_bytes())
    assert "so views can't" in refusal("id,ad,click\n1.2E+17,a,0\n1.2E+17,a,0\n")


@pytest.mark.parametrize(
    "content",
    [META, GOOGLE.encode("utf-16"), AMAZON, MICROSOFT.encode("utf-8-sig"), LINKEDIN.encode("utf-16"), TIKTOK],
    ids=["meta", "google", "amazon", "microsoft", "linkedin", "tiktok"],
)
def test_a_platform_s_report_needs_no_options(read, column, content):
    totals = read(content)
    sums = [sum(column(totals, name)) for name in ("impressions", "clicks", "conversions", "values")]
    assert (totals.arms, sums, column(totals, "times")[0]) == (("beach", "city"), [700, 11, 3, 80], MARCH_1)


@pytest.mark.parametrize("header", TRANSLATED)
def test_headers_in_other_languages(read, column, header):
    totals = read(f"{header}\n2026-03-01;x;beach;1.400;7\n2026-03-01;x;city;300;4\n")
    found = [column(totals, name) for name in ("arms", "impressions", "clicks", "times")]
    assert found == [["beach", "city"], [1400, 300], [7, 4], [MARCH_1] * 2]


def test_an_empty_ad_beside_a_campaign_is_not_taken_for_an_ad(refusal):
    assert "names no ad" in refusal("Campaign,Ad,Impressions,Clicks\nc,a,5,1\nc,,5,1\nd,b,7,1\n")


@pytest.mark.parametrize("cell", ["-10", "-$10.00", "$-10", "(10.00)", "−10 €"])
def test_refunds(read, column, cell):
    assert column(read(f"ad,click,revenue\na,1,{cell}\n"), "values") == [-10]


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "xlsx", "jsonl", "jsonl.gz", "parquet"])
def test_what_is_written_reads_back_the_same(tmp_path, column, ending):
    columns = {"id": str, "time": str, "arm": str, "click": int, "value": float, "probability": float, "group": str}
    columns |= {"conversions": int, "slot": int, "sticky": bool, "audience": str, "context.device": str}
    rows = [
        ["007", "2026-03-01T00:00:00.250+00:00", "=1+1", 1, 2.125, 0.1, "bandit", 2, 1, None, "1e5.10", "mobile"],
        ["v2", "2026-03-01T00:00:01.000+00:00", 'Café, "été"', 0, None, 1.0, None, 0, 2, True, None, None],
    ]
    write_rows(tmp_path / f"out.{ending}", columns, rows)
    log = read_file(tmp_path / f"out.{ending}", FileOptions())
    assert {name: column(log, name) for name in LogChunk._fields} == {
        "arms": ["=1+1", 'Café, "été"'],
        "clicks": [True, False],
        "ids": ["007", "v2"],
        "times": [MARCH_1 + 250, MARCH_1 + 1000],
        "values": [2.125, None],
        "conversions": [2, 0],
        "probabilities": [0.1, 1],
        "groups": ["bandit", None],
        "audiences": ["1e5.10", None],
        "contexts": [{"device": "mobile"}, {}],
        "slots": [1, 2],
        "sticky": [None, True],
        "users": None,
    }


def test_a_workbook_with_typed_cells_and_several_sheets(tmp_path, column):
    book = openpyxl.Workbook()
    for row in [[], ["Report"], ["Day", "Ad ID", "Impressions", "Clicks"], [date(2026, 3, 1), 700100200, 1400, 7]]:
        book.active.append(row)
    book.create_sheet("Rounded").append(["Ad ID", "Impressions", "Clicks"])
    book["Rounded"].append([1.20233e17, 5, 1])
    book.save(path := tmp_path / "report.xlsx")
    totals = read_file(path, FileOptions())
    assert (totals.arms, column(totals, "impressions"), column(totals, "times")) == (("700100200",), [1400], [MARCH_1])
    assert ["--sheet" in totals.notices[0], "line 3" in totals.notices[1]] == [True, True]
    with pytest.raises(AdbanditError, match="has rounded"):
        read_file(path, FileOptions(sheet="Rounded"))


def test_typed_and_nested_fields(tmp_path, read, column):
    records = [{"ad": 7, "clicked": True, "context": {"new": False}}, {"ad": 8, "clicked": False, "user": "u"}]
    from_json = read("\n".join(map(json.dumps, records)))
    times = pa.array([int(MARCH_1) * 10**6 + 1] * 2, pa.timestamp("ns", "Asia/Tokyo"))
    pq.write_table(pa.Table.from_pylist(records).append_column("ts", times), tmp_path / "log.parquet")
    from_parquet = read_file(tmp_path / "log.parquet", FileOptions())
    for log in (from_json, from_parquet):
        assert (log.arms, column(log, "contexts")) == (("7", "8"), [{"new": "false"}, {}])
    assert (column(from_json, "users"), column(from_parquet, "times")) == ([None, "u"], [MARCH_1] * 2)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (
            "date;Reklama;Wyświetlenia;Kliknięcia;value\n1.2.2026;a;400;7;1,250\n1.2.2026;b;300;4;0\n",
            "--arm-column Reklama --click-column Kliknięcia --impressions-column Wyświetlenia "
            "--date-order dmy --decimal comma",
        ),
        (
            "Ad,Campaign,Impressions,Clicks\n" + "".join(f"a{i},c{i % 2},5,1\n" for i in range(1001)),
            "--arm-column Campaign",
        ),
    ],
    ids=["several", "too many ads"],
)
def test_one_message_gives_a_command_that_works(tmp_path, content, options):
    (path := tmp_path / "my ads.csv").write_text(content, encoding="utf-8")
    command = shlex.split(run("demo", path, "--json").stderr.splitlines()[-1])
    assert sorted(command) == sorted(["adbandit", "demo", str(path), "--json", *options.split()])
    assert run(*command[1:]).exit_code == 0


def test_the_suggested_command_holds_no_password(tmp_path):
    (path := tmp_path / "log.csv").write_text("ad,creative,click\na,b,1\n")
    message = run("--redis", "redis://:hunter2@127.0.0.1", "produce", path, "--experiment", "e").stderr
    assert "--arm-column ad --redis URL" in message
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b"", b"a", "a row is longer"),
        (b"ad,click\na,1\n", b"a,", "a row is longer"),
        (b"ad,click\na,1\n", b'"\n",', "a row is longer"),
        (b"ad,click\na,1\n", b"\n", "blank rows"),
        (b"ad,click\na,1\n", b"," * 4095 + b"\n", "blank rows"),
        (b'{"ad": "a", "click": 1}\n', b"\n", "blank lines"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_endless_rows_are_refused(refusal, start, filler, cause):
    assert cause in refusal(gzip.compress(start) + gzip.compress(filler * (2**22 // len(filler))) * 25)


def test_the_page_never_overwrites_the_input(tmp_path):
    (path := tmp_path / "same.csv").write_text("ad,click\na,1\n")
    (tmp_path / "link.html").symlink_to(path)
    for page in (path, tmp_path / "link.html"):
        assert "would overwrite" in run("demo", path, "--html", page).stderr
    assert path.read_text() == "ad,click\na,1\n"
