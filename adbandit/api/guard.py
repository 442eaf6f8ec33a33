"""Who may call the server, and what each of them may do."""

import base64
import hmac
import ipaddress
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import lru_cache
from hashlib import sha256

from itsdangerous import TimestampSigner
from starlette.requests import cookie_parser

from adbandit.api.bodies import Headers
from adbandit.api.replies import Refusal
from optimizer.errors import AdbanditError

SESSION_COOKIE = "adbandit_session"
SESSION_S = 12 * 3600


class Role(IntEnum):
    """Each may do all that the ones before it may."""

    NOBODY = 0
    READER = 1
    CLIENT = 2  # an ad server: decides and sends events
    ADMIN = 3


VARIABLES = {Role.CLIENT: "ADBANDIT_TOKEN", Role.READER: "ADBANDIT_READ_TOKEN", Role.ADMIN: "ADBANDIT_ADMIN_TOKEN"}
_ACTS = {Role.READER: "Reading", Role.CLIENT: "Deciding and sending events", Role.ADMIN: "Changing experiments"}


class Guard:
    def __init__(
        self,
        host: str,
        environment: Mapping[str, str],
        no_auth: bool = False,
        allowed_hosts: Iterable[str] = (),
        throwaway: bool = False,
    ) -> None:
        """`throwaway` is for the embedded demo, which has nothing to protect from the people on its machine."""
        # A secret read from a file often ends in a newline, which no header could carry.
        tokens = {role: environment.get(name, "").strip().encode() for role, name in VARIABLES.items()}
        self._tokens = {role: token for role, token in tokens.items() if token}
        if len(set(self._tokens.values())) < len(self._tokens):
            raise AdbanditError(f"Two of {', '.join(VARIABLES.values())} are the same. Give each role its own.")
        is_open = no_auth or host == "localhost" or bool((address := _address(host)) and address.is_loopback)
        if not (self._tokens or is_open):
            raise AdbanditError(
                f"Anyone who can reach {host or 'this machine'} could send clicks and read reports. "
                "Set ADBANDIT_TOKEN to a secret that callers send as a bearer token, or pass --no-auth."
            )
        if throwaway and not self._tokens:
            self._anonymous = Role.ADMIN
        else:
            self._anonymous = Role.CLIENT if is_open and self._tokens.keys() <= {Role.ADMIN} else Role.NOBODY
        # Keyed by the token, so that every server accepts a session and a new token ends the old one's.
        self._signers = {
            role: TimestampSigner(token, SESSION_COOKIE, digest_method=sha256) for role, token in self._tokens.items()
        }
        self._names = {"localhost", host.lower(), *(name.lower() for name in allowed_hosts)}
        self._is_ours = lru_cache(256)(self._names_this_server)

    @property
    def has_tokens(self) -> bool:
        return bool(self._tokens)

    def admit(self, headers: Headers, needed: Role) -> Role:
        """The caller's role, which is at least `needed`. Raises `Refusal`."""
        proven = self._tokens and (self.role_of_token(_presented_token(headers)) or self.role_of_session(headers))
        # With no token, a web page could reach us through the user's browser by pointing its own name here.
        if not proven and self._anonymous and not self._is_ours(headers.get(b"host", b"localhost")):
            raise Refusal(403, "unknown_host", "The Host header is not one of ours: see --allow-host")
        role = proven or self._anonymous
        if role < needed:
            raise self._refusal(needed, is_known=bool(proven))
        return role

    def role_of_token(self, presented: bytes) -> Role:
        for role, token in self._tokens.items():
            if hmac.compare_digest(presented, token):
                return role
        return Role.NOBODY

    def role_of_session(self, headers: Headers) -> Role:
        session = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(SESSION_COOKIE, "")
        signed_by = (role for role, signer in self._signers.items() if signer.validate(session, SESSION_S))
        return next(signed_by, Role.NOBODY)

    def new_session(self, role: Role) -> str:
        return self._signers[role].sign(role.name).decode()

    def _refusal(self, needed: Role, is_known: bool) -> Refusal:
        needs = f"{_ACTS[needed]} needs {VARIABLES[needed]}"
        if all(role < needed for role in self._tokens) and (is_known or self._anonymous):
            return Refusal(403, "forbidden", f"{needs}, and this server was started without it")
        if is_known:
            return Refusal(403, "forbidden", f"{needs}, which is not the token that was given")
        challenge = {"WWW-Authenticate": 'Bearer realm="adbandit"'}
        return Refusal(401, "unauthorized", "Send the header `Authorization: Bearer TOKEN`", challenge)

    def _names_this_server(self, header: bytes) -> bool:
        host = header.decode("latin-1").lower()
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        return name in self._names or _address(name) is not None


def refuse_other_sites(headers: Headers) -> None:
    """A browser says which site made a request, and no page can forge that. Other programs send neither header."""
    if site := headers.get(b"sec-fetch-site"):
        is_ours = site in (b"same-origin", b"none")
    else:
        origin = headers.get(b"origin")
        is_ours = origin is None or origin.partition(b"://")[2] == headers.get(b"host")
    if not is_ours:
        detail = "Another site made this request. If it was this one, have the proxy pass the Host header on"
        raise Refusal(403, "cross_site", detail)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _presented_token(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    # OpenFeature's clients may send it so.
    return headers.get(b"x-api-key", b"")
