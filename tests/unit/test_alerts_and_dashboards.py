"""The files that Prometheus and Grafana load. Their queries meet real data in the integration tests."""

import subprocess

import pytest

from monitoring.grafana.generate import render
from tests.support.deployment import GRAFANA, PROMETHEUS, dashboards, read_yaml, rules
from tests.support.servers.programs import ROOT, program


@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(command):
    done = subprocess.run([program("promtool"), *command.split()], cwd=PROMETHEUS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("alert", rules("alert"))
def test_an_alert_is_tested_documented_and_says_what_to_do(alert):
    assert alert in (PROMETHEUS / "alerts_test.yml").read_text()
    assert alert in (ROOT / "docs" / "monitoring.md").read_text()
    assert rules("alert")[alert]["annotations"].keys() == {"summary", "action"}


def test_the_committed_dashboards_are_current():
    committed = {path: path.read_text() for path in (GRAFANA / "dashboards").iterdir()}
    assert committed == render(), "run `make dashboards`"


def test_panels_and_pickers_use_the_provisioned_data_source():
    [source] = read_yaml(GRAFANA / "provisioning" / "datasources" / "prometheus.yml")["datasources"]
    users = [user for board in dashboards() for user in board["panels"] + board["templating"]["list"]]
    assert {user["datasource"]["uid"] for user in users} == {source["uid"]}
    scrape_interval = read_yaml(PROMETHEUS / "prometheus.yml")["global"]["scrape_interval"]
    assert source["jsonData"]["timeInterval"] == scrape_interval


@pytest.mark.parametrize("board", dashboards(), ids=lambda board: board["uid"])
def test_panels_tile_the_grid(board):
    places = [panel["gridPos"] for panel in board["panels"]]
    cells = [(p["x"] + x, p["y"] + y) for p in places for x in range(p["w"]) for y in range(p["h"])]
    height = max(y for _, y in cells) + 1
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(height)]
