"""Sites whose visitors differ, and a loop that serves them through any way of deciding."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SLOT_WORTH = (1, 0.4, 0.2)
THIRTY = np.array([f"ad{number}" for number in range(30)])


class Site(NamedTuple):
    table: dict  # the experiment's definition
    visitor: Callable  # from a generator to a request's fields, and the click rate of each ad that it allows
    shrinking: bool = False  # the site fills its slots itself, with a request for each


def _two_audiences(rng):
    return ({}, {"A": 0.02, "B": 0.01}) if rng.random() < 0.5 else ({"eligible": ["B"]}, {"B": 0.08})


def _devices_and_countries(rng):
    device, country = ("mobile", "desktop")[rng.integers(2)], int(rng.integers(3))
    best, level = "beach" if device == "mobile" else "city", (0.5, 1, 2)[country]
    rates = {ad: level * (0.1 if ad == best else 0.04) for ad in ("beach", "bridge", "city", "forest")}
    return {"context": {"device": device, "country": country}, "slots": 3}, rates


def _targeted(lead):
    """The ads that the best audience may not see would look worst."""

    def visitor(rng):
        ads, level = ((THIRTY[:20], 0.02), (THIRTY[10:], 0.16), (THIRTY[::2], 0.05))[rng.integers(3)]
        eligible = ads[rng.random(len(ads)) > 0.1].tolist()
        return {"eligible": eligible}, {ad: level * (lead if ad == "ad4" else 1) for ad in eligible}

    return Site({"arms": THIRTY.tolist()}, visitor)


TWO_AUDIENCES = Site({"arms": ["A", "B"], "holdout": 0.2}, _two_audiences)
EQUAL_IN_SLOTS = Site({"arms": list("abcde")}, lambda rng: ({}, dict.fromkeys("abcde", 0.1)), shrinking=True)
DEVICES = Site(
    {"arms": ["beach", "bridge", "city", "forest"], "context": ["device", "country"]}, _devices_and_countries
)
TARGETED, TARGETED_EQUAL = _targeted(4), _targeted(1)


class View(NamedTuple):
    decision: dict
    rates: dict
    clicked: bool


def visit(site, decide, rng, name, count, boost=1):
    """Serves `count` visitors. `decide` takes requests as dicts, and returns their decisions in order.

    `boost` multiplies every rate, so that fewer visitors tell as much.
    """
    visitors = [site.visitor(rng) for _ in range(count)]
    views = []
    for turn in range(3 if site.shrinking else 1):
        ids = (f"{rng.integers(2**62):x}" for _ in visitors)
        decisions = iter(decide([{"experiment": name, "id": next(ids), **fields} for fields, _ in visitors]))
        for number, (fields, rates) in enumerate(visitors):
            for slot in range(turn, turn + fields.get("slots", 1)):
                decision = next(decisions)
                views.append(View(decision, rates, rng.random() < boost * rates[decision["arm"]] * SLOT_WORTH[slot]))
            if site.shrinking:
                left = {ad: rate for ad, rate in rates.items() if ad != decision["arm"]}
                visitors[number] = {"eligible": list(left)}, left
    return views


def share_of_best(views):
    """Among the bandit's first slots where one ad is better than another."""
    choices = [
        rates[decision["arm"]] == max(rates.values())
        for decision, rates, _ in views
        if decision["group"] == "bandit" and decision.get("slot", 1) == 1 and len(set(rates.values())) > 1
    ]
    return np.mean(choices)
