"""The whole stack in containers, as `docker compose up` starts it."""

import json
import os
import uuid
from functools import partial
from urllib.parse import urlencode

import pytest

from tests.support.cluster import Cluster, eventually, get
from tests.support.deployment import compose, panel_queries
from tests.support.servers import free_port
from tests.support.servers.runners import docker_engine

pytestmark = [
    pytest.mark.docker,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(not docker_engine(), reason="the smoke test of the stack needs a Docker engine"),
]


def fetch(port, path):
    status, body = get(f"http://127.0.0.1:{port}{path}")
    assert status == 200, body
    return json.loads(body)


@pytest.fixture
def ports():
    return {name: free_port() for name in ("KAFKA", "REDIS", "SERVE", "PROMETHEUS", "GRAFANA")}


@pytest.fixture
def stack(ports):
    settings = {f"{name}_PORT": port for name, port in ports.items()}
    run = partial(compose, "--project-name", f"adbandit-test-{uuid.uuid4().hex[:8]}", **settings)
    try:
        run("up", "--build", "--detach", "--scale", "optimizer=2")
        yield run
    finally:
        print(run("logs", "--tail", 30))
        run("down", "--volumes", "--rmi", "local")


def test_the_stack_comes_up_with_data_moving(stack, ports, tmp_path):
    grafana = partial(fetch, ports["GRAFANA"])

    def query(promql):
        path = f"/api/datasources/proxy/uid/prometheus/api/v1/query?{urlencode({'query': promql})}"
        return grafana(path)["data"]["result"]

    def healthy():
        containers = map(json.loads, stack("ps", "--format", "json").splitlines())
        return {one["Service"] for one in containers if one["Health"] != "healthy"} == {"producer"}

    eventually(healthy, 180, every=2)
    eventually(lambda: all(map(query, panel_queries("demo").values())), 120, every=2)
    eventually(lambda: len(query("up == 1")) == 3)
    assert grafana("/api/dashboards/home")["dashboard"]["title"] == "adbandit: Results"
    assert {board["uid"] for board in grafana("/api/search")} == {"adbandit-results", "adbandit-operations"}
    default_login = {"Authorization": "Basic YWRtaW46YWRtaW4="}  # admin:admin
    assert get(f"http://127.0.0.1:{ports['GRAFANA']}/api/admin/settings", default_login)[0] in (401, 403)
    assert stack("exec", "-T", "serve", "id", "-u").strip() != "0"

    path = tmp_path / "ads.csv"
    path.write_text("sure,certain\n" + "1,1\n" * 40)
    as_documented = ["--user", os.getuid(), "--volume", f"{path}:/ads.csv:ro", "producer", "produce", "/ads.csv"]
    stack("run", "--rm", "-T", "--no-deps", *as_documented, "--experiment", "ads")
    kafka, redis = f"127.0.0.1:{ports['KAFKA']}", f"redis://127.0.0.1:{ports['REDIS']}"
    with Cluster(kafka, redis, "adbandit", tmp_path) as host:
        host.run("produce", path, "--experiment", "ads")
        eventually(lambda: host.report("ads")["clicks"] == 80)
    eventually(lambda: fetch(ports["SERVE"], "/v1/experiments/ads")["clicks"] == 80)
