"""The manifest's own commands and probes, run as local programs on loopback."""

import pytest
import yaml

from tests.support.cluster import eventually, get
from tests.support.servers import free_port
from tests.support.servers.programs import ROOT

MANIFEST = list(yaml.safe_load_all((ROOT / "deploy" / "kubernetes.yml").read_text()))
PODS = {part["metadata"]["name"]: part["spec"]["template"] for part in MANIFEST if part["kind"] == "Deployment"}


@pytest.mark.parametrize("name", PODS)
def test_a_container_passes_its_probes_and_stops_cleanly(ads, name):
    (container,) = PODS[name]["spec"]["containers"]
    (declared,), port = container["ports"], free_port()
    local = {"0.0.0.0": "127.0.0.1", str(declared["containerPort"]): port}
    process = ads.start(*(local.get(word, word) for word in container["args"]), ADBANDIT_TOKEN="t" * 32)
    for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
        probe = container[kind]["httpGet"]
        assert probe["port"] == declared["name"]
        # A kubelet calls the pod by its address, and has no token.
        url, headers = f"http://127.0.0.1:{port}{probe['path']}", {"Host": "10.1.2.3"}
        eventually(lambda url=url, headers=headers: get(url, headers)[0] == 200)
    assert process.stop() == 0
    assert all(line.startswith("{") for line in process.output.splitlines()), process.output


def test_the_service_leads_to_the_servers():
    (service,) = (part["spec"] for part in MANIFEST if part["kind"] == "Service")
    server = PODS["adbandit-server"]
    assert service["selector"] == server["metadata"]["labels"]
    assert service["ports"][0]["targetPort"] == server["spec"]["containers"][0]["ports"][0]["name"]
