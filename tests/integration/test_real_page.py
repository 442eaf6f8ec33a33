"""The examples of docs/serving.md, and what a browser, a crawler or an OpenFeature client gets."""

import json
import re
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from adbandit.api.links import Links
from optimizer.errors import AdbanditError
from tests.support.browser import Tab, chromium
from tests.support.cluster import Cluster, eventually, get, request
from tests.support.http import client_of, decide
from tests.support.servers import free_port
from tests.support.servers.programs import ROOT
from tests.support.traffic import ARMS

GUIDE = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
SITE, PROVIDER = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
OLD, NEW = "an old secret of some length", "a new secret of some length"
SHOP = "https://shop.example/a?x=1&y=%C3%A9"


@pytest.fixture(scope="module")
def served(kafka, redis, tmp_path_factory):
    """Two servers, which sign with different secrets and accept both, and a worker."""
    with Cluster(kafka.address, redis.url, f"page-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("page")) as cluster:
        cluster.port, secrets = free_port(), (f"{OLD},{NEW}", f"{NEW}, {OLD}")
        cluster.url = f"http://127.0.0.1:{cluster.port}"
        settings = {"ADBANDIT_PUBLIC_URL": cluster.url, "ADBANDIT_ADMIN_TOKEN": "admin"}
        servers = [
            cluster.start("serve", "--port", port, ADBANDIT_SECRET=secret, **settings)
            for port, secret in zip((cluster.port, 0), secrets, strict=True)
        ]
        cluster.worker().ready()
        cluster.clients = [client_of(server, headers={"Authorization": "Bearer admin"}) for server in servers]
        yield cluster


def define(served, name, **table):
    response = served.clients[0].put(f"/v1/experiments/{name}", json={"arms": ARMS, **table})
    assert response.is_success, response.text
    for client in served.clients:
        eventually(lambda client=client: client.get(f"/v1/experiments/{name}").is_success)


def totals(served, name, *keys):
    report = served.clients[0].get(f"/v1/experiments/{name}").json()
    return [report[key] for key in keys or ("impressions", "clicks")]


def visit(url, method="GET", **headers):
    return httpx.request(method, url, headers=headers, trust_env=False)


def test_the_guides_page_gives_exact_counts_in_a_browser(served):
    port, definition = free_port(), served.directory / "spring.toml"
    site = f"http://127.0.0.1:{port}"
    definition.write_text(re.search(r"```toml\n(.*?)```", GUIDE, re.DOTALL)[1].replace("https://shop.example", site))
    served.run("apply", definition)
    eventually(lambda: served.clients[0].get("/v1/experiments/spring").is_success)
    assert len(SITE.splitlines()) < 30
    code = SITE.replace("8000", str(served.port)).replace("8080", str(port))
    served.start("-c", code.replace('json"})', 'json", "Authorization": "Bearer admin"})'), program=[sys.executable])
    eventually(lambda: get(f"{site}/up")[0] == 204)
    with chromium() as browser:
        tab = Tab(browser)
        for view in range(3):
            tab.page.goto(site)
            assert sorted(tab.texts("a")) == ["Cross the bay", "Go now", "Two nights in town"]
            with tab.page.expect_response(f"{site}/beach"):
                tab.page.get_by_text("Go now").click(no_wait_after=True)
            if view:
                beacons = (
                    "() => [...document.querySelectorAll('a, img')].map(e => navigator.sendBeacon(e.href ?? e.src))"
                )
                assert tab.page.evaluate(beacons) == [True] * 6
            eventually(lambda view=view: totals(served, "spring") == [3 * view + 3, 3 * view + 1])
        tab.page.goto(site)
        assert tab.texts("a") == ["Advertise here"] * 3
    assert not tab.problems
    served.catch_up()
    eventually(lambda: totals(served, "spring") == [12, 7])


def test_only_a_persons_visit_to_an_unaltered_link_counts(served):
    define(served, "links", arms=["a"], ads={"a": {"url": SHOP}}, context=["device"])
    ignored, counted = (decide(c, "links", user="alice-9", context={"device": "tv"}) for c in served.clients)
    for kind in ("impression_url", "click_url"):
        url = ignored[kind]
        assert visit(url, "HEAD").status_code in (200, 302)
        for headers in (
            {"Sec-Purpose": "prefetch;prerender"},
            {"Purpose": "prefetch"},
            {"User-Agent": "Mozilla/5.0 (compatible; Googlebot/2.1)"},
            {"User-Agent": "facebookexternalhit/1.1"},
        ):
            assert visit(url, **headers).status_code in (200, 302)
        with httpx.Client(trust_env=False) as client:
            for place in range(url.index("/t/") + 3, len(url)):
                altered = url[:place] + "AB"[url[place] == "A"] + url[place + 1 :]
                assert client.get(altered).status_code == 404
        phone = {"User-Agent": "Mozilla/5.0 (Linux; Android 9; CUBOT X19) Chrome/120 Mobile"}
        answers = [visit(counted[kind] + query, **phone) for query in ("", "?url=https://elsewhere.example")]
    assert [(answer.status_code, answer.headers["Location"]) for answer in answers] == [(302, SHOP)] * 2
    assert visit(f"{served.url}/t/é.é").status_code == 404
    eventually(lambda: totals(served, "links") == [1, 1])
    events = [event for event in served.read("events") if event.get("experiment") == "links"]
    assert {event["id"] for event in events} == {counted["id"]}
    assert next(event for event in events if event["type"] == "impression")["context"] == {"device": "tv"}


def test_a_link_ends_with_the_horizon_and_with_its_secret(served):
    define(served, "brief", window="1s", grace="1s")
    url = decide(served.clients[0], "brief")["impression_url"]
    token = url.rpartition("/")[2]
    assert Links("", [NEW, OLD]).read(token).experiment == "brief"
    assert Links("", [NEW]).read(token) is None
    eventually(lambda: visit(url).status_code == 410)
    served.catch_up()
    assert totals(served, "brief") == [1, 0]


@pytest.mark.parametrize(("url", "secret"), [("ads.example", OLD), ("https://ads.example", f"{OLD},short")])
def test_unsafe_settings_for_links_are_refused(url, secret):
    with pytest.raises(AdbanditError, match="ADBANDIT_"):
        Links.configured(url, secret)


def test_the_published_openfeature_provider_gets_a_decision_that_counts(served):
    define(served, "flag", context=["device"], ads={arm: {"data": {"name": arm}} for arm in ARMS})
    provider = f'"{served.url}", headers_factory=lambda: {{"Authorization": "Bearer admin"}}'
    found, client = {}, served.clients[0]
    exec(PROVIDER.replace('"http://127.0.0.1:8000"', provider).replace("spring", "flag"), found)
    ad = found["ad"]
    assert (ad.error_code, ad.variant, ad.flag_metadata["data"]) == (None, ad.value, f'{{"name":"{ad.value}"}}')
    assert client.post("/v1/events", json=found["impression"]).json() == {"accepted": 1}
    eventually(lambda: totals(served, "flag") == [1, 0])
    rows = client.get("/v1/experiments/flag?by=device").json()["rows"]
    assert [(row["device"], row["arm"]) for row in rows if row["impressions"]] == [("mobile", ad.value)]
    flags, context = found["api"].get_client(), found["EvaluationContext"]
    assert flags.get_string_details("nowhere", "mine").error_code.value == "FLAG_NOT_FOUND"
    assert flags.get_string_details("flag", "mine", context("u", {"device": [1]})).error_code.value == "INVALID_CONTEXT"
    no_ad = flags.get_string_details("flag", "mine", context("u", {"eligible": [], "score": 0.5}))
    assert (no_ad.value, no_ad.error_code) == ("mine", None)


def test_two_servers_and_a_worker_share_caps_sticky_users_and_budgets(served):
    define(served, "capped", frequency_cap={"views": 2, "per": "1h"})
    define(served, "sticky", sticky="1h")
    define(served, "budget", policy="random", ads={"a": {"budget": 150}})
    names, decisions = ("capped", "sticky", "budget"), []

    def browse(user):
        for view in range(9):
            for name in names:
                if (way := (user + view) % 3) == 2:
                    producer.produce(served.events, json.dumps(request(f"{user}/{view}", name, user=user)))
                else:
                    decide(served.clients[way], name, id=f"{user}/{view}", user=user)

    producer = served.producer()
    with ThreadPoolExecutor(100) as pool:
        list(pool.map(browse, range(100)))
    producer.flush()

    def all_decided():
        decisions[:] = [d for d in served.read("decisions") if d["experiment"] in names]
        return len(decisions) == 2700

    eventually(all_decided)
    seen = {
        name: Counter((d["id"].split("/")[0], d["arm"]) for d in decisions if d["experiment"] == name) for name in names
    }
    assert {count for (_, arm), count in seen["capped"].items() if arm} == {2}
    assert set(seen["sticky"].values()) == {9}
    assert sum(d.get("sticky", False) for d in decisions) == 800
    # After the budget's last decision, the others come within a second.
    times = sorted(d["decided_at"] for d in decisions if (d["experiment"], d["arm"]) == ("budget", "a"))
    assert times[-1] - times[149] <= 1000


def test_the_demos_sample_page_moves_its_report(cluster):
    demo = cluster.start("demo", "--serve", "--port", 0)
    with client_of(demo) as client, chromium() as browser:
        tab = Tab(browser)
        tab.page.goto(f"{demo.url}/sample")
        assert len(set(tab.texts(".ad b"))) == 3
        with tab.page.expect_popup() as opened:
            tab.page.locator(".ad").first.click()
        opened.value.wait_for_url("**/report?experiment=sample")
        eventually(
            lambda: [client.get("/v1/experiments/sample").json()[key] for key in ("impressions", "clicks")] == [3, 1]
        )
    assert not tab.problems
