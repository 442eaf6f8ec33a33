"""Who may do what over HTTP."""

import uuid

import pytest

from adbandit.api.guard import SESSION_COOKIE, SESSION_S, Guard, Role
from adbandit.api.replies import Refusal
from optimizer.errors import AdbanditError
from tests.support.cluster import Cluster, click
from tests.support.http import client_of
from tests.support.traffic import ARMS

TOKENS = {"ADBANDIT_READ_TOKEN": "to-read", "ADBANDIT_TOKEN": "to-decide", "ADBANDIT_ADMIN_TOKEN": "to-change"}
READS = [("GET", path, None) for path in ("/", "/metrics", "/v1/experiments/ads", "/download?experiment=ads")]
TRAFFIC = [
    ("POST", "/v1/decide", {"experiment": "ads"}),
    ("POST", "/v1/events", click(1)),
    ("POST", "/ofrep/v1/evaluate/flags/ads", {"context": {"targetingKey": "u-1"}}),
]
CHANGES = [
    ("PUT", "/v1/experiments/ads", {"arms": ["x"]}),
    ("DELETE", "/v1/experiments/ads", None),
    *(("POST", f"/v1/{verb}", {"experiment": "ads", "arm": "a"}) for verb in ("pause", "resume")),
    *(("POST", f"/v1/{verb}", {"experiment": "ads"}) for verb in ("archive", "reset")),
    *(
        ("POST", f"/admin/{verb}?experiment=ads&arm=a", None)
        for verb in ("new", "add-ad", "pause", "resume", "archive", "reset", "delete")
    ),
]


@pytest.fixture(scope="module")
def server(kafka, redis, tmp_path_factory):
    with Cluster(kafka.address, redis.url, f"roles-{uuid.uuid4().hex[:8]}", tmp_path_factory.mktemp("r")) as cluster:
        cluster.apply(ads={"arms": ARMS})
        yield cluster.server(**TOKENS)


def statuses(client, calls, **headers):
    return {client.request(method, path, json=body, headers=headers).status_code for method, path, body in calls}


@pytest.mark.parametrize(
    ("token", "expected"),
    [("wrong", [401, 401, 401]), ("to-read", [200, 403, 403]), ("to-decide", [200, 200, 403])],
)
def test_a_token_does_only_what_its_role_may(server, token, expected):
    with client_of(server, headers={"Authorization": f"Bearer {token}"}) as client:
        assert [statuses(client, calls) for calls in (READS, TRAFFIC, CHANGES)] == [{status} for status in expected]


def test_no_other_site_can_make_a_signed_in_browser_change_anything(server):
    with client_of(server) as client:
        signed_in = client.post("/sign-in", params={"next": "//elsewhere.example"}, data={"token": "to-change"})
        assert signed_in.next_request.url.host == client.base_url.host
        assert {"httponly", "samesite=lax"} < set(signed_in.headers["set-cookie"].lower().split("; "))
        assert "to-change" not in signed_in.headers["set-cookie"]
        before = client.get("/v1/experiments").json()
        for foreign in (
            {"Origin": "https://elsewhere.example"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Origin": server.url, "Sec-Fetch-Site": "same-site"},
        ):
            assert statuses(client, [*CHANGES, ("POST", "/sign-in", None)], **foreign) == {403}
        for _, path, _ in CHANGES:
            client.get(path)
        assert client.get("/v1/experiments").json() == before
        assert statuses(client, TRAFFIC, Origin=server.url) == {200}
        client.post("/sign-out")
        assert statuses(client, READS) == {401}


def admitted(guard, **headers):
    try:
        return guard.admit({name.encode(): value.encode() for name, value in headers.items()}, Role.READER)
    except Refusal:
        return Role.NOBODY


@pytest.mark.parametrize(
    ("host", "variables", "options", "role"),
    [
        ("127.0.0.1", [], {}, Role.CLIENT),
        ("192.0.2.1", [], {"no_auth": True}, Role.CLIENT),
        ("127.0.0.1", ["ADBANDIT_ADMIN_TOKEN"], {}, Role.CLIENT),
        ("192.0.2.1", ["ADBANDIT_ADMIN_TOKEN"], {}, Role.NOBODY),
        ("127.0.0.1", ["ADBANDIT_READ_TOKEN"], {}, Role.NOBODY),
        ("192.0.2.1", ["ADBANDIT_TOKEN"], {"no_auth": True}, Role.NOBODY),
        ("127.0.0.1", [], {"throwaway": True}, Role.ADMIN),
        ("127.0.0.1", ["ADBANDIT_ADMIN_TOKEN"], {"throwaway": True}, Role.CLIENT),
    ],
)
def test_only_the_embedded_demo_lets_a_caller_with_no_token_change_things(host, variables, options, role):
    guard = Guard(host, {name: TOKENS[name] for name in variables}, **options)
    assert admitted(guard) == admitted(guard, authorization="Bearer ") == role
    assert admitted(guard, host="elsewhere.example") == Role.NOBODY


def test_two_roles_cannot_share_a_token():
    with pytest.raises(AdbanditError, match="its own"):
        Guard("127.0.0.1", TOKENS | {"ADBANDIT_READ_TOKEN": "to-change\n"})


def test_a_session_holds_on_every_server_until_it_expires_or_its_token_changes(monkeypatch):
    def guard(**changed):
        return Guard("127.0.0.1", TOKENS | changed)

    monkeypatch.setattr("time.time", lambda: 1e9)
    cookie = f"{SESSION_COOKIE}={guard().new_session(Role.READER)}"
    assert admitted(guard(), cookie=cookie) == Role.READER
    assert admitted(guard(), cookie=cookie.replace("READER", "ADMIN")) == Role.NOBODY
    assert admitted(guard(ADBANDIT_READ_TOKEN="another"), cookie=cookie) == Role.NOBODY
    monkeypatch.setattr("time.time", lambda: 1e9 + SESSION_S + 1)
    assert admitted(guard(), cookie=cookie) == Role.NOBODY
