"""How often equal ads under a frequency cap get a winner: `python -m benchmarks.capped [RUNS]`.

Users differ in how often they come and click, and those who come most click least, or most. They reach the leader's
cap first, so the other ads get more than their part of them.
"""

import sys

import numpy as np

from optimizer.adapters.redis.connection import Connection
from optimizer.adapters.redis.store import RedisStore
from tests.support.cluster import click
from tests.support.deciders import Process, show
from tests.support.rig import Rig
from tests.support.servers import Redis

USERS, BATCHES, BATCH, LOOK_EVERY = 2000, 24, 400, 3


def ever_has_a_winner(seed, redis_store, sends_audience=True):
    rng, table = np.random.default_rng(seed), {"arms": ["a", "b", "c"], "frequency_cap": {"views": 3, "per": "1d"}}
    rig = Rig(redis_store, ads=table)
    process, visits = Process(rig), rng.lognormal(0, 1, USERS)
    rates = np.minimum(0.08 * visits ** (-1) ** seed * rng.gamma(4, 1 / 4, USERS), 0.9)
    for batch in range(BATCHES):
        ids = [f"{seed}-{batch}-{view}" for view in range(BATCH)]
        user_of = dict(zip(ids, rng.choice(USERS, BATCH, p=visits / visits.sum()).tolist(), strict=True))
        decisions = process.decide(ids, user=lambda id, user_of=user_of: f"user {user_of[id]}")
        for decision in () if sends_audience else decisions:
            decision.audience = None
        rig.send(click(d.id) for d in decisions if d.arm and rng.random() < rates[user_of[d.id]])
        show(rig, decisions)
        rig.now += 60
        if (batch + 1) % LOOK_EVERY == 0 and rig.report()["winner"]:
            return True
    return False


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 100
    with Redis("--appendonly", "no") as redis:
        for label, sends_audience in (("As decided", True), ("With `audience` left out", False)):
            winners = 0
            for seed in range(runs):
                redis.client().flushall()
                winners += ever_has_a_winner(seed, RedisStore.on(Connection(redis.url), "rig"), sends_audience)
            print(f"{label}: a winner in {winners} of {runs} runs", flush=True)
