"""The live pages of `serve`, in Chromium."""

import re

from playwright.sync_api import expect

from tests.support.browser import Tab, chromium
from tests.support.cluster import Cluster, click, get, impression
from tests.support.servers import Redis

NAMES = ["..", "a/b?c=d&e#f +%41 é", "<script>alert(1)</script>"]
ARMS = [NAMES[-1], *(f"ad {number}" for number in range(30))]


def test_the_live_page_follows_the_counts_and_outlasts_outages(kafka, namespace, tmp_path):
    name = NAMES[1]
    with Redis() as redis, Cluster(kafka.address, redis.url, namespace, tmp_path) as cluster, chromium() as browser:
        cluster.apply(**{each: {"arms": ARMS} for each in NAMES})
        cluster.worker()
        server, tab = cluster.server().ready(), Tab(browser, timezone_id="UTC", locale="en-GB")
        page, impressions = tab.page, tab.page.locator("#totals .figure").first

        page.goto(server.url)
        assert tab.texts("tbody a") == sorted(NAMES)
        for link in page.locator("tbody a").all():
            linked = page.request.get(link.evaluate("link => link.href"))
            assert linked.status == 200
            assert "default-src 'none'" in linked.headers["content-security-policy"]
        status, body = get(f"{server.url}/report?experiment=%3Cb%3Enone")
        assert (status, "&lt;b&gt;none" in body) == (404, True)

        assert "the list of experiments" in body

        page.route("**/plotly-*.js", lambda route: route.abort())
        page.get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_have_text("No ad has been shown yet.")
        cluster.send([*(impression(view, ARMS[view % 31], name) for view in range(62)), click(0, name)])
        expect(impressions).to_have_text("62")
        expect(page.locator("h1")).to_contain_text(f"{ARMS[0]} is ahead")
        away = page.get_by_role("alert")
        expect(away).to_contain_text("script did not load")
        expect(page.locator("#live")).to_be_hidden()
        with page.expect_response("**/plotly-*.js") as script:
            page.unroute("**/plotly-*.js")
        assert "immutable" in script.value.headers["cache-control"]
        expect(page.locator("#live")).to_be_visible()
        tab.requests.clear()
        tab.problems.clear()

        chart = page.locator("#shown .main-svg").first.element_handle()
        page.evaluate("scrollTo(0, 300); document.querySelector('#ads .scroll').scrollTop = 200")
        cluster.send(impression(view, ARMS[0], name) for view in range(100, 200))
        expect(impressions).to_have_text("162")
        expect(page.locator("#shown .point").first).to_have_text("102")
        assert chart.evaluate("svg => svg.isConnected")
        assert page.evaluate("[scrollY, document.querySelector('#ads .scroll').scrollTop]") == [300, 200]

        order, name_cell = tab.texts("#ads tbody bdi"), page.locator("#ads tbody bdi").nth(20)
        name_cell.evaluate("name => getSelection().selectAllChildren(name)")
        cluster.send(impression(view, ARMS[-1], name) for view in range(200, 400))
        expect(impressions).to_have_text("362")
        assert tab.texts("#ads tbody bdi") == order
        assert page.evaluate("getSelection().toString()") == order[20]
        assert not any("plotly" in url for url in tab.requests)
        assert not tab.problems

        redis.stop()
        expect(away).to_contain_text(re.compile("Redis.* UTC, and keeps trying"))
        expect(impressions).to_have_text("362")
        assert page.request.get(page.url).headers["retry-after"] == "2"
        redis.start()
        expect(page.locator("#live")).to_be_visible()
        server.kill()
        expect(away).to_contain_text("The server is not answering.")
        expect(impressions).to_have_text("362")
