"""What the simulator promises is what the real pipeline earns."""

import json
import time
from collections import defaultdict
from contextlib import closing

import numpy as np
import pytest

from adbandit.runtime.connect import connect
from adbandit.runtime.settings import Settings
from optimizer.stream.scan import partitions_of
from optimizer.worker.step import Worker
from tests.support.cluster import click, request

ROUNDS, BATCH, PER_SECOND, DELAY_S, FATIGUE_AT, RUNS = 40_000, 200, 20, 120, 16_000, 8
FRESH, WORN = [0.03, 0.04, 0.06, 0.1], [0.03, 0.04, 0.06, 0.02]
SCENARIO = f"""
rounds = {ROUNDS}
batch = {BATCH}
visitors_per_second = {PER_SECOND}
rates = {FRESH}
click_delay = "{DELAY_S}s"
[[change]]
at = {FATIGUE_AT}
rates = {WORN}
"""


def regrets_on_real_servers(cluster):
    """Each run is an experiment. The worker's clock follows the visitors, so half an hour takes seconds."""
    names, rng = [str(run) for run in range(RUNS)], np.random.default_rng(1)
    cluster.apply(**{name: {"arms": ["0", "1", "2", "3"], "policy": "auto"} for name in names})
    settings = Settings.of(
        kafka=cluster.kafka_address, redis=cluster.redis_url, namespace=cluster.namespace, kafka_client="confluent"
    )
    start = now = time.time()
    regrets, due = dict.fromkeys(names, 0), defaultdict(list)
    with (
        connect(settings, lambda: now) as services,
        closing(Worker(services, np.random.default_rng(2))) as worker,
        closing(services.log.reader()) as reader,
    ):
        reader.seek(services.log.ends(partitions_of(services.log, services.topics.decisions)))
        for batch in range(ROUNDS // BATCH):
            now, rates = start + batch * BATCH / PER_SECOND, FRESH if batch * BATCH < FATIGUE_AT else WORN
            requests = [request(f"{batch}-{number}", name) for name in names for number in range(BATCH)]
            cluster.send(due.pop(batch, []) + requests, partition=0)
            decisions = []
            while len(decisions) < len(requests):
                timeout = 0.1 if worker.step(0.01).records else 0
                decisions += [json.loads(value) for records in reader.poll(10_000, timeout) for value in records.values]
            for decision in decisions:
                rate = rates[int(decision["arm"])]
                regrets[decision["experiment"]] += max(rates) - rate
                due[batch + 1].append(decision | {"type": "impression", "ts": now * 1000})
                if rng.random() < rate:
                    delay = rng.exponential(DELAY_S)
                    clicked = click(decision["id"], decision["experiment"], ts=(now + delay) * 1000)
                    due[batch + 1 + int(delay * PER_SECOND / BATCH)].append(clicked)
    return list(regrets.values())


def test_delay_and_fatigue_through_kafka_and_redis(cluster, tmp_path):
    (tmp_path / "worn.toml").write_text(SCENARIO)
    done = cluster.run("simulate", tmp_path / "worn.toml", "--policy", "auto,thompson", "--runs", 100, "--json")
    auto, thompson = json.loads(done.stdout)["results"]
    regret, error = np.mean(regrets_on_real_servers(cluster)), auto["regret_se"] * np.sqrt(100 / RUNS + 1)
    print(f"real {regret:.0f} ± {error:.0f}, simulated {auto['regret']:.0f}, thompson {thompson['regret']:.0f}")
    assert regret == pytest.approx(auto["regret"], abs=4 * error)
    assert regret < thompson["regret"]
