"""Quix Streams with River's Thompson sampling: the same dedupe, join and decisions.

It is spared work that adbandit does: ids never expire, no probability is logged, and the counts stay in memory.
"""

import json
import sys
import time
from collections import Counter, defaultdict

from quixstreams import Application
from river import bandit

broker, events, name, state_dir, arm_count, producer_config = sys.argv[1:]
ARMS = [f"ad {number}" for number in range(int(arm_count))]
WINDOW_MS = 3_600_000
policies = defaultdict(bandit.ThompsonSampling)
counts = Counter(impressions=0, clicks=0)


def handle(message, state):
    """Records are keyed by id, so `state` belongs to this ad view."""
    kind, policy = message["type"], policies[message["experiment"]]
    if kind == "request":
        arm, now = policy.pull(ARMS), int(time.time() * 1000)
        return {"experiment": message["experiment"], "id": message["id"], "arm": arm, "decided_at": now}
    view = state.get("view", {})
    if kind in view:
        return None
    view[kind] = message["ts"]
    if kind == "impression":
        view["arm"] = message["arm"]
        policy.update(view["arm"], False)
        counts["impressions"] += 1
    if "impression" in view and "click" in view and view["click"] - view["impression"] <= WINDOW_MS:
        policy.update(view["arm"], True)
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
