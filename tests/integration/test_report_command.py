"""`adbandit report`, on real servers."""

import json
import time
from datetime import UTC, datetime

from tests.support.cluster import click, impression


def test_the_verdict_and_the_rows_of_targeted_traffic(cluster):
    """Those who may see both click a more than b. Those who may see only b click a great deal."""
    cluster.apply(ads={"arms": ["a", "b"], "context": ["device"]})
    now, events = int(time.time() * 1000), []
    for view in range(6000):
        arm, eligible, every = (("a", ["a", "b"], 10), ("b", ["a", "b"], 40), ("b", ["b"], 2))[view % 3]
        events.append(impression(view, arm, ts=now, eligible=eligible, context={"device": "phone"}, slot=1))
        events += [click(view, ts=now)] * (view // 3 % every == 0)
    cluster.send(events)
    cluster.drain()

    def printed(*options):
        return cluster.run("report", "ads", *options).stdout

    report, today = cluster.report("ads"), f"{datetime.fromtimestamp(now / 1000, UTC):%Y-%m-%d}"
    assert (report["winner"], round(report["even_split_reward"])) == ("a", 1250)
    rows = json.loads(printed("--by", "day", "--from", today, "--to", today, "--json"))["rows"]
    assert rows[0] == {"day": today, "arm": "a", "impressions": 2000, "clicks": 200, "conversions": 0, "value": 0}
    assert printed("--by", "device", "--csv").splitlines()[1:] == ["phone,a,2000,200,0,0.0", "phone,b,4000,1050,0,0.0"]
    assert "Total" in printed("--by", "slot")
