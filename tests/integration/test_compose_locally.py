"""The compose file's own settings, commands and health checks, run as local programs.

Only addresses and paths are changed: every host becomes loopback, and every port a free one.
"""

import json
import math
import re
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from tests.support.cluster import Cluster, eventually, get
from tests.support.deployment import (
    PROMETHEUS,
    compose_services,
    dashboards,
    mounted,
    panel_queries,
    read_yaml,
    rules,
)
from tests.support.servers import Kafka, Prometheus, Redis, free_port

# A service's name, a listener's empty host, or every interface.
HOSTS = re.compile(r"(kafka|redis|optimizer|serve)(?=:\d)|(?<=//)(?=:)|0\.0\.0\.0")


class Stack:
    def __init__(self, exits, directory):
        self.services = compose_services(KAFKA_PORT=9092)
        self.ports = {port: free_port() for port in ("8000", "9464")}
        self.kafka = exits.enter_context(self._kafka())
        self.redis = exits.enter_context(Redis(*self.services["redis"]["command"][1:]))
        self.prometheus = exits.enter_context(self._prometheus())
        self.ports["6379"] = self.redis.port
        self.cluster = exits.enter_context(Cluster(self.kafka.address, self.redis.url, "adbandit", directory))
        del self.cluster.env["ADBANDIT_SESSION_TIMEOUT_MS"]  # The stack runs with the default.
        self.api = self.local("http://serve:8000")

    def local(self, text):
        text = HOSTS.sub("127.0.0.1", text)
        return re.sub(r"\d+", lambda number: str(self.ports.get(number[0], number[0])), text)

    def start(self, name):
        service = self.services[name]
        words = [mounted(service, word) if word[0] == "/" else self.local(word) for word in service["command"]]
        return self.cluster.start(*words, **{key: self.local(v) for key, v in service["environment"].items()})

    def is_healthy(self, name):
        kind, program, *words = map(self.local, self.services[name]["healthcheck"]["test"])
        assert (kind, program) == ("CMD", "python")
        behind_proxy = {"http_proxy": f"http://127.0.0.1:{free_port()}"}
        return subprocess.run([sys.executable, *words], capture_output=True, env=behind_proxy).returncode == 0

    def _kafka(self):
        kafka = Kafka()
        self.ports |= {"9092": kafka.port, "19092": free_port(), "9093": free_port()}
        kafka.published_ports.append(self.ports["19092"])
        # The image's own rule for turning variables into settings.
        kafka.settings = {
            name.removeprefix("KAFKA_").lower().replace("_", "."): self.local(value)
            for name, value in self.services["kafka"]["environment"].items()
            if name != "KAFKA_LOG_DIRS"
        }
        kafka.settings["listeners"] = kafka.settings["listeners"].replace("127.0.0.1", kafka.bind_host, 2)
        return kafka

    def _prometheus(self):
        config = read_yaml(mounted(self.services["prometheus"], "/etc/prometheus/prometheus.yml"))
        workers, servers = config["scrape_configs"]
        [discovery], [static] = workers["dns_sd_configs"], servers["static_configs"]
        targets = [f"{name}:{discovery['port']}" for name in discovery["names"]] + static["targets"]
        assert [target.partition(":")[0] for target in targets] == ["optimizer", "serve"]
        return Prometheus(*map(self.local, targets), rules=PROMETHEUS / config["rule_files"][0])


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with ExitStack() as exits:
        stack = Stack(exits, tmp_path_factory.mktemp("compose"))
        setup = stack.start("setup")
        assert setup.wait() == 0, setup.output
        assert not stack.is_healthy("optimizer")
        assert not stack.is_healthy("serve")
        for process in [stack.start("optimizer"), stack.start("serve")]:
            process.ready()
        stack.start("producer")
        yield stack


@pytest.mark.parametrize("name", ["optimizer", "serve"])
def test_a_health_check_passes(stack, name):
    assert stack.is_healthy(name)


def test_the_api_answers_the_host_and_prometheus_but_no_other_name(stack):
    decision = httpx.post(f"{stack.api}/v1/decide", json={"experiment": "demo"}, trust_env=False).json()
    assert decision["arm"].startswith("Ad ")
    assert get(f"{stack.api}/metrics", {"Host": "serve:8000"})[0] == 200
    assert get(f"{stack.api}/metrics", {"Host": "other.invalid"})[0] >= 400


def test_every_dashboard_query_returns_data(stack):
    def all_have_data():
        results = {name: stack.prometheus.query(query) for name, query in panel_queries("demo").items()}
        assert [name for name, series in results.items() if not any(math.isfinite(v) for _, v in series)] == []
        return True

    eventually(all_have_data, every=0.5)
    for board in dashboards():
        [picker] = board["templating"]["list"]
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", picker["query"]).groups()
        assert stack.prometheus.get(f"label/{label}/values", **{"match[]": metric}) == ["demo"]


def test_every_alert_reads_series_that_exist_and_none_fires(stack):
    expressions = " ".join(rule["expr"] for rule in rules("alert").values())
    selectors = set(re.findall(r"[\w:]*adbandit_[\w:]+(?:\{.*?\})?", expressions)) | set(rules("record"))

    def quiet_with_data():
        assert [selector for selector in selectors if not stack.prometheus.query(selector)] == []
        assert stack.prometheus.query("ALERTS") == []
        return True

    eventually(quiet_with_data, every=0.5)
    [group] = stack.prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}


def test_a_file_replays_through_the_port_published_to_the_host(stack, tmp_path):
    path = tmp_path / "ads.csv"
    path.write_text("sure,certain\n" + "1,1\n" * 40)
    stack.cluster.run("produce", path, "--experiment", "ads")
    eventually(lambda: json.loads(get(f"{stack.api}/v1/experiments/ads")[1]).get("clicks") == 40)
