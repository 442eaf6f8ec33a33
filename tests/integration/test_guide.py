"""The ad server's guide, run as it is written."""

import os
import re
import signal
import subprocess
from pathlib import Path

from tests.support.cluster import ADBANDIT, eventually
from tests.support.http import client_of, decide
from tests.support.servers import free_port
from tests.support.servers.programs import ROOT, program


def test_every_example_runs(cluster, tmp_path):
    guide = (ROOT / "docs/ad-server.md").read_text(encoding="utf-8")
    run_as = {"sh": "{}", "python": "python - <<'EXAMPLE'\n{}EXAMPLE"}
    blocks = [run_as[kind].format(code) for kind, code in re.findall(r"```(sh|python)\n(.*?)```", guide, re.DOTALL)]
    script = "\n".join(["set -euo pipefail", *blocks]).replace("8000", str(free_port()))
    path = os.pathsep.join([str(Path(ADBANDIT).parent), os.environ["PATH"], str(Path(program("curl")).parent)])
    env = cluster.env | {"PATH": path, "no_proxy": "127.0.0.1"}
    output = tmp_path / "output"
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=tmp_path, env=env, stdout=file, stderr=file, process_group=0
        )
    try:
        assert shell.wait(120) == 0, output.read_text()
        eventually(lambda: [cluster.report("spring")[key] for key in ("impressions", "clicks")] == [2, 2])
        arms = {arm["arm"]: arm["status"] for arm in cluster.report("spring")["arms"]}
        assert arms == {
            "bridge": "active",
            "beach": "paused",
            "forest": "active",
            "city": "retired",
            "house": "fallback",
        }
    finally:
        os.killpg(shell.pid, signal.SIGKILL)


def test_the_demo_serves_with_no_servers(cluster):
    unusable = {"ADBANDIT_KAFKA": "not a server", "ADBANDIT_REDIS": "none"}
    demo = cluster.start("demo", "--serve", "--port", 0, **unusable)
    with client_of(demo) as client:
        decision = decide(client, "demo")
        assert client.post("/v1/events", json=decision | {"type": "impression"}).status_code == 200
        eventually(lambda: client.get("/v1/experiments/demo").json()["clicks"] > 5)
        assert 'adbandit_cumulative_reward{experiment="demo"}' in client.get("/metrics").text
    assert demo.stop() == 0
    assert "Traceback" not in demo.output
