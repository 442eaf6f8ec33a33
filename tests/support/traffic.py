"""Seeded traffic with everything in it that makes counting hard."""

import random
import time

from tests.support.cluster import click, impression, request
from tests.support.oracle import DAY, HOUR, MINUTE

ARMS = ["a", "b", "c"]
VISITORS = [
    {},
    {},
    {"slot": 2, "context": {"device": "mobile"}, "user": "u-1"},
    {"slot": 1, "context": {"device": "desktop"}, "eligible": ["a", "b"]},
    {"eligible": ["c"]},
]


def conversion(view, experiment="ads", **fields):
    return click(view, experiment, **fields) | {"type": "conversion"}


def messy_traffic(views, seed=0, now=None):
    """Requests and events of several audiences, shuffled, with copies, late clicks, orphans and a few bad records."""
    rng, now = random.Random(seed), now or int(time.time() * 1000)
    messages = []
    for number in range(views):
        view, visitor = f"{seed}-{number}", rng.choice(VISITORS)
        events = [impression(view, rng.choice(visitor.get("eligible", ARMS)), ts=now, **visitor)]
        luck = rng.random()
        if luck < 0.2:
            # Some clocks are slow, so that the click seems to come first.
            events.append(click(view, ts=now + rng.randrange(-5 * MINUTE, HOUR)))
        elif luck < 0.22:
            events.append(click(view, ts=now + HOUR + 1))
        elif luck < 0.24:
            events = [click(view, ts=now)]
        elif luck < 0.242:
            events = [impression(view, "no such ad", ts=now)]
        if luck < 0.02:
            orders = [{"order": "o-1", "value": 30}, {"order": "o-2"}, {"order": "o-1", "value": -10}]
            events += [conversion(view, ts=now + rng.randrange(DAY // 2), **order) for order in orders]
        messages += [request(view), *events, *(event for event in events if rng.random() < 0.1)]
    rng.shuffle(messages)
    return messages
