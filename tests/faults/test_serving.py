"""The HTTP server through outages."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.cluster import Cluster, eventually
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
            events = shown[len(acknowledged) :][:2000]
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
        server = cluster.server()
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
