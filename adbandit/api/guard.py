"""Who may call the server, and what they may send."""

import base64
import hmac
import ipaddress
from collections.abc import Iterable
from functools import lru_cache

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from adbandit.api.replies import JSON, Refusal
from optimizer.errors import AdbanditError

Headers = dict[bytes, bytes]

# Basic lets a browser ask for the token, as the password of any user name.
_CHALLENGE = {"WWW-Authenticate": 'Bearer realm="adbandit", Basic realm="adbandit"'}
_PAGE_CHALLENGE = {"WWW-Authenticate": 'Basic realm="adbandit"'}
_JSON = JSON.encode()


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class Guard:
    def __init__(self, host: str, token: str | None, no_auth: bool, allowed_hosts: Iterable[str]) -> None:
        is_loopback = host == "localhost" or bool((address := _address(host)) and address.is_loopback)
        if not (token or no_auth or is_loopback):
            raise AdbanditError(
                f"Anyone who can reach {host or 'this machine'} could send clicks and read reports. "
                "Set ADBANDIT_TOKEN to a secret that callers send as a bearer token, or pass --no-auth."
            )
        self._token = token.encode() if token else None
        self._names = {"localhost", host.lower(), *(name.lower() for name in allowed_hosts)}
        self._is_ours = lru_cache(256)(self._names_this_server)

    def admit(self, headers: Headers) -> None:
        if self._token is None:
            # With no token, a web page could reach us through the user's browser by pointing its own name here.
            if not self._is_ours(headers.get(b"host", b"localhost")):
                raise Refusal(403, "unknown_host", "The Host header is not one of ours: see --allow-host")
        elif not hmac.compare_digest(_secret(headers.get(b"authorization", b"")), self._token):
            challenge = _PAGE_CHALLENGE if b"text/html" in headers.get(b"accept", b"") else _CHALLENGE
            raise Refusal(401, "unauthorized", "Send the header `Authorization: Bearer TOKEN`", challenge)

    def _names_this_server(self, header: bytes) -> bool:
        host = header.decode("latin-1").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        return name in self._names or _address(name) is not None


def _secret(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""


async def read_json_body(headers: Headers, receive: Receive, limit: int) -> bytes:
    """Other content types are refused, because a browser sends those across sites without asking."""
    kind = headers.get(b"content-type", b"")
    if kind != _JSON and kind.partition(b";")[0].strip().lower() != _JSON:
        raise Refusal(415, "unsupported_media_type", f"Send the header `Content-Type: {JSON}`")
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
