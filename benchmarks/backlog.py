"""A backlog to drain: half requests, half impressions, and a click on 5% of those."""

import random
import time
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import msgspec

from benchmarks.bench import ARMS, experiments
from tests.support.cluster import click, impression, request

# Each feature's number of values: 30,000 kinds of visitor in all.
FEATURES = {"device": 3, "country": 50, "placement": 5, "returning": 2, "browser": 20}


class Backlog(NamedTuple):
    topic: str
    # The tables of its experiments, by name.
    experiments: dict
    views: int
    clicks: int

    @property
    def events(self):
        return 2 * self.views + self.clicks


def contexts(rng, count):
    """In every feature, the nth value is 1/n as common as the first."""
    columns = [
        rng.choices(
            [f"{name[0]}{n}" for n in range(size)],
            cum_weights=list(accumulate(1 / (n + 1) for n in range(size))),
            k=count,
        )
        for name, size in FEATURES.items()
    ]
    return (dict(zip(FEATURES, values, strict=True)) for values in zip(*columns, strict=True))


@contextmanager
def backlog(bench, events, experiment_count=1, arms=ARMS, eligible=0, with_context=False):
    """Keyed by id, which the peers need. Each partition ends in a request, so its answer marks the end."""
    rng, now, views, clicks = random.Random(1), int(time.time() * 1000), int(events / 2.05) + 1, 0
    declared = {"context": list(FEATURES)} if with_context else {}
    visitors = contexts(rng, views * with_context)
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1))
        producer = cluster.producer()
        for number in range(views):
            view, name = f"{rng.getrandbits(64):016x}", f"e{rng.randrange(experiment_count)}"
            visitor = {"context": next(visitors)} if with_context else {}
            messages = [impression(view, rng.choice(arms), name, probability=0.1, group="bandit", ts=now, **visitor)]
            if rng.random() < 0.05:
                messages.append(click(view, name, ts=now + 4000))
                clicks += 1
            messages.append(
                request(view, name, **visitor, **({"eligible": rng.sample(arms, eligible)} if eligible else {}))
            )
            for message in messages:
                producer.produce(cluster.events, msgspec.json.encode(message), view, number % 4)
            if number % 20_000 == 0:
                producer.flush()
        producer.flush()
        tables = {name: table | declared for name, table in experiments(experiment_count, arms=arms).items()}
        yield Backlog(cluster.events, tables, views, clicks)
