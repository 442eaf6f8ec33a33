"""What the counts must be: a plain fold over the log that shares no code with adbandit."""

import json
import time
from collections import Counter, defaultdict

from tests.support.stored import services_of, stored_breakdowns

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000


def _parse(value):
    def refuse(constant):
        raise ValueError(constant)

    try:
        message = json.loads(value.decode(), parse_constant=refuse) if value and len(value) <= 65536 else None
    except ValueError, RecursionError:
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
    lowest = {"click": 0, "conversion": -1e9}.get(message.get("type"))
    return lowest is not None and _is_number(message.get("value", 0), lowest, 1e9)


def _identity(event):
    if event["type"] == "conversion":
        return event["id"], event.get("order"), min(event.get("value", 0), 0)
    return event["id"], event["type"]


def _labels(impression, arms):
    """The impression's place in each breakdown."""
    day = time.strftime("%Y-%m-%d", time.gmtime(impression["ts"] // 1000))
    # An audience goes by the ads that it may not see, as a bit for each.
    hidden = sum(1 << place for place, arm in enumerate(arms) if arm not in impression.get("eligible", arms))
    device = impression.get("context", {}).get("device", "")
    return {"day": day, "slot": impression.get("slot", 0), "audience": hidden, "device": device}


class Oracle:
    """Folds `(timestamp, value)` records for one experiment. Copies of an event must agree."""

    def __init__(self, records, experiment, arms, window=HOUR):
        events, self.requests = {}, set()
        self.duplicates = self.rejected = self.records = self.unjoined = 0
        latest = time.time() * 1000 + DAY
        for timestamp, value in records:
            self.records += 1
            message = _parse(value)
            if message is not None:
                message.setdefault("ts", message.get("decided_at", timestamp))
            if message is None or message.get("experiment") != experiment or not _is_usable(message, arms, latest):
                self.rejected += 1
            elif message["type"] == "request":
                self.requests.add(message["id"])
            elif _identity(message) in events:
                self.duplicates += 1
            else:
                event = message["type"], message["ts"], message.get("value", 0)
                view = (message["arm"], *_labels(message, arms).items()) if event[0] == "impression" else None
                events[_identity(message)] = *event, view
        self.impressions, self.clicks, self.conversions = Counter(), Counter(), Counter()
        # Breakdown → (label, arm, measure) → count.
        self.by = defaultdict(Counter)
        for (view_id, *_), (kind, ts, value, _) in events.items():
            _, shown_at, _, view = events.get((view_id, "impression"), (None,) * 4)
            if view is None or ts - shown_at > (window if kind == "click" else DAY):
                self.unjoined += 1
            elif value >= 0:
                arm, *labels = view
                getattr(self, f"{kind}s")[arm] += 1
                for breakdown, label in labels:
                    self.by[breakdown][label, arm, f"{kind}s"] += 1

    @classmethod
    def of(cls, cluster, experiment, arms, window=HOUR, topics=None):
        records = (record for topic in topics or [cluster.events] for record in cluster.records(topic))
        return cls(((record.timestamp()[1], record.value()) for record in records), experiment, arms, window)

    def expected(self):
        counts = map(dict, (self.impressions, self.clicks, self.conversions))
        return *counts, self.duplicates, self.unjoined, self.rejected

    def assert_equals(self, report):
        assert self.impressions, "the test sent nothing"
        assert figures(report) == self.expected(), (report["events"], figures(report), self.expected())

    def assert_breakdowns(self, services, experiment="ads"):
        """By day, slot and audience, and by device where the experiment declares it."""
        for name, found in stored_breakdowns(services, experiment).items():
            assert found == self.by[name], name


def figures(report):
    """A copy that comes after its id was forgotten is set aside as too old."""
    events = report["events"]
    measures = "impressions", "clicks", "conversions"
    return (
        *({arm["arm"]: arm[measure] for arm in report["arms"] if arm[measure]} for measure in measures),
        events["duplicate"] + events["too_old"],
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
    """The counts of `ads` equal the fold, and every request has one answer."""
    oracle, given = Oracle.of(cluster, "ads", arms, window), answers(cluster)
    report = cluster.report("ads")
    oracle.assert_equals(report)
    with services_of(cluster) as services:
        oracle.assert_breakdowns(services)
    assert oracle.requests <= given.keys()
    assert redis_lost_data or all(len(set(arms)) == 1 for arms in given.values())
    return report
