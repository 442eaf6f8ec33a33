"""A client for the part of Confluent's schema registry API that a reader needs."""

import ssl
from urllib.parse import quote, unquote, urlsplit

import msgspec
import urllib3
from msgspec import Struct

from optimizer.encoding import DECODE_ERRORS
from optimizer.errors import AdbanditError, Unavailable

TIMEOUT_S = 3
SCHEMA_NOT_FOUND = 40403


class _Reference(Struct):
    subject: str
    version: int


class _Answer(Struct, rename={"schema_type": "schemaType"}):
    schema: str | None = None
    schema_type: str | None = None
    references: list[_Reference] | None = None
    error_code: int | None = None


class SchemaRegistry:
    """Connects on first use. The URL may hold a user and a password; `password` overrides the latter."""

    def __init__(self, url: str, ca_file: str | None = None, password: str | None = None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise AdbanditError("--schema-registry takes a URL like https://USER@registry.example:8081")
        if password and not parts.username:
            raise AdbanditError("The schema registry has a password but no user: write its URL as https://USER@HOST")
        self._url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        login = parts.username and f"{unquote(parts.username)}:{password or unquote(parts.password or '')}"
        try:
            tls = ssl.create_default_context(cafile=ca_file) if parts.scheme == "https" else None
        except OSError as error:
            raise AdbanditError(f"{ca_file} holds no certificate for the schema registry: {error}") from None
        headers = urllib3.make_headers(basic_auth=login or None, basic_auth_encoding="utf-8")
        self._http = urllib3.PoolManager(headers=headers, timeout=TIMEOUT_S, retries=False, ssl_context=tls)
        # An id's schema never changes, so a registry that is away holds up only the schemas that are new.
        self._known: dict[int, list[str] | None] = {}

    def schemas(self, schema_id: int) -> list[str] | None:
        if schema_id not in self._known:
            answer = self._get(f"/schemas/ids/{schema_id}")
            if answer.schema is None:
                return None
            is_avro = answer.schema_type in (None, "AVRO")
            self._known[schema_id] = [*self._referred_to(answer, set()), answer.schema] if is_avro else None
        return self._known[schema_id]

    def close(self) -> None:
        self._http.clear()

    def _referred_to(self, answer: _Answer, seen: set[str]) -> list[str]:
        texts = []
        for reference in answer.references or ():
            # Records may still use a version that was deleted since.
            path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
            if path not in seen:
                seen.add(path)
                inner = self._get(path)
                texts += [*self._referred_to(inner, seen), inner.schema or ""]
        return texts

    def _get(self, path: str) -> _Answer:
        """Only the registry's own word shows that a schema does not exist. A proxy's 404 is an outage."""
        registry = f"The schema registry at {self._url}"
        try:
            response = self._http.request("GET", self._url + path)
        except urllib3.exceptions.HTTPError as error:
            raise Unavailable(f"{registry} cannot be reached: {error}") from None
        if response.status in (401, 403):
            raise Unavailable(f"{registry} refused the user or password (HTTP {response.status})")
        try:
            answer = msgspec.json.decode(response.data, type=_Answer)
        except DECODE_ERRORS:
            answer = _Answer()
        if answer.schema is None and answer.error_code != SCHEMA_NOT_FOUND:
            raise Unavailable(f"{registry} gave no schema for {path} (HTTP {response.status})")
        return answer
