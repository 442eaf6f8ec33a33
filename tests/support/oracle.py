"""What the counts must be: a plain fold over the log that shares no code with adbandit."""

import json
import time
from collections import Counter, defaultdict

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def _parse(value):
    def refuse(constant):
        raise ValueError(constant)

    try:
        message = json.loads(value.decode(), parse_constant=refuse) if value and len(value) <= 65536 else None
    except (ValueError, RecursionError):
        return None
    return message if isinstance(message, dict) else None


def _is_number(value, low, high):
    return isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high


def _is_usable(message, arms, latest):
    if not isinstance(message.get("id"), str) or not 0 < len(message["id"]) <= 256:
        return False
    if message.get("type") == "request":
        return isinstance(message.get("eligible", []), list)
    if not _is_number(message["ts"], 10**11, latest):
        return False
    if message.get("type") == "impression":
        return message.get("arm") in arms
    return message.get("type") == "click" and _is_number(message.get("value", 0), 0, 1e9)


class Oracle:
    """Folds `(timestamp, value)` records for one experiment. Copies of an event must agree."""

    def __init__(self, records, experiment, arms, window=HOUR):
        shown, clicked, self.requests = {}, {}, set()
        self.duplicates = self.rejected = self.records = 0
        latest = time.time() * 1000 + DAY
        for timestamp, value in records:
            self.records += 1
            message = _parse(value)
            if message is not None:
                message.setdefault("ts", timestamp)
            if message is None or message.get("experiment") != experiment or not _is_usable(message, arms, latest):
                self.rejected += 1
            elif message["type"] == "request":
                self.requests.add(message["id"])
            elif message["id"] in (seen := shown if message["type"] == "impression" else clicked):
                self.duplicates += 1
            else:
                seen[message["id"]] = message.get("arm"), message["ts"]
        self.impressions = Counter(arm for arm, _ in shown.values())
        self.clicks = Counter(
            shown[view][0]
            for view, (_, ts) in clicked.items()
            if view in shown and -MINUTE <= ts - shown[view][1] <= window
        )
        self.unjoined = len(clicked) - self.clicks.total()

    @classmethod
    def of(cls, cluster, experiment, arms, window=HOUR, topics=None):
        records = (record for topic in topics or [cluster.events] for record in cluster.records(topic))
        return cls(((record.timestamp()[1], record.value()) for record in records), experiment, arms, window)

    def expected(self):
        return dict(self.impressions), dict(self.clicks), self.duplicates, self.unjoined, self.rejected

    def assert_equals(self, report):
        assert self.impressions, "the test sent nothing"
        assert figures(report) == self.expected()


def figures(report):
    events = report["events"]
    return (
        {arm["arm"]: arm["impressions"] for arm in report["arms"] if arm["impressions"]},
        {arm["arm"]: arm["clicks"] for arm in report["arms"] if arm["clicks"]},
        events["duplicate"],
        events["late"] + events["orphan"] + events["waiting"],
        events["rejected"] + report["namespace_rejected"],
    )


def answers(cluster):
    """The arms that each request was given, in the order of the decisions."""
    given = defaultdict(list)
    for record in cluster.records(f"{cluster.namespace}.decisions"):
        decision = json.loads(record.value())
        given[decision["id"]].append(decision["arm"])
    return given


def assert_exact(cluster, arms, window=HOUR, redis_lost_data=False):
    """The report of `ads` equals the fold, and every request has one answer."""
    oracle, given = Oracle.of(cluster, "ads", arms, window), answers(cluster)
    report = cluster.report("ads")
    oracle.assert_equals(report)
    assert oracle.requests <= given.keys()
    assert redis_lost_data or all(len(set(arms)) == 1 for arms in given.values())
    return report
