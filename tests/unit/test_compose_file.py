"""What `docker-compose config` makes of the compose file. No engine is needed."""

import json
import re
from pathlib import Path

import pytest

from tests.support.deployment import compose_services, mounted, read_yaml
from tests.support.servers import Kafka, Prometheus, Redis
from tests.support.servers.programs import POM, ROOT


@pytest.fixture(scope="module")
def services():
    return compose_services()


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_images_are_pinned(services):
    images = [service["image"] for service in services.values() if "build" not in service]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+", image)] == []


def test_the_test_servers_are_those_of_the_stack(services):
    stack = [services[name]["image"] for name in ("kafka", "redis", "prometheus")]
    assert stack == [Kafka.image, Redis.image, Prometheus.image]
    assert f"<version>{Kafka.image.partition(':')[2]}</version>" in POM.read_text()


def test_every_server_has_a_health_check(services):
    assert {name for name, service in services.items() if "healthcheck" not in service} == {
        "setup",
        "producer",
    }


def test_servers_keep_their_data_in_volumes(services):
    def kept(name):
        return [volume["target"] for volume in services[name]["volumes"] if volume["type"] == "volume"]

    assert kept("kafka") == [services["kafka"]["environment"]["KAFKA_LOG_DIRS"]]
    assert all(kept(name) for name in ("redis", "prometheus", "grafana"))


def test_mounted_paths_exist(services):
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    assert all(Path(volume["source"]).exists() for volume in volumes if volume["type"] == "bind")


def test_grafana_has_no_account_and_opens_on_the_results(services):
    grafana = services["grafana"]
    settings = grafana["environment"]
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    home = mounted(grafana, settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert json.loads(home.read_text())["uid"] == "adbandit-results"
    [provider] = read_yaml(mounted(grafana, "/etc/grafana/provisioning/dashboards/adbandit.yml"))["providers"]
    assert mounted(grafana, provider["options"]["path"]) == home.parent
