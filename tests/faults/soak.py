"""Millions of events through three workers while faults are injected: `make soak`."""

import argparse
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing

from confluent_kafka.admin import NewPartitions

from tests.support.cluster import Cluster
from tests.support.oracle import Oracle, answers, figures
from tests.support.proxy import ReplyDropper
from tests.support.servers import Kafka, Redis
from tests.support.traffic import ARMS, messy_traffic

# How many of every hundred faults are of each kind.
MIX = {
    "kill_worker": 40,
    "terminate_worker": 8,
    "freeze_worker": 12,
    "drop_reply": 14,
    "flush_scripts": 6,
    "fill_redis": 6,
    "restart_redis": 5,
    "roll_redis_back": 4,
    "restart_broker": 3,
    "add_partition": 2,
}


class Soak:
    """Each fault strikes while the workers are busy with the traffic that it has just sent."""

    def __init__(self, kafka, redis, proxy, cluster, views_per_round, seed):
        self.kafka, self.redis, self.proxy, self.cluster = kafka, redis, proxy, cluster
        self.views, self.rng = views_per_round, random.Random(seed)
        self.rounds = self.sent = 0
        self.partitions = 4
        self.rounds_redis_lost = set()
        self.workers = [self.new_worker() for _ in range(3)]

    def new_worker(self):
        client = self.rng.choice(["kafka-python", "confluent"])
        return self.cluster.worker("--kafka-client", client, ADBANDIT_REDIS=self.proxy.url)

    def send(self):
        self.rounds += 1
        messages, producer = messy_traffic(self.views, self.rounds), self.cluster.producer()
        for number in range(self.partitions):
            self.cluster.send(messages[number :: self.partitions], number, producer=producer)
        self.sent += len(messages)
        time.sleep(self.rng.random() * 0.1)

    def replace_worker(self, number):
        self.send()
        worker = self.workers.pop(self.rng.randrange(3))
        assert worker.popen.poll() is None, worker.output
        worker.popen.send_signal(number)
        worker.wait()
        self.workers.append(self.new_worker().ready())

    def kill_worker(self):
        self.replace_worker(signal.SIGKILL)

    def terminate_worker(self):
        self.replace_worker(signal.SIGTERM)

    def freeze_worker(self):
        self.send()
        worker = self.rng.choice(self.workers)
        worker.popen.send_signal(signal.SIGSTOP)
        time.sleep(4)
        worker.popen.send_signal(signal.SIGCONT)

    def drop_reply(self):
        self.proxy.drop_reply_to(self.rng.choice([b"\x01" + bytes(7) + b"\x01", b'"decided_at"']))
        self.send()

    def flush_scripts(self):
        self.send()
        self.redis.client().script_flush()

    def fill_redis(self):
        self.send()
        self.redis.client().config_set("maxmemory", 100_000)
        time.sleep(1)
        self.redis.client().config_set("maxmemory", 0)

    def restart_redis(self):
        self.send()
        self.redis.client(retry=None).shutdown(save=True)
        self.redis.kill()
        self.redis.start()

    def roll_redis_back(self):
        self.cluster.catch_up(300)
        self.redis.client().save()
        self.send()
        self.rounds_redis_lost.add(str(self.rounds))
        self.redis.kill()
        self.redis.start()

    def restart_broker(self):
        self.send()
        self.kafka.kill()
        self.kafka.start()

    def add_partition(self):
        self.send()
        self.partitions += 1
        self.cluster.administer("create_partitions", [NewPartitions(self.cluster.events, self.partitions)])
        time.sleep(1)


def judge(cluster, rounds_redis_lost):
    oracle, given = Oracle.of(cluster, "ads", ARMS), answers(cluster)
    differences = []
    for found, expected in zip(figures(cluster.report("ads")), oracle.expected(), strict=True):
        by_arm = isinstance(found, dict)
        differences += [found.get(arm, 0) - expected.get(arm, 0) for arm in ARMS] if by_arm else [found - expected]
    changed = Counter(view.split("-")[0] in rounds_redis_lost for view, arms in given.items() if len(set(arms)) > 1)
    print(f"{oracle.records:,} events, of which {len(oracle.requests):,} requests")
    print(f"{sum(len(arms) > 1 for arms in given.values()):,} requests were answered more than once")
    print(f"{changed[True]:,} answers changed where Redis had lost data")
    return {
        "lost": -sum(min(difference, 0) for difference in differences),
        "counted twice": sum(max(difference, 0) for difference in differences),
        "requests unanswered": len(oracle.requests - given.keys()),
        "answers changed otherwise": changed[False],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    faults = list(Counter(MIX).elements())
    random.Random(options.seed).shuffle(faults)
    with (
        Kafka(full_jit=True) as kafka,
        Redis("--appendonly", "no") as redis,
        closing(ReplyDropper(redis.port)) as proxy,
        tempfile.TemporaryDirectory() as directory,
        Cluster(kafka.address, redis.url, "soak", directory) as cluster,
    ):
        cluster.apply(ads={"arms": ARMS, "grace": "1d"})
        # A view is a little over 2.3 events.
        soak = Soak(kafka, redis, proxy, cluster, int(options.events / len(faults) / 2.3), options.seed)
        for number, fault in enumerate(faults, 1):
            getattr(soak, fault)()
            print(f"{number:3} {fault}, {soak.sent:,} events sent", file=sys.stderr)
        cluster.drain()
        print(f"{len(faults)} faults, with {proxy.dropped} replies dropped: {MIX}")
        verdict = judge(cluster, soak.rounds_redis_lost)
    print(", ".join(f"{count:,} {name}" for name, count in verdict.items()))
    return 1 if any(verdict.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
