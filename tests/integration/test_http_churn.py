"""Experiments that come and go leave nothing behind."""

import re

from redis import Redis

from tests.support.cluster import click, eventually, get, impression, request
from tests.support.http import client_of, decide


def churn(cluster, client, names):
    """Each is created, served both ways, counted and deleted."""
    for name in names:
        client.put(f"/v1/experiments/{name}", json={"arms": ["a", "b"], "context": ["device"]}).raise_for_status()
        shown = decide(client, name, context={"device": "mobile"}) | {"type": "impression"}
        client.post(
            "/v1/events", json=[shown, click(shown["id"], name), click(f"{name}-early", name)]
        ).raise_for_status()
    cluster.send(message for name in names for message in (request(name, name), impression(name, "a", name)))
    cluster.catch_up()
    assert client.get(f"/v1/experiments/{names[-1]}").json()["impressions"] == 2
    eventually(lambda: f'experiment="{names[-1]}"' in client.get("/metrics").text)
    for name in names:
        client.delete(f"/v1/experiments/{name}").raise_for_status()


def series(process):
    return set(re.findall(r"^adbandit_\S+", get(f"{process.url}/metrics")[1], re.MULTILINE))


def test_deleted_experiments_leave_no_keys_and_no_series(ads_on_own_redis, own_redis):
    cluster = ads_on_own_redis
    worker, server = cluster.worker().ready(), cluster.server(ADBANDIT_ADMIN_TOKEN="to-change")
    with client_of(server, headers={"Authorization": "Bearer to-change"}) as client, Redis.from_url(own_redis.url) as r:

        def traces():
            # The ids are spread over as many hashes as their number calls for.
            keys = set(r.scan_iter())
            buckets = {key for key in keys if b":ids:" in key}
            named = {name for each in (worker, server) for name in series(each) if "gone" in name}
            return keys - buckets, sum(map(r.hlen, buckets)), named

        cluster.send(message for view in range(4) for message in (request(view), impression(view, "a")))
        cluster.catch_up()
        before = traces()
        churn(cluster, client, [f"gone-{number}" for number in range(30)])

        def nothing_is_left():
            assert traces() == before
            return True

        eventually(nothing_is_left)
