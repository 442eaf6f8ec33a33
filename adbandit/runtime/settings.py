"""Where the servers are, and which names adbandit uses on them."""

import re
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from optimizer.errors import AdbanditError
from optimizer.stream.access import KafkaAccess
from optimizer.stream.topics import Topics

DEFAULT_KAFKA = "127.0.0.1:9092"
DEFAULT_REDIS = "redis://127.0.0.1:6379"
DEFAULT_NAMESPACE = "adbandit"

# Kafka's rule for topic names. It also keeps a namespace from reaching into another's Redis keys.
_NAME = re.compile(r"[A-Za-z0-9._-]{1,200}")
_SERVER = re.compile(r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:(?P<port>\d{1,5}))?")


@dataclass(frozen=True)
class RegistryAccess:
    """How to reach a schema registry."""

    url: str = field(repr=False)
    ca_file: str | None
    password: str | None = field(repr=False)


@dataclass(frozen=True)
class Settings:
    kafka: KafkaAccess
    redis_url: str = field(repr=False)
    namespace: str
    topics: Topics
    registry: RegistryAccess | None = None

    @classmethod
    def of(cls, **options: Any) -> Settings:
        """From the command line's options, by their names. Any may be missing or None."""
        given = {name: value for name, value in options.items() if value is not None}
        namespace = _checked_name("--namespace", given.get("namespace", DEFAULT_NAMESPACE))
        redis_url = given.get("redis", DEFAULT_REDIS)
        return cls(_kafka_access(given), redis_url, namespace, _topics(namespace, given), _registry_access(given))

    def in_namespace(self, namespace: str) -> Settings:
        return replace(self, namespace=namespace, topics=Topics.of(namespace))


def _checked_name(option: str, name: str) -> str:
    if not _NAME.fullmatch(name):
        raise AdbanditError(f"{option} takes 1 to 200 letters, digits, dots, dashes and underscores, not {name!r}.")
    return name


def _topics(namespace: str, given: dict[str, Any]) -> Topics:
    usual = Topics.of(namespace)
    events = given["events_topic"].split(",") if "events_topic" in given else usual.events
    topics = Topics(
        events=tuple(_checked_name("--events-topic", name.strip()) for name in events),
        decisions=_checked_name("--decisions-topic", given.get("decisions_topic", usual.decisions)),
        rejected=_checked_name("--rejected-topic", given.get("rejected_topic", usual.rejected)),
        experiments=_checked_name("--experiments-topic", given.get("experiments_topic", usual.experiments)),
        checkpoints=_checked_name("--checkpoints-topic", given.get("checkpoints_topic", usual.checkpoints)),
        group=given.get("group", usual.group),
    )
    if len(set(topics.names)) < len(topics.names):
        raise AdbanditError(f"Each topic needs a name of its own, but they are {', '.join(topics.names)}.")
    return topics


def _registry_access(given: dict[str, Any]) -> RegistryAccess | None:
    if "schema_registry" not in given:
        return None
    return RegistryAccess(
        given["schema_registry"], given.get("schema_registry_ca"), given.get("schema_registry_password")
    )


def _kafka_access(given: dict[str, Any]) -> KafkaAccess:
    servers = [server.strip() for server in given.get("kafka", DEFAULT_KAFKA).split(",")]
    if not all((match := _SERVER.fullmatch(server)) and int(match["port"] or 0) < 2**16 for server in servers):
        # Not echoed, because a mistaken URL may hold a password.
        raise AdbanditError("--kafka takes host:port, or several with commas between them, and no scheme or password.")
    tokens = "kafka_token_file" in given or "kafka_token_url" in given
    credentials = tokens or "kafka_username" in given or "kafka_password" in given
    certificates = "kafka_ca" in given or "kafka_cert" in given
    # A password never travels in the clear unless the protocol is chosen so.
    protocol = given.get("kafka_protocol", "SASL_SSL" if credentials else "SSL" if certificates else "PLAINTEXT")
    access = KafkaAccess(
        servers=",".join(servers),
        client=given.get("kafka_client", KafkaAccess.client),
        protocol=protocol,
        mechanism=given.get("kafka_mechanism", "OAUTHBEARER" if tokens else KafkaAccess.mechanism),
        username=given.get("kafka_username"),
        password=given.get("kafka_password"),
        ca_file=given.get("kafka_ca"),
        cert_file=given.get("kafka_cert"),
        key_file=given.get("kafka_key"),
        token_file=given.get("kafka_token_file"),
        token_url=given.get("kafka_token_url"),
        scope=given.get("kafka_token_scope"),
        extensions=_extensions(given.get("kafka_token_extensions", "")),
        session_timeout_ms=given.get("session_timeout_ms", KafkaAccess.session_timeout_ms),
    )
    _check_login(access)
    return access


def _extensions(text: str) -> tuple[tuple[str, str], ...]:
    pairs = [pair.strip().partition("=") for pair in text.split(",") if pair]
    if not all(name.isalpha() and value for name, _, value in pairs):
        raise AdbanditError("--kafka-token-extensions takes name=value, or several with commas between them.")
    return tuple((name, value) for name, _, value in pairs)


def _check_login(access: KafkaAccess) -> None:
    if access.uses_tokens:
        if bool(access.token_file) == bool(access.token_url):
            raise AdbanditError("OAUTHBEARER needs either --kafka-token-url or --kafka-token-file.")
        if access.token_file:
            return
        if not _is_private(str(access.token_url)):
            raise AdbanditError("--kafka-token-url must start with https://, because the client's secret goes there.")
    if access.uses_sasl and not (access.username and access.password):
        raise AdbanditError(f"{access.protocol} needs both --kafka-username and ADBANDIT_KAFKA_PASSWORD.")


def _is_private(url: str) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
    return parts.username is None and (parts.scheme == "https" or (parts.scheme == "http" and is_local))
