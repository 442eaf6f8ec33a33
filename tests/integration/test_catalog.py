"""Changes to experiments, on real Kafka and Redis."""

import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import pytest
from confluent_kafka.admin import NewTopic

from adbandit.runtime.connect import connect
from adbandit.runtime.settings import Settings
from optimizer.experiments.errors import Conflict
from optimizer.experiments.experiment import token_of
from optimizer.experiments.operations import Operations
from tests.support.cluster import ADBANDIT, click, eventually, impression, request
from tests.support.traffic import ARMS


def services_of(cluster):
    given = {"kafka": cluster.kafka_address, "redis": cluster.redis_url, "namespace": cluster.namespace}
    return connect(Settings.of(**given))


def test_editors_at_once_lose_no_change(ads):
    editors, barrier = 4, Barrier(4)

    def add_an_ad(services, arm):
        """Returns how often it was told that someone else came first."""
        conflicts = 0
        while True:
            seen = services.fresh_catalog().require("ads")
            if not conflicts:
                barrier.wait()
            try:
                Operations(services).put("ads", {"arms": [*seen.arms, arm]}, seen.version)
            except Conflict:
                conflicts += 1
                continue
            Operations(services).pause("ads", arm)
            return conflicts

    with ExitStack() as stack, ThreadPoolExecutor(editors) as pool:
        everyone = [stack.enter_context(services_of(ads)) for _ in range(editors)]
        conflicts = list(pool.map(add_an_ad, everyone, "wxyz"))
    assert conflicts.count(0) == 1
    (listed,) = json.loads(ads.run("experiments", "--json").stdout)
    assert (sorted(listed["arms"]), sorted(listed["paused"]), listed["retired"]) == ([*ARMS, *"wxyz"], list("wxyz"), [])


def test_a_newer_definition_stops_neither_the_worker_nor_its_own_counts(cluster):
    cluster.apply(ads={"arms": ARMS}, other={"arms": ARMS})
    worker, topic = cluster.worker().ready(), f"{cluster.namespace}.experiments"
    newer = next(record for record in cluster.read("experiments") if record["experiment"] == "ads")
    newer |= {"version": 2, "key": "newer", "definition": newer["definition"] | {"policy": "future", "pacing": 1}}
    producer = cluster.producer()
    producer.produce(topic, json.dumps(newer), "newer", 0)
    producer.flush(30)
    eventually(lambda: "A newer release defined experiment 'ads'" in worker.output)
    cluster.send([impression(1, "a"), click(1), request(2), request(3, "other")])
    cluster.catch_up()
    assert {d["experiment"]: d["arm"] is not None for d in cluster.read("decisions")} == {"ads": False, "other": True}
    assert (cluster.report("ads")["clicks"], cluster.read("rejected")) == (1, [])


@pytest.mark.parametrize("recreated", [False, True])
def test_a_lost_topic_of_experiments_stops_workers_and_servers(ads, recreated):
    topic, running = f"{ads.namespace}.experiments", [ads.worker(), ads.server()]
    ads.send([impression(1, "a")])
    ads.catch_up()
    running[1].ready()
    ads.administer("delete_topics", [topic])
    if recreated:
        eventually(lambda: topic not in ads.admin().list_topics(timeout=30).topics)
        ads.administer("create_topics", [NewTopic(topic, 1, 1, config={"cleanup.policy": "compact"})])
    ads.send([impression(2, "a")])
    running += [ads.worker(), ads.server()]
    for process in running:
        assert (process.wait(), f"{topic} was deleted" in process.output) == (1, True), process.output
    ads.apply(ads={"arms": ARMS})
    ads.drain()
    assert (ads.report("ads")["impressions"], ads.read("rejected")) == (2, [])


def test_reset_and_delete_hold_through_a_rebuild_and_leave_no_keys(cluster, redis):
    def impressions():
        return {name: cluster.report(name)["impressions"] for name in ("ads", "again")}

    def stored_tokens():
        keys = b" ".join(redis.client().scan_iter(f"*{cluster.namespace}*")).decode()
        return {(name, n) for name in ("ads", "again", "gone") for n in (0, 1) if token_of(name, n) in keys}

    toml = "".join(f"[experiments.{name}]\narms = ['a']\n" for name in ("ads", "again", "gone"))
    subprocess.run([ADBANDIT, "apply", "-"], input=toml, text=True, env=cluster.env, check=True)
    cluster.send(impression(view, "a", name) for view in range(20) for name in ("ads", "again", "gone"))
    cluster.drain()
    for command in (("reset", "ads"), ("delete", "again"), ("delete", "gone")):
        cluster.run(*command, "--yes")
    cluster.apply(again={"arms": ["a"]})
    # Ids that the earlier generations had seen.
    cluster.send(impression(view, "a", name) for view in range(3) for name in ("ads", "again"))
    for command in (("optimize", "--drain", "--metrics-port", 0), ("rebuild",)):
        cluster.run(*command)
        assert impressions() == {"ads": 3, "again": 3}
        assert stored_tokens() == {("ads", 1), ("again", 1)}
    assert "no experiment named 'gone'" in cluster.fail("report", "gone")
    assert (cluster.report("ads")["namespace_rejected"], cluster.read("rejected")) == (0, [])


def test_a_person_at_a_terminal_is_asked_first(ads):
    def answer(text):
        ours, theirs = pty.openpty()
        os.write(ours, text)
        done = subprocess.run([ADBANDIT, "delete", "ads"], stdin=theirs, env=ads.env, capture_output=True, text=True)
        os.close(ours)
        os.close(theirs)
        return done

    assert "Delete 'ads' and its counts?" in answer(b"\n").stderr
    assert "Deleted 'ads'" in answer(b"y\n").stdout
