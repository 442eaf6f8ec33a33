"""The management API, on real Kafka and Redis."""

import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.cluster import Cluster, click, eventually, impression
from tests.support.http import client_of, decide
from tests.support.traffic import ARMS

ADMIN = {"Authorization": "Bearer to-change"}
JANUARY_31 = 1_769_860_800_000
DAY = 86_400_000


@pytest.fixture(scope="module")
def served(kafka, redis, tmp_path_factory):
    with Cluster(kafka.address, redis.url, f"manage-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("m")) as cluster:
        server = cluster.server(ADBANDIT_ADMIN_TOKEN="to-change")
        with client_of(server, headers=ADMIN) as cluster.client:
            cluster.worker().ready()
            yield cluster


def test_a_program_takes_an_experiment_through_its_whole_life(served):
    client, name = served.client, "a/b ?#é\n"
    path = f"/v1/experiments/{quote(name, safe='')}"

    def post(verb, **fields):
        response = client.post(f"/v1/{verb}", json={"experiment": name, **fields})
        assert response.status_code == 200, response.text

    assert client.put(path, json={"arms": ["a"]}).status_code == 201
    assert client.put(path, json={"arms": ["a", "b"], "ads": {"b": {"data": {"headline": "Go"}}}}).status_code == 200
    post("pause", arm="a")
    assert {decide(client, name)["data"]["headline"] for _ in range(10)} == {"Go"}
    post("resume", arm="a")
    assert decide(client, name, eligible=["a"])["arm"] == "a"
    post("archive")
    assert decide(client, name)["arm"] is None
    post("resume")

    client.post("/v1/events", json=[impression(1, "a", name), click(1, name)])
    eventually(lambda: client.get(path).json()["clicks"] == 1)
    post("reset")
    client.post("/v1/events", json=impression(2, "b", name))
    eventually(lambda: [arm["impressions"] for arm in client.get(path).json()["arms"]] == [0, 1])

    assert client.delete(path.removesuffix("%0A")).status_code == 404
    assert client.delete(path).status_code == 200
    assert client.get(path).status_code == 404
    assert decide(client, name)["reason"] == "unknown_experiment"


def test_of_two_editors_of_one_version_only_one_succeeds(served):
    client, path = served.client, "/v1/experiments/edited"
    created = client.put(path, json={"arms": ARMS}, headers={"If-None-Match": "*"})
    assert client.put(path, json={"arms": ["x"]}, headers={"If-None-Match": "*"}).status_code == 412
    made_from = {"If-Match": client.get(path).headers["etag"]}
    assert made_from["If-Match"] == created.headers["etag"]
    (listed,) = (entry for entry in client.get("/v1/experiments").json() if entry["experiment"] == "edited")

    def add(arm):
        return client.put(path, json=listed["definition"] | {"arms": [*ARMS, arm]}, headers=made_from).status_code

    with ThreadPoolExecutor() as threads:
        outcomes = dict(zip(threads.map(add, "xy"), "xy", strict=True))
    assert outcomes.keys() == {200, 412}
    for headers, status in ((made_from, 412), ({"If-Match": "soon"}, 400)):
        assert client.delete(path, headers=headers).status_code == status
        assert client.post("/v1/reset", json={"experiment": "edited"}, headers=headers).status_code == status
    assert [arm["arm"] for arm in client.get(path).json()["arms"]] == [*ARMS, outcomes[200]]


@pytest.mark.parametrize(
    ("call", "body", "status", "named"),
    [
        ("PUT /v1/experiments/kept", {"arms": ARMS, "holdot": 0.1}, 422, "'holdout'"),
        ("PUT /v1/experiments/kept", {"arms": ARMS, "window": "2h"}, 422, "`window`"),
        ("PUT /v1/experiments/kept", ["a"], 422, "object"),
        ("POST /v1/pause", {"experiment": "kept"}, 422, "`arm`"),
        ("POST /v1/pause", {"experiment": "kept", "arm": "z"}, 404, "'z'"),
        ("POST /v1/pause", {"experiment": "kep", "arm": "a"}, 404, "'kept'"),
        ("POST /v1/reset", {"experiment": "kept", "arm": "a"}, 422, "arm"),
        ("GET /v1/experiments/kept?by=colour", None, 422, "colour"),
        ("GET /v1/experiments/kept?by=day&from=March", None, 422, "`from`"),
        ("GET /v1/experiments/kept?by=slot&from=2026-01-01", None, 422, "day"),
    ],
)
def test_a_bad_call_is_refused_by_name_and_changes_nothing(served, call, body, status, named):
    before = served.client.put("/v1/experiments/kept", json={"arms": ARMS}).headers["etag"]
    response = served.client.request(*call.split(), json=body)
    assert (response.status_code, named in response.json()["detail"]) == (status, True), response.text
    assert served.client.get("/v1/experiments/kept").headers["etag"] == before


def test_days_come_as_json_and_as_csv_that_is_safe_in_a_spreadsheet(served):
    client, path = served.client, "/v1/experiments/days"
    client.put(path, json={"arms": ["=1+1", "b"]})
    client.post("/v1/events", json=[impression(n, "=1+1", "days", ts=JANUARY_31 + n // 2 * DAY) for n in range(6)])
    eventually(lambda: client.get(path).json()["impressions"] == 6)
    asked = {"by": "day", "from": "2026-02-01", "to": "2026-02-01"}
    (row,) = client.get(path, params=asked).json()["rows"]
    assert row == {"day": "2026-02-01", "arm": "=1+1", "impressions": 2, "clicks": 0, "conversions": 0, "value": 0}
    as_csv = client.get(path, params=asked | {"format": "csv"})
    assert as_csv.text.splitlines()[1].startswith("2026-02-01,'=1+1,2,0,0,")
    assert client.get(path, params=asked, headers={"Accept": "text/csv"}).text == as_csv.text


def test_generated_calls_find_no_crash_and_no_answer_outside_the_description(served, tmp_path):
    served.client.put("/v1/experiments/0", json={"arms": ["0", "1"]})
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{served.client.base_url.join('/openapi.json')}", "--header", "Authorization: Bearer to-change"),
        *("--checks", f"{checks},response_headers_conformance", "--phases", "fuzzing"),
        *("--seed", "1", "--max-examples", "15", "--generation-database", "none"),
    ]
    done = subprocess.run(command, cwd=tmp_path, env=served.env | {"NO_PROXY": "*"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
