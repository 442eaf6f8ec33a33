"""Reads the compose file, the dashboards and the alert rules as their own programs would."""

import json
import os
import shutil
import subprocess
from functools import cache

import yaml

from tests.support.servers.programs import ROOT, program

PROMETHEUS = ROOT / "monitoring" / "prometheus"
ALERTS = PROMETHEUS / "alerts.yml"
GRAFANA = ROOT / "monitoring" / "grafana"


@cache
def _compose_program():
    plugin = ["docker", "compose"]
    if shutil.which("docker") and subprocess.run([*plugin, "version"], capture_output=True).returncode == 0:
        return plugin
    return [program("docker-compose")]


def compose(*arguments, **environment):
    """Runs Docker Compose on the project's file, and returns its output."""
    command = [*_compose_program(), *map(str, arguments)]
    settings = os.environ | {name: str(value) for name, value in environment.items()}
    done = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def compose_services(**environment):
    """Each service's settings, validated and with its variables filled in. Needs no engine."""
    return json.loads(compose("config", "--format", "json", **environment))["services"]


def mounted(service, path):
    """The file of the checkout that a service sees at `path`."""
    for volume in service["volumes"]:
        if volume["type"] == "bind" and f"{path}/".startswith(f"{volume['target']}/"):
            return ROOT / (volume["source"] + path.removeprefix(volume["target"]))
    raise LookupError(f"nothing is mounted at {path}")


def read_yaml(path):
    return yaml.safe_load(path.read_text())


def rules(kind):
    """Name → rule, for the kind "alert" or "record"."""
    return {rule[kind]: rule for group in read_yaml(ALERTS)["groups"] for rule in group["rules"] if kind in rule}


def dashboards():
    return [json.loads(path.read_text()) for path in sorted((GRAFANA / "dashboards").glob("*.json"))]


def panel_queries(experiment):
    """(panel title, legend) → PromQL, with Grafana's variables filled in."""
    return {
        (panel["title"], target["legendFormat"]): target["expr"]
        .replace("$experiment", experiment)
        .replace("$__rate_interval", "1m")
        for board in dashboards()
        for panel in board["panels"]
        for target in panel["targets"]
    }
