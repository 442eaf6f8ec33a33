"""Requests that never finish arriving. These tests also fail if an upgrade changes the insides of uvicorn."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse

from adbandit.runtime import connection
from adbandit.runtime.connection import LimitedConnection
from tests.support.cluster import eventually

POST = b"POST / HTTP/1.1\r\nHost: localhost\r\n"


async def body_length(scope, receive, send):
    with suppress(ClientDisconnect):
        length = len(await Request(scope, receive).body()) if scope["path"] == "/" else "unread"
        await PlainTextResponse(str(length))(scope, receive, send)


@contextmanager
def serving(loop):
    config = uvicorn.Config(body_length, http=LimitedConnection, loop=loop, lifespan="off", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield listener.getsockname()
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def address():
    with serving("auto") as found:
        yield found


def all_received(client):
    """Returns once the server has hung up."""
    received = b""
    with suppress(ConnectionResetError):
        while piece := client.recv(4096):
            received += piece
    return received


def test_an_answer_leaves_in_one_write_and_one_with_no_body_is_not_held_back(monkeypatch):
    sent, send = [], socket.socket.send
    monkeypatch.setattr(socket.socket, "send", lambda sock, data: sent.append(bytes(data)) or send(sock, data))
    # Unlike uvloop, asyncio writes through Python's sockets, where the test can watch.
    with serving("asyncio") as (host, port), httpx.Client(base_url=f"http://{host}:{port}", trust_env=False) as client:
        assert client.head("/").status_code == 200
        assert client.post("/", content=b"12345").text == "5"
    head, post = (data for data in sent if data.startswith(b"HTTP/1.1 200 "))
    assert head.endswith(b"\r\n\r\n")
    assert post.endswith(b"\r\n\r\n5")


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"", b""),
        (POST + b"X-Slow: a", b"408"),
        (POST + b"Content-Length: 10\r\n\r\n12345", b"408"),
        (b"POST /unread HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n12345", b"200"),
    ],
)
def test_a_stalled_request_is_cut_off(address, monkeypatch, sent, status):
    monkeypatch.setattr(connection, "DEADLINE_S", 0.5)
    with socket.create_connection(address, timeout=30) as client:
        client.sendall(sent)
        received = all_received(client)
    assert received[9:12] == status
    assert received.count(b"HTTP/1.1") == bool(status)


@pytest.mark.parametrize(
    ("start", "again"),
    [
        (b"GET /", b"a"),
        (POST + b"X-Long: ", b"a"),
        (POST, b"a: b\r\n"),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n", b"a: b\r\n"),
    ],
    ids=["address", "header", "headers", "trailers"],
)
def test_an_endless_head_is_cut_off(address, start, again):
    with socket.create_connection(address, timeout=30) as client, pytest.raises(ConnectionError):
        client.sendall(start + again * (30_000_000 // len(again)))


def test_stalled_uploads_share_a_bounded_memory_and_leave_room_for_others(address, monkeypatch):
    monkeypatch.setattr(connection, "MAX_HELD_BYTES", 1_000_000)
    with ExitStack() as stack:
        clients = [stack.enter_context(socket.create_connection(address, timeout=30)) for _ in range(30)]
        for client in clients:
            with suppress(ConnectionError):
                client.sendall(POST + b"Content-Length: 100001\r\n\r\n" + b" " * 100_000)
        eventually(lambda: len(LimitedConnection._held) < 10 and LimitedConnection._held_bytes > 900_000)
        assert httpx.post("http://{}:{}".format(*address), content=b" " * 500_000, trust_env=False).text == "500000"
    eventually(lambda: LimitedConnection._held_bytes == len(LimitedConnection._held) == 0)


def test_the_limits_apply_to_each_request_and_not_to_its_connection(address, monkeypatch):
    monkeypatch.setattr(connection, "MAX_HELD_BYTES", 1_000_000)
    with httpx.Client(base_url="http://{}:{}".format(*address), trust_env=False) as client:
        replies = [client.post("/", content=b" " * 300_000, headers={"X-Long": "a" * 20_000}) for _ in range(10)]
    assert {reply.text for reply in replies} == {"300000"}
    assert len({reply.extensions["network_stream"] for reply in replies}) == 1
