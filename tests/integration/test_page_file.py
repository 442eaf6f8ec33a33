"""The file that `--html` writes, in Chromium."""

import json
import subprocess

import pytest

from monitoring.page import render_report
from tests.support.browser import PHONE, Tab, chromium
from tests.support.cluster import ADBANDIT
from tests.support.made_up_reports import DAY, ads, made_up

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def opened(browser, path, **options):
    tab = Tab(browser, **options)
    tab.page.goto(path.as_uri())
    tab.page.wait_for_selector("#shares .point", state="attached")
    assert tab.requests == [path.as_uri()]
    return tab


def written(directory, report, timeline):
    path = directory / "report.html"
    path.write_text(render_report(report, timeline), encoding="utf-8")
    return path


def test_the_ads_file_shows_ad_5_as_best_with_the_tallest_bar(browser, data, tmp_path):
    path = tmp_path / "ads.html"
    options = ["--policy", "thompson", "--seed", "1", "--json", "--html", path]
    done = subprocess.run([ADBANDIT, "demo", data / "Ads_CTR_Optimisation.csv", *options], capture_output=True)
    assert done.returncode == 0, done.stderr
    report, tab = json.loads(done.stdout), opened(browser, path)

    assert tab.texts("h1")[0].startswith("Ad 5 is ")
    heights = tab.bar_heights()
    assert tab.texts("#shown .xtick") == ads(10)
    assert heights.index(max(heights)) == 4
    assert len(tab.texts("#rates .point")) == len(tab.texts("#rates .errorbar")) == 10
    assert len(tab.texts("#reward .js-line")) == 2
    assert tab.texts("#totals .figure")[:2] == ["10,000", f"{report['clicks']:,}"]
    assert tab.texts("#ads tbody td:nth-of-type(1)") == [f"{arm['impressions']:,}" for arm in report["arms"]]
    assert tab.texts("#events tfoot td")[-1] == f"{10_000 + report['clicks']:,}"
    assert not tab.problems


def test_names_stay_text(browser, tmp_path):
    short = ["<b>x</b> &amp; %{y}", "<a href='//x'>\"</a>", "$x^2$", "2026-01-01", "007", "7"]
    report, timeline = made_up([*short, SCRIPT], name=f"</title>{SCRIPT}", reward="value", holdout=0.1)
    tab = opened(browser, written(tmp_path, report, timeline))

    assert tab.page.title() == f"</title>{SCRIPT} · adbandit"
    assert tab.texts("h1")[0].startswith(f"{SCRIPT} is ")
    assert tab.texts("#ads tbody bdi")[:-1] == short
    for chart in "shown", "rates", "values":
        assert tab.texts(f"#{chart} .ytick") == [*short, "<script>a…</script>"]
    for chart in "shown", "shares":
        tab.page.locator(f"#{chart}").scroll_into_view_if_needed()
        tab.page.evaluate("id => Plotly.Fx.hover(id, [{curveNumber: id == 'shown' ? 0 : 1, pointNumber: 0}])", chart)
        assert short[0] in tab.texts(f"#{chart} .hoverlayer")[0]
    assert "Lift over the holdout" in tab.texts("#totals dt")
    assert not tab.problems

    # Were a name ever to get through, the policy would still stop it.
    tab.page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'ran = true'}))")
    assert tab.page.evaluate("window.ran") is None


def test_two_hundred_ads_fit_a_phone(browser, tmp_path):
    state = {"paused": frozenset(["Ad 1"]), "retired": ("old " + "x" * 250,)}
    report, timeline = made_up(ads(200), span=365 * DAY, state=state)
    report.events |= {"duplicate": 3, "late": 5, "orphan": 7, "waiting": 11, "rejected": 13, "too_old": 17}
    tab = opened(browser, written(tmp_path, report, timeline), viewport=PHONE)

    assert tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert len(tab.bar_heights()) == 20
    assert len(tab.texts("#ads tbody tr")) == 201
    assert {"paused", "retired"} < set(tab.texts("#ads .tag"))
    *rows, total = (int(cell.replace(",", "")) for cell in tab.texts("#events td:last-child"))
    assert rows == [report.impressions, report.clicks, 3, 5, 7, 11, 13, 17]
    assert total == sum(rows)
    assert not tab.problems


def test_a_time_chart_zooms(browser, tmp_path):
    page = opened(browser, written(tmp_path, *made_up(ads(3), span=50 * DAY))).page
    page.locator("#shares").scroll_into_view_if_needed()
    box = page.locator("#shares .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 0.4 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.6 * box["width"], box["y"] + 50, steps=5)
    page.mouse.up()
    page.wait_for_function("() => shares.layout.xaxis.range.every(end => end > '2026-01-15' && end < '2026-02-05')")


def test_on_paper_every_chart_and_column_fits_and_is_light(browser, tmp_path):
    report, timeline = made_up(ads(10), reward="value")
    page = opened(browser, written(tmp_path, report, timeline), color_scheme="dark").page
    ink = "getComputedStyle(document.body).color"
    on_screen = page.evaluate(ink)
    # As in a real print, the charts get no chance to redraw.
    page.emulate_media(media="print")
    edges = page.evaluate("""() => {
        document.body.style.width = "600px";
        const edge = element => element.getBoundingClientRect().right;
        return [document.body, ...document.querySelectorAll(".point, .js-line, td")].map(edge);
    }""")
    assert max(edges) == edges[0]
    assert page.evaluate(ink) != on_screen


@pytest.mark.parametrize("width", [320, 390])
def test_labels_do_not_overlap_on_a_phone(browser, tmp_path, width):
    report, timeline = made_up([f"Banner {number}" for number in range(4)], visitors=5_000_000, span=DAY // 20)
    page = opened(browser, written(tmp_path, report, timeline), viewport={"width": width, "height": 700}).page
    overlapping = page.evaluate("""() => {
        const level = text => !/rotate\\(-?[1-9]/.test(text.getAttribute("transform"));
        const texts = [...document.querySelectorAll("[data-figure] text")].filter(t => t.textContent && level(t));
        const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        const boxes = texts.map(text => text.getBoundingClientRect());
        return texts.filter((_, i) => boxes.some((box, j) => j != i && overlap(box, boxes[i]))).map(t => t.textContent);
    }""")
    assert not overlapping
    assert page.evaluate("document.documentElement.scrollWidth") == width
