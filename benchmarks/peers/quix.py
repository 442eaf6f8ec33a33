"""Quix Streams: the same dedupe, join and decisions, with its state in RocksDB and a changelog, as by default.

It is spared work that adbandit does: records come keyed by id, ids never expire, and the counts stay in memory.
"""

import json
import sys
import time
from collections import Counter, defaultdict

from learners import LEARNERS
from quixstreams import Application

broker, events, name, state_dir, learner, producer_config = sys.argv[1:]
WINDOW_MS = 3_600_000
learners = defaultdict(LEARNERS[learner])
counts = Counter(impressions=0, clicks=0)


def handle(message, state):
    """Records are keyed by id, so `state` belongs to this ad view."""
    kind, model = message["type"], learners[message["experiment"]]
    if kind == "request":
        arm, probability = model.choose(message.get("context"))
        decided = {"arm": arm, "probability": probability, "decided_at": int(time.time() * 1000)}
        return {"experiment": message["experiment"], "id": message["id"], **decided}
    view = state.get("view", {})
    if kind in view:
        return None
    view[kind] = message["ts"]
    if kind == "impression":
        view["shown"] = message["arm"], message.get("context"), message.get("probability")
        model.shown(*view["shown"])
        counts["impressions"] += 1
    if "impression" in view and "click" in view and view["click"] - view["impression"] <= WINDOW_MS:
        model.clicked(*view["shown"])
        counts["clicks"] += 1
    state.set("view", view)
    return None


app = Application(
    broker_address=broker,
    consumer_group=name,
    auto_offset_reset="earliest",
    state_dir=state_dir,
    producer_extra_config=json.loads(producer_config),
    loglevel="WARNING",
)
decisions = app.dataframe(app.topic(events)).apply(handle, stateful=True).filter(lambda decision: decision is not None)
decisions.to_topic(app.topic(f"{name}.decisions"))
app.run()
print(json.dumps(counts))
