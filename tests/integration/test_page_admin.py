"""A person runs an experiment from the pages, in Chromium."""

import csv
import uuid

import pytest
from playwright.sync_api import expect

from tests.support.browser import Tab, chromium
from tests.support.cluster import Cluster, click, impression
from tests.support.http import client_of, decide

TOKENS = {"ADBANDIT_READ_TOKEN": "to-read", "ADBANDIT_ADMIN_TOKEN": "to-change"}
JANUARY_31 = 1_769_860_800_000
DAY = 86_400_000
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def site(kafka, redis, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    with Cluster(kafka.address, redis.url, f"site-{uuid.uuid4().hex[:8]}", directory) as cluster, chromium() as browser:
        cluster.apply(standing={"arms": ["a", "b"]}, Été={"arms": ["sun", "sea"]})
        cluster.worker()
        server = cluster.server(**TOKENS)
        with client_of(server, headers={"Authorization": "Bearer to-change"}) as cluster.client:
            cluster.url, cluster.browser = server.url, browser
            yield cluster


def signed_in(site, token, path="/"):
    tab = Tab(site.browser)
    tab.page.goto(site.url + path)
    for typed in ("wrong", token):
        tab.page.get_by_label("Token").fill(typed)
        press(tab.page, "Sign in")
    tab.problems.clear()
    return tab


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).or_(page.get_by_role("link", name=name, exact=True)).click()


def test_from_sign_in_to_a_new_experiment_a_paused_ad_and_a_downloaded_month(site):
    tab = signed_in(site, "to-change")
    page = tab.page
    press(page, "New experiment")
    page.get_by_label("Name").first.fill("standing")
    page.locator("textarea").fill("bridge\nbeach\n")
    press(page, "Create")
    expect(page.locator(".notice")).to_contain_text("already an experiment named 'standing'")
    page.get_by_label("Name").first.fill("spring")
    press(page, "Create")
    expect(page.locator("#start")).to_contain_text("/v1/decide")

    press(page, "Add an ad")
    page.get_by_label("Name").fill("city")
    page.get_by_label("Headline").fill(MARKUP)
    press(page, "Add")
    expect(page.locator("#creatives dd")).to_have_text(MARKUP)
    press(page, "Pause bridge")
    expect(page.locator("#held")).to_contain_text("bridge")
    assert decide(site.client, "spring", eligible=["bridge"])["arm"] is None
    assert [summary.split()[0] for summary in tab.texts("#changes td")] == ["Pause", "Add", "Create"]

    page.get_by_label("From").fill("2026-02-01")
    views = [impression(day, "beach", "spring", ts=JANUARY_31 + day * DAY) for day in range(30)]
    site.client.post("/v1/events", json=[*views, click(1, "spring", ts=JANUARY_31 + DAY + 1)]).raise_for_status()
    expect(page.locator("#totals .figure").nth(1)).to_have_text("1")
    expect(page.get_by_label("From")).to_be_focused()
    page.get_by_label("To", exact=True).fill("2026-02-28")
    press(page, "Show")
    assert tab.texts("#days tfoot td")[:2] == ["28", "1"]
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row["day"] for row in rows] == [f"2026-02-{day:02}" for day in range(1, 29)]

    for button in "Resume bridge", "Archive", "Reopen", "Reset", "Cancel":
        press(page, button)
    assert tab.texts("#totals .figure")[0] == "30"
    for button in "Reset", "Reset":
        press(page, button)
    assert tab.texts("#totals .figure")[0] == "0"
    press(page, "Delete")
    site.client.post("/v1/pause", json={"experiment": "spring", "arm": "city"})
    press(page, "Delete")
    expect(page.locator(".notice")).to_contain_text("has changed since you were asked")
    press(page, "Delete")
    assert tab.texts("tbody a") == ["standing", "Été"]
    assert all("409" in problem for problem in tab.problems)


def test_a_reader_can_search_and_read_but_is_refused_each_change(site):
    tab = signed_in(site, "to-read", "/report/standing")
    page, before = tab.page, site.client.get("/v1/experiments").json()
    assert page.title() == "standing · adbandit"
    assert tab.texts("main button, main .button") == ["Show", "Download CSV"]
    for verb in "new", "add-ad", "pause", "resume", "archive", "reset", "delete":
        form = (
            f"<form method=post action='{site.url}/admin/{verb}?experiment=standing&arm=a'><button>Go</button></form>"
        )
        page.evaluate("form => document.body.insertAdjacentHTML('afterbegin', form)", form)
        press(page, "Go")
        expect(page.locator("h1")).to_have_text("Not allowed")
    assert site.client.get("/v1/experiments").json() == before

    press(page, "All experiments")
    for search in "ete", "SEA":
        page.get_by_label("Search").press_sequentially(search)
        expect(page.locator("tbody a")).to_have_text(["Été"])
        page.get_by_label("Search").clear()
        expect(page.locator("tbody a")).to_contain_text(["standing", "Été"])
    press(page, "Sign out")
    expect(page.locator("h1")).to_have_text("Sign in")


def test_a_form_on_another_site_changes_nothing(site):
    page = signed_in(site, "to-change").page
    # Another port of the same host, to which the browser does send our cookie.
    page.goto(f"{site.processes[0].url}/health")
    form = f"<form method=post action='{site.url}/admin/archive?experiment=standing'><button>Go</button></form>"
    page.evaluate("form => document.body.insertAdjacentHTML('afterbegin', form)", form)
    press(page, "Go")
    expect(page.locator("#problem")).to_contain_text("Another site")
    assert not site.client.get("/v1/experiments/standing").json()["archived"]
