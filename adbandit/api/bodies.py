"""Reads a request's body, within a limit."""

from urllib.parse import parse_qsl

from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive

from adbandit.api.replies import JSON, Refusal

Headers = dict[bytes, bytes]

MAX_FORM_BYTES = 2**20


async def read_body(headers: Headers, receive: Receive, limit: int, content_type: bytes = JSON.encode()) -> bytes:
    """Asking for JSON by its type keeps other sites out, because a browser will not send that across unasked."""
    kind = headers.get(b"content-type", b"")
    if kind != content_type and kind.partition(b";")[0].strip().lower() != content_type:
        raise Refusal(415, "unsupported_media_type", f"Send the header `Content-Type: {content_type.decode()}`")
    body, more = b"", True
    size = int(headers.get(b"content-length", 0))
    while more and size <= limit:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        size, more = len(body), message.get("more_body", False)
    if size > limit:
        raise Refusal(413, "too_large", f"The body is over the limit of {limit:,} bytes")
    return body


async def read_json(request: Request, limit: int) -> bytes:
    return await read_body(dict(request.headers.raw), request.receive, limit)


async def read_form(request: Request) -> dict[str, str]:
    kind = b"application/x-www-form-urlencoded"
    body = await read_body(dict(request.headers.raw), request.receive, MAX_FORM_BYTES, kind)
    return dict(parse_qsl(body.decode(errors="replace")))
