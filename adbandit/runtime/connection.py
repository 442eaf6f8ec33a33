"""An HTTP connection: uvicorn's, with fewer writes and with limits on requests that never finish arriving.

uvicorn alone would hold those requests, and their bytes, for ever.
"""

import asyncio
from http import HTTPStatus
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from adbandit.api.replies import Refusal

DEADLINE_S = 15
MAX_HEAD_BYTES = 32 * 1024
MAX_HEADERS = 200
# For the unfinished requests of all connections together.
MAX_HELD_BYTES = 32 * 2**20


class _JoiningTransport:
    """Sends a response's head together with its body. Each write is a system call and a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing, self.abort = transport.is_closing, transport.abort

    def write(self, data: bytes) -> None:
        if not self._head and data.startswith(b"HTTP/1.1 200 "):
            self._head = data
        else:
            head, self._head = self._head, b""
            self._transport.write(head + data)

    def flush(self) -> None:
        """The answer to HEAD has no body."""
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class LimitedConnection(HttpToolsProtocol):
    """The one place that relies on uvicorn's insides. A request that arrives in one piece starts no timer."""

    # The bytes that each unfinished request has sent, oldest request first.
    _held: ClassVar[dict[LimitedConnection, int]] = {}
    _held_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = self._joining = _JoiningTransport(transport)  # type: ignore[assignment]
        self._request_bytes = self._head_bytes = 0
        self._deadline: asyncio.TimerHandle | None = self.loop.call_later(DEADLINE_S, self._time_out)

    def connection_lost(self, exc: Exception | None) -> None:
        self._release()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._request_bytes += len(data)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._request_bytes:
            self._hold()

    def on_body(self, body: bytes) -> None:
        # Trailers may follow the body, and get the same allowance as the head.
        self._head_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._request_bytes = self._head_bytes = 0
        if self._deadline:
            self._release()
        if self.cycle.response_complete:
            # It was refused while it was arriving, and the rest of it stopped uvicorn's timer for idle connections.
            self._deadline = self.loop.call_later(DEADLINE_S, self._time_out)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._joining.flush()
        super().on_response_complete()

    def _hold(self) -> None:
        if self._head_bytes > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS:
            limit = f"{MAX_HEADERS} lines or {MAX_HEAD_BYTES:,} bytes"
            self._cut_off(Refusal(431, "too_large", f"The headers are over the limit of {limit}"))
            return
        self._deadline = self._deadline or self.loop.call_later(DEADLINE_S, self._time_out)
        LimitedConnection._held_bytes += self._request_bytes - self._held.get(self, 0)
        self._held[self] = self._request_bytes
        while LimitedConnection._held_bytes > MAX_HELD_BYTES:
            next(iter(self._held))._cut_off(Refusal.unavailable("Too many uploads are under way"))

    def _release(self) -> None:
        LimitedConnection._held_bytes -= self._held.pop(self, 0)
        if self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _time_out(self) -> None:
        self._cut_off(Refusal(408, "timeout", f"The request did not arrive whole within {DEADLINE_S} seconds"))

    def _cut_off(self, refusal: Refusal) -> None:
        self._release()
        is_answered = self.cycle and self.cycle.scope is self.scope and self.cycle.response_started
        if self._request_bytes and not is_answered and not self.transport.is_closing():
            self.transport.write(_last_words(refusal))
        self.transport.abort()


def _last_words(refusal: Refusal) -> bytes:
    response = refusal.response()
    status = f"HTTP/1.1 {refusal.status} {HTTPStatus(refusal.status).phrase}".encode()
    return b"\r\n".join([status, *map(b": ".join, response.raw_headers), b"connection: close", b"", response.body])
