"""Millions of events through three workers while faults are injected: `make soak`."""

import argparse
import random
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, closing
from functools import partial

from tests.faults.soak_faults import ReplicatedFaults, SingleFaults
from tests.support.cluster import Cluster
from tests.support.oracle import Oracle, answers, figures
from tests.support.proxy import ReplyDropper
from tests.support.servers import Kafka, KafkaCluster, Redis, RedisCluster
from tests.support.stored import services_of, stored_breakdowns
from tests.support.traffic import ARMS

EVENTS_PER_VIEW = 2.3


def choose_faults(mix, count, seed):
    """Every kind once, if there is room, and the rest in the proportions of the mix."""
    rng = random.Random(seed)
    faults = rng.sample(list(mix), min(count, len(mix)))
    faults += rng.choices(list(mix), list(mix.values()), k=count - len(faults))
    rng.shuffle(faults)
    return faults


def judge(soak):
    cluster = soak.cluster
    records = soak.expired + [(record.timestamp()[1], record.value()) for record in soak.retained()]
    oracle, given = Oracle(records, "ads", ARMS), answers(cluster)
    differences = []
    for found, expected in zip(figures(cluster.report("ads")), oracle.expected(), strict=True):
        by_arm = isinstance(found, dict)
        differences += [found.get(arm, 0) - expected.get(arm, 0) for arm in ARMS] if by_arm else [found - expected]
    lost_rounds = soak.rounds_redis_lost
    changed = Counter(view.split("-")[0] in lost_rounds for view, arms in given.items() if len(set(arms)) > 1)
    print(f"{oracle.records:,} events, of which {len(oracle.requests):,} requests; {len(soak.expired):,} had expired")
    print(f"{sum(len(arms) > 1 for arms in given.values()):,} requests were answered more than once")
    print(f"{changed[True]:,} answers changed where Redis had lost data")
    with services_of(cluster) as services:
        stored = stored_breakdowns(services, "ads")
    wrong = [name for name, found in stored.items() if found != oracle.by[name]]
    print(f"Counts by {', '.join(stored)}: {'wrong by ' + ', '.join(wrong) if wrong else 'exact'}")
    if any(differences):
        print(f"The report has {figures(cluster.report('ads'))}, and the oracle {oracle.expected()}")
    return {
        "lost": -sum(min(difference, 0) for difference in differences),
        "counted twice": sum(max(difference, 0) for difference in differences),
        "wrong breakdowns": len(wrong),
        "requests unanswered": len(oracle.requests - given.keys()),
        "answers changed otherwise": changed[False],
        "workers that stopped": sum(worker.popen.poll() is not None for worker in soak.workers),
    }


def start_servers(exits, replicated):
    """Kafka, Redis, and what makes their faults."""
    if replicated:
        kafka = exits.enter_context(KafkaCluster())
        return kafka, exits.enter_context(RedisCluster(3, "--appendonly", "no", replicas=True)), ReplicatedFaults
    kafka, redis = exits.enter_context(Kafka(full_jit=True)), exits.enter_context(Redis("--appendonly", "no"))
    return kafka, redis, partial(SingleFaults, exits.enter_context(closing(ReplyDropper(redis.port))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicated", action="store_true", help="three brokers, and a Redis cluster with replicas")
    parser.add_argument("--events", type=int, default=5_000_000, help="roughly how many")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", metavar="DIRECTORY", help="where to keep the workers' logs")
    options = parser.parse_args()
    with ExitStack() as exits:
        kafka, redis, make_faults = start_servers(exits, options.replicated)
        directory = options.logs or exits.enter_context(tempfile.TemporaryDirectory())
        cluster = exits.enter_context(Cluster(kafka.address, redis.url, "soak", directory))
        cluster.apply(ads={"arms": ARMS, "context": ["device"]})
        soak = make_faults(kafka, redis, cluster, int(options.events / options.faults / EVENTS_PER_VIEW), options.seed)
        faults = choose_faults(soak.MIX, options.faults, options.seed)
        for number, fault in enumerate(faults, 1):
            getattr(soak, fault)()
            print(f"{number:3} {fault}, {soak.sent:,} events sent", file=sys.stderr)
        cluster.drain()
        print(f"{len(faults)} faults: {dict(Counter(faults).most_common())}")
        verdict = judge(soak)
    print(", ".join(f"{count:,} {name}" for name, count in verdict.items()))
    return 1 if any(verdict.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
