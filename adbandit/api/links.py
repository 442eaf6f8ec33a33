"""Signed tracking links. Each holds the event that a visit to it stands for."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from optimizer.errors import AdbanditError
from optimizer.events.messages import Click, Context, Decision, Group, Impression
from optimizer.experiments.experiment import Experiment

PREFIX = "/t/"
SHORTEST_SECRET = 16
SIGNATURE_BYTES = 15


class Link(Struct, array_like=True, gc=False):
    """Links outlive a release, so fields may only be added, at the end and with a default."""

    experiment: str
    generation: int
    id: str
    arm: str
    decided_at: int


class ClickLink(Link, tag=1):
    def event(self, now_ms: int) -> Click:
        return Click(self.id, self.experiment, ts=now_ms)


class ImpressionLink(Link, tag=0):
    probability: float | None
    group: Group | None
    audience: str | None
    context: Context | None
    slot: int | None
    sticky: bool

    def event(self, now_ms: int) -> Impression:
        decided = self.probability, self.group, self.decided_at, self.audience, self.context, self.slot
        return Impression(self.experiment, self.id, self.arm, *decided, self.sticky or None, ts=now_ms)


_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(ImpressionLink | ClickLink).decode


class Links:
    """The first secret signs. All of them are accepted, so that one can be replaced while its links are in use."""

    def __init__(self, public_url: str, secrets: Sequence[str]) -> None:
        self._start = public_url.rstrip("/") + PREFIX
        self._keys = [hmac.digest(secret.encode(), b"adbandit tracking link", "sha256") for secret in secrets]

    @classmethod
    def configured(cls, public_url: str | None, secret: str | None) -> Self | None:
        """From the settings, in which secrets are separated by commas. None unless both are given."""
        secrets = [part.strip() for part in (secret or "").split(",") if part.strip()]
        if not (public_url and secrets):
            return None
        parts = urlsplit(public_url)
        if parts.scheme not in ("http", "https") or not parts.netloc or parts.query or parts.fragment:
            raise AdbanditError("ADBANDIT_PUBLIC_URL must be where browsers reach this server: https://host[/path].")
        if min(map(len, secrets)) < SHORTEST_SECRET:
            raise AdbanditError(
                f"ADBANDIT_SECRET needs {SHORTEST_SECRET} characters or more, since anyone who has a link can try "
                "guesses against it. Make one with `openssl rand -hex 32`."
            )
        return cls(public_url, secrets)

    def add_to(self, decision: Decision, experiment: Experiment) -> None:
        if decision.arm and decision.decided_at:
            view = experiment.name, experiment.generation, decision.id, decision.arm, decision.decided_at
            drawn = decision.probability, decision.group, decision.audience, decision.context, decision.slot
            decision.impression_url = self._url(ImpressionLink(*view, *drawn, decision.sticky))
            decision.click_url = self._url(ClickLink(*view))

    def read(self, token: str) -> ImpressionLink | ClickLink | None:
        """None unless it is exactly as we wrote it."""
        payload, _, signature = token.encode(errors="replace").partition(b".")
        if not any(hmac.compare_digest(signature, _signature(key, payload)) for key in self._keys):
            return None
        link: ImpressionLink | ClickLink = _unpack(urlsafe_b64decode(payload + b"=="))
        return link

    def _url(self, link: Link) -> str:
        payload = urlsafe_b64encode(_pack(link)).rstrip(b"=")
        return self._start + (payload + b"." + _signature(self._keys[0], payload)).decode()


def _signature(key: bytes, payload: bytes) -> bytes:
    return urlsafe_b64encode(hmac.digest(key, payload, "sha256")[:SIGNATURE_BYTES])


def _operation(summary: str, responses: dict[str, str]) -> dict[str, Any]:
    refused = {"404": "The link was altered, or links are off", "410": "The link is too old", "503": "Not started yet"}
    return {
        "summary": summary,
        "security": [],
        "parameters": [{"name": "token", "in": "path", "required": True, "schema": {"type": "string"}}],
        "responses": {status: {"description": text} for status, text in (responses | refused).items()},
    }


PATHS = {
    PREFIX + "{token}": {
        "get": _operation(
            "Follow a decision's `impression_url` or `click_url`",
            {"200": "A transparent pixel", "204": "The ad has no `url`", "302": "To the ad's `url`"},
        ),
        "post": _operation("The same, as a beacon", {"204": "Taken"}),
    }
}
