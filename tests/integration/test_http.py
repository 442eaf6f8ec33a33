"""The HTTP API, on real Kafka and Redis."""

import json
import socket
import uuid
from urllib.parse import quote

import jsonschema
import pytest
from openapi_spec_validator import validate

from tests.support.cluster import Cluster, click, eventually, impression, request
from tests.support.http import client_of, decide
from tests.support.traffic import ARMS

JSON = {"Content-Type": "application/json"}
ODD_NAME = "a/b ?#é"


@pytest.fixture(scope="module")
def served(kafka, redis, tmp_path_factory):
    with Cluster(kafka.address, redis.url, f"http-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("http")) as cluster:
        cluster.apply(
            ads={"arms": ARMS, "holdout": 0.5},
            ucb={"arms": ARMS, "policy": "ucb"},
            **{name: {"arms": ARMS} for name in (ODD_NAME, "shop", "retried")},
        )
        cluster.worker().ready()
        with client_of(cluster.server()) as client:
            cluster.client = client
            yield cluster


def assert_described(client, method, path, response):
    description = client.get("/openapi.json").json()
    reply = description["paths"][path][method]["responses"][str(response.status_code)]
    jsonschema.validate(response.json(), reply["content"]["application/json"]["schema"] | description)


def test_a_view_goes_from_decision_to_report_as_described(served):
    client = served.client
    description = client.get("/openapi.json").json()
    validate(description)

    def post(path, body):
        schema = description["paths"][path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        jsonschema.validate(body, schema | description)
        response = client.post(path, json=body)
        assert response.status_code == 200
        assert_described(client, "post", path, response)
        return response.json()

    decisions = [post("/v1/decide", body) for body in [request("mine"), *[{"experiment": "ads"}] * 29]]
    assert len({decision["id"] for decision in decisions}) == 30
    assert post("/v1/events", [decision | {"type": "impression"} for decision in decisions]) == {"accepted": 30}
    assert post("/v1/events", click("mine")) == {"accepted": 1}
    eventually(lambda: client.get("/v1/experiments/ads").json()["clicks"] == 1)
    response = client.get("/v1/experiments/ads")
    assert_described(client, "get", "/v1/experiments/{experiment}", response)
    assert response.json()["impressions"] == served.report("ads")["impressions"] == 30
    eventually(lambda: all(decision in served.read("decisions") for decision in decisions))
    assert_described(client, "get", "/v1/experiments", client.get("/v1/experiments"))
    assert client.get("/v1/experiments").json() == json.loads(served.run("experiments", "--json").stdout)
    for path, operations in description["paths"].items():
        assert "post" in operations or client.get(path.format(experiment="ads")).status_code == 200


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("/v1/decide", b"{", 400, "truncated"),
        ("/v1/decide", b"\xff\xfe", 400, "malformed"),
        ("/v1/decide", b'{"id": 7, "x": ' + b"[" * 60_000, 400, "nested"),
        ("/v1/decide", {}, 422, "`experiment`"),
        ("/v1/decide", {"experiment": "ads", "id": 7.5}, 422, "$.id"),
        ("/v1/decide", {"experiment": "ads", "eligble": ["a"]}, 422, "Did you mean `eligible`?"),
        ("/v1/decide", {"experiment": "ads", "User": "u"}, 422, "Did you mean `user`?"),
        ("/v1/decide", {"experiment": "ads", "slots": 21}, 422, "$.slots"),
        ("/v1/decide", b'{"experiment": "ads", "\xff": 1}', 400, "UTF-8"),
        ("/v1/decide", {"experiment": "ads", "eligible": "a"}, 422, "$.eligible"),
        ("/v1/decide", click(1), 422, "$.type"),
        ("/v1/decide", {"experiment": "ads", "padding": "x" * 70_000}, 413, "limit"),
        ("/v1/events", b"", 400, "no value"),
        ("/v1/events", request(1), 422, "`type`"),
        ("/v1/events", impression(1, "a", "nowhere"), 422, "`experiment`"),
        ("/v1/events", [impression("unsent", "a"), impression(2, "z")], 422, "Event [1]: `arm`"),
        ("/v1/events", impression(2, "house"), 422, "`fallback`"),
        ("/v1/events", click(1, vlaue=3), 422, "Did you mean `value`?"),
        ("/v1/events", click(1, value=-1), 422, "$.value"),
        ("/v1/events", click(1, ts=1767225600), 422, "`ts`"),
        ("/v1/events", [click(1, padding="x" * 70_000)], 413, "limit"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_input_is_refused_by_name(served, path, body, status, named):
    response = served.client.post(path, content=body if isinstance(body, bytes) else json.dumps(body), headers=JSON)
    assert response.status_code == status
    assert named in response.json()["detail"]
    assert_described(served.client, "post", path, response)


def test_a_list_with_one_bad_event_sends_none(served):
    served.client.post("/v1/events", json=[impression("unsent", "a"), impression(2, "z")])
    assert served.client.post("/v1/events", json=impression("sent", "a", ODD_NAME)).status_code == 200
    assert {"sent", "unsent"} & {event["id"] for event in served.read("events")} == {"sent"}
    eventually(lambda: served.client.get(f"/v1/experiments/{quote(ODD_NAME, safe='')}").json()["impressions"] == 1)


def test_an_oversized_body_is_refused_before_it_is_sent(served):
    with socket.create_connection(("127.0.0.1", served.client.base_url.port), timeout=10) as connection:
        connection.sendall(
            b"POST /v1/events HTTP/1.1\r\nHost: localhost\r\n"
            b"Content-Type: application/json\r\nContent-Length: 999999999\r\n\r\n"
        )
        assert b" 413 " in connection.recv(1000)
    chunks = (b" " * 100_000 for _ in range(11))
    assert served.client.post("/v1/events", content=chunks, headers=JSON).status_code == 413


def test_what_another_site_could_send_through_a_browser_is_refused(served):
    client, body = served.client, json.dumps(click(1))
    assert client.post("/v1/events", content=body, headers={"Content-Type": "text/plain"}).status_code == 415
    assert client.get("/v1/experiments", headers={"Host": "elsewhere.example"}).status_code == 403
    assert client.get("/v1/experiments", headers={"Host": "localhost:8000"}).status_code == 200
    assert client.get("/v1/decide").status_code == 405
    assert client.get("/v1/experiments/nowhere").status_code == 404


def test_slots_conversions_and_untidy_spellings(served):
    client, body = served.client, {"experiment": "shop", "id": 7, "user": "", "slots": 2, "trace": "mine"}
    response = client.post("/v1/decide", json=body)
    assert_described(client, "post", "/v1/decide", response)
    decisions = response.json()["decisions"]
    assert [(decision["request"], decision["slot"]) for decision in decisions] == [("7", 1), ("7", 2)]
    order = {"type": "conversion", "id": decisions[1]["id"], "order": 12, "value": 30, "user_id": "mine"}
    events = [*(decision | {"type": "impression"} for decision in decisions), decisions[1] | {"type": "click"}, order]
    assert client.post("/v1/events", json=events).json() == {"accepted": 4}
    eventually(lambda: client.get("/v1/experiments/shop").json()["conversions"] == 1)
    eventually(lambda: all(decision in served.read("decisions") for decision in decisions))


def test_a_retry_gets_the_same_ad(served):
    for view in range(50):
        assert len({decide(served.client, "retried", id=view)["arm"] for _ in range(2)}) == 1


def test_no_ad_is_an_answer_too(served):
    assert decide(served.client, "nowhere")["reason"] == "unknown_experiment"
    assert decide(served.client, eligible=["z"])["reason"] == "no_eligible_arm"


def test_ucb_spreads_its_requests_and_tells_the_workers(served):
    assert [decide(served.client, "ucb")["arm"] for _ in range(2)] == ["a", "b"]

    def serving():
        return {arm["arm"]: arm["probability"] for arm in served.client.get("/v1/experiments/ucb").json()["arms"]}

    eventually(lambda: serving() == {"a": 0.33, "b": 0.33, "c": 0.34})
    assert [decide(served.client, "ucb")["arm"] for _ in range(4)] == ["c", "a", "b", "c"]


def test_a_token_guards_all_but_the_probes(served):
    server = served.server(ADBANDIT_TOKEN="s3cret")
    with client_of(server) as client:
        for path in ("/", "/metrics", "/openapi.json", "/v1/experiments/ads", "/report?experiment=ads"):
            assert client.get(path).status_code == 401
            assert client.get(path, headers={"Authorization": "Bearer wrong"}).status_code == 401
            assert client.get(path, headers={"Authorization": "Bearer s3cret"}).status_code == 200
        assert client.post("/v1/events", json=click(1)).status_code == 401
        assert client.get("/", auth=("anyone", "s3cret")).status_code == 200
        assert client.get("/health").status_code == 200
    assert server.stop() == 0
    assert "s3cret" not in server.output


def test_a_taken_port_is_a_plain_message(served):
    assert "Cannot listen" in served.fail("serve", "--port", served.client.base_url.port)
