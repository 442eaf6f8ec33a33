"""Seeded traffic with everything in it that makes counting hard."""

import random
import time

from tests.support.cluster import click, impression, request
from tests.support.oracle import HOUR

ARMS = ["a", "b", "c"]


def messy_traffic(views, seed=0, now=None):
    """Requests, impressions and clicks, shuffled, with copies, late clicks, orphans and a few bad records."""
    rng, now = random.Random(seed), now or int(time.time() * 1000)
    messages = []
    for number in range(views):
        view = f"{seed}-{number}"
        events = [impression(view, rng.choice(ARMS), ts=now)]
        luck = rng.random()
        if luck < 0.2:
            events.append(click(view, ts=now + rng.randrange(HOUR)))
        elif luck < 0.22:
            events.append(click(view, ts=now + HOUR + 1))
        elif luck < 0.24:
            events = [click(view, ts=now)]
        elif luck < 0.242:
            events = [impression(view, "no such ad", ts=now)]
        messages += [request(view), *events, *(event for event in events if rng.random() < 0.1)]
    rng.shuffle(messages)
    return messages
