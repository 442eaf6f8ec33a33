"""`serve --workers N`."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.support.cluster import eventually, get
from tests.support.http import client_of, decide


def by_process(server, metric):
    found = re.findall(rf'^{metric}\{{process="(\d)".*?}} (.+)', get(f"{server.url}/metrics")[1], re.MULTILINE)
    return {number: sum(float(value) for other, value in found if other == number) for number, _ in found}


def children_of(server):
    listed = Path(f"/proc/{server.popen.pid}/task/{server.popen.pid}/children")
    if not listed.exists():
        pytest.skip("needs Linux's /proc")
    return [int(pid) for pid in listed.read_text().split()]


def test_processes_share_a_port_and_its_metrics_and_a_dead_one_is_replaced(ads):
    server = ads.server("--workers", 2)
    eventually(lambda: by_process(server, "adbandit_ready") == {"0": 1, "1": 1})
    with client_of(server, headers={"Connection": "close"}) as client:
        for _ in range(40):
            decide(client)
        eventually(lambda: sum(by_process(server, "adbandit_http_decisions_total").values()) == 40)
        assert client.get("/metrics").text.count('adbandit_arm_impressions{arm="a"') == 1
        eventually(lambda: len(ads.read("decisions")) == 40)

        killed, survivor = children_of(server)
        os.kill(killed, signal.SIGKILL)
        eventually(lambda: len(set(children_of(server)) - {killed}) == 2)
        eventually(lambda: by_process(server, "adbandit_ready") == {"0": 1, "1": 1})
        assert survivor in children_of(server)
        decide(client)
    assert server.stop() == 0
    assert "Traceback" not in server.output
    assert len(ads.read("decisions")) == 41


def test_no_process_outlives_a_killed_supervisor(ads):
    server = ads.server("--workers", 2).ready()
    url = server.url
    server.kill()
    eventually(lambda: get(f"{url}/health")[0] == 0)
