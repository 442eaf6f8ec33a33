"""The HTTP server through outages."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.cluster import Cluster, click, eventually, get, impression
from tests.support.http import client_of, decide
from tests.support.servers import Kafka, Redis
from tests.support.traffic import ARMS

OUTAGE_S = float(os.environ.get("OUTAGE_SECONDS", 3))


@pytest.mark.timeout(120 + 2 * OUTAGE_S)
def test_every_call_is_answered_and_every_acknowledged_event_counts(namespace, tmp_path):
    done, shown, acknowledged = Event(), [], []

    def keep_deciding(client):
        while not done.wait(0.002):
            decision = decide(client)
            assert decision["arm"] in ARMS
            shown.append(decision | {"type": "impression"})

    def keep_reporting(client):
        refusals = 0
        while not done.wait(0.02) or len(acknowledged) < len(shown):
            events = shown[len(acknowledged) :][:1000]
            response = client.post("/v1/events", json=events)
            if response.status_code == 200:
                acknowledged.extend(events)
            else:
                assert (response.status_code, response.headers["Retry-After"]) == (503, "2")
                refusals += 1
        return refusals

    with Kafka() as kafka, Redis() as redis, Cluster(kafka.address, redis.url, namespace, tmp_path) as cluster:
        cluster.apply(ads={"arms": ARMS})
        cluster.worker()
        server = cluster.server(ADBANDIT_PUBLIC_URL="http://ads.example", ADBANDIT_SECRET="long enough to be a secret")
        client = client_of(server)
        with ThreadPoolExecutor() as pool:
            deciding, reporting = (
                pool.submit(keep_deciding, client_of(server)),
                pool.submit(keep_reporting, client_of(server)),
            )
            try:
                for stopped in (redis, kafka):
                    eventually(lambda: "stale" not in decide(client))
                    stopped.kill()
                    eventually(lambda: decide(client).get("stale"))
                    if stopped is redis:
                        cluster.run("pause", "ads", "a")
                        time.sleep(1)
                        assert decide(client, eligible=["a"])["arm"] is None
                        assert client.get("/v1/experiments/ads").status_code == 503
                    # A browser does not click again, so the server must keep this until Kafka is back.
                    link = shown[-1]["click_url"].removeprefix("http://ads.example")
                    assert client.get(link, timeout=2).status_code == 204
                    time.sleep(OUTAGE_S)
                    assert client.get("/ready").text == "stale\n"
                    stopped.start()
                eventually(lambda: "stale" not in decide(client))
            finally:
                done.set()
            deciding.result()
            assert reporting.result() > 0
        print(f"{len(shown):,} decisions, {sum('stale' in decision for decision in shown):,} of them stale")
        eventually(lambda: cluster.report("ads")["impressions"] == len(acknowledged) == len(shown))
        eventually(lambda: cluster.report("ads")["clicks"] == 2)


def lead_of_a(client):
    decision = decide(client, id="the same each time")
    return decision["probability"] if decision["arm"] == "a" else 0


def teach_that_a_is_best(cluster):
    cluster.send(impression(view, ARMS[view % 3]) for view in range(900))
    cluster.send(click(view) for view in range(0, 900, 6))
    cluster.drain()


def test_a_server_decides_from_the_last_counts_when_redis_is_empty_or_away(ads_on_own_redis, own_redis):
    cluster = ads_on_own_redis
    teach_that_a_is_best(cluster)
    running = client_of(cluster.server())
    own_redis.client().flushall()
    eventually(lambda: decide(running).get("stale"))
    on_empty = client_of(cluster.server())
    own_redis.kill()
    clients = running, on_empty, client_of(cluster.server())
    for client in clients:
        assert lead_of_a(client) > 0.95
        assert client.get("/ready").text == "stale\n"
    own_redis.start()
    cluster.drain()
    for client in clients:
        eventually(lambda client=client: "stale" not in decide(client))
        assert lead_of_a(client) > 0.95


def test_a_server_with_no_way_to_the_counts_is_not_ready(ads_on_own_redis, own_redis):
    cluster = ads_on_own_redis
    teach_that_a_is_best(cluster)
    cluster.administer("delete_topics", [f"{cluster.namespace}.checkpoints"])
    own_redis.client().flushall()
    server = cluster.server()
    eventually(lambda: "Redis has lost counts" in server.output)
    assert get(f"{server.url}/ready")[0] == 503
    cluster.drain()
    assert lead_of_a(client_of(server)) > 0.95


def test_a_server_stops_when_the_experiments_topic_is_deleted(ads):
    teach_that_a_is_best(ads)
    server = ads.server().ready()
    ads.administer("delete_topics", [f"{ads.namespace}.experiments"])
    for stopped in (server, ads.server()):
        assert stopped.wait() != 0
        assert "adbandit apply" in stopped.output
        assert "Traceback" not in stopped.output


def test_capped_decisions_go_on_while_redis_hangs(ads_on_own_redis, own_redis):
    client = client_of(ads_on_own_redis.server(ADBANDIT_ADMIN_TOKEN="t"), headers={"Authorization": "Bearer t"})
    client.put("/v1/experiments/capped", json={"arms": ["a"], "frequency_cap": {"views": 2, "per": "1h"}})
    eventually(lambda: decide(client, "capped", user="u")["arm"])
    own_redis.client().client_pause(60_000)
    decisions = [decide(client, "capped", user="u") for _ in range(2)]
    assert [(decision["arm"], decision["stale"]) for decision in decisions] == [("a", True), (None, True)]
