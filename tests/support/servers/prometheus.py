"""One Prometheus server."""

import json
import shutil

import httpx

from tests.support.servers.programs import program
from tests.support.servers.server import Server


class Prometheus(Server):
    """Scrapes each "host:port", and evaluates the file of `rules`, every `interval`."""

    image = "prom/prometheus:v3.5.0"

    def __init__(self, *targets, rules=None, interval="250ms"):
        super().__init__()
        self.on_host_network()
        self.url = f"http://127.0.0.1:{self.port}"
        self.config = {
            "global": {"scrape_interval": interval, "evaluation_interval": interval},
            "scrape_configs": [{"job_name": "adbandit", "static_configs": [{"targets": list(targets)}]}],
            "rule_files": [shutil.copy(rules, self.directory)] if rules else [],
        }

    def query(self, promql):
        """The instant vector, as a list of (labels, value)."""
        series = self.get("query", query=promql)["result"]
        return [(one["metric"], float(one["value"][1])) for one in series]

    def get(self, path, **parameters):
        """The data of any GET under /api/v1/."""
        reply = httpx.get(f"{self.url}/api/v1/{path}", params=parameters, trust_env=False).json()
        if reply["status"] != "success":
            raise ValueError(f"Prometheus refused {parameters}: {reply['error']}")
        return reply["data"]

    def command(self):
        config = self.directory / "prometheus.yml"
        config.write_text(json.dumps(self.config))
        return [
            "prometheus" if self.in_container else program("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={self.directory / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]

    def answers(self):
        try:
            return httpx.get(f"{self.url}/-/ready", trust_env=False).is_success
        except httpx.TransportError:
            return False
