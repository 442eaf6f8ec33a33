"""Memory follows rate × horizon, not uptime."""

import re
import time

import msgspec

from optimizer.experiments.operations import Operations
from tests.support.cluster import get, impression
from tests.support.oracle import HOUR, MINUTE
from tests.support.stored import services_of


def metric(text, name):
    return float(re.search(rf"^{name} (\S+)$", text, re.MULTILINE)[1])


def views(first, count, experiment="ads"):
    return (msgspec.json.encode(impression(f"view-{n}", "a", experiment)) for n in range(first, first + count))


def test_an_id_costs_at_most_38_bytes(ads_on_own_redis, own_redis):
    ads = ads_on_own_redis
    empty = own_redis.client().info()["used_memory"]
    ads.send(views(0, 1_000_000))
    ads.drain("--kafka-client", "confluent")
    assert ads.report("ads")["impressions"] == 1_000_000
    # Redis 8 counts the garbage that Lua has not yet collected.
    own_redis.client().script_flush("SYNC")
    per_id = (own_redis.client().info()["used_memory"] - empty) / 1_000_000
    print(f"{per_id:.1f} bytes an id")
    assert per_id <= 38


def test_memory_stays_flat_over_ten_windows_with_an_idle_partition(ads_on_own_redis):
    ads = ads_on_own_redis
    ads.apply(fast={"arms": ["a"], "window": "1s", "grace": "1s"})
    worker, samples = ads.worker().ready(), []
    start = time.monotonic()
    for tick in range(160):
        events = (impression(f"{tick}-{number}", "a", "fast") for number in range(500))
        ads.send(events, partition=tick % 3)
        time.sleep(max(start + (tick + 1) / 10 - time.monotonic(), 0))
        if tick % 10 == 9:
            text = get(f"{worker.url}/metrics")[1]
            names = "adbandit_remembered_ids", "adbandit_redis_memory_bytes", "process_resident_memory_bytes"
            samples.append([metric(text, name) for name in names])
    print(samples)
    for series, slack in zip(zip(*samples, strict=True), (1.5, 1.25, 1.1), strict=True):
        assert max(series[-5:]) <= slack * max(series[2:7])
    ads.catch_up()
    assert ads.report("fast")["impressions"] == 80_000


def test_a_backlog_of_many_windows_is_not_held_all_at_once(ads_on_own_redis, own_redis):
    ads = ads_on_own_redis
    start = int(time.time() * 1000) - 40 * HOUR
    # A new experiment takes events of any age, and so has to remember them all.
    with services_of(ads) as services:
        services.clock = lambda: start / 1000
        Operations(services).put("old", {"arms": ["a"], "grace": "15m"}, None)
    for period in range(120):
        ads.send(views(period * 5000, 5000, "old"), timestamp=start + period * 20 * MINUTE)
    redis = own_redis.client()
    for command in (["optimize", "--drain", "--metrics-port", 0], ["rebuild"]):
        running, peak = ads.start(*command), 0
        while running.popen.poll() is None:
            peak = max(peak, *(int(redis.hget(key, "ids") or 0) for key in redis.keys("*:table")), 0)
            time.sleep(0.05)
        assert running.wait() == 0, running.output
        assert ads.report("old")["impressions"] == 600_000
        print(f"at most {peak:,} ids")
        assert 0 < peak < 200_000
