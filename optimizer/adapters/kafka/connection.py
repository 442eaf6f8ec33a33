"""Opens kafka-python clients, and words their failures."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from optimizer.adapters.kafka.oauth import Tokens
from optimizer.adapters.kafka.python_internals import read_in_large_pieces
from optimizer.errors import AdbanditError, Unavailable
from optimizer.stream.access import KafkaAccess

REQUEST_TIMEOUT_MS = 5000
DELIVERY_TIMEOUT_MS = 10_000
METADATA_AGE_MS = 2000
FETCH_WAIT_MS = 100
MAX_BACKOFF_MS = 1000
# Fits a topic whose max.message.bytes is 128 KiB. Writers halve it when a broker wants less.
BATCH_BYTES = 120 * 1024
SMALLEST_BATCH_BYTES = 1024

_REFUSALS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.InvalidTopicError,
    errors.InvalidReplicationFactorError,
    errors.PolicyViolationError,
    errors.MessageSizeTooLargeError,
    errors.RecordListTooLargeError,
    errors.InvalidRecordError,
    errors.InvalidTimestampError,
    errors.UnsupportedCodecError,
    errors.IncompatibleBrokerVersion,
)


class _Failures(logging.Handler):
    """kafka-python reports every failed bootstrap as a timeout, and only logs each attempt's cause."""

    def __init__(self) -> None:
        super().__init__()
        self.causes: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Bootstrap connection"):
            self.causes.append(record.getMessage().partition("failed: ")[2].partition(" (backoff")[0])


def open_client(kind: Any, access: KafkaAccess, **config: Any) -> Any:
    read_in_large_pieces()
    networks = []

    def network(**options: Any) -> Any:
        # Kept because a constructor that fails leaves its I/O thread running.
        networks.append(KafkaNetClient(**options))
        return networks[-1]

    failures, log = _Failures(), logging.getLogger("kafka.net.manager")
    log.addHandler(failures)
    try:
        return kind(**_settings(access), kafka_client=network, **config)
    except errors.KafkaError:
        for leftover in networks:
            leftover.close()
        raise _unreachable(access, failures.causes or ["no answer"]) from None
    finally:
        log.removeHandler(failures)


def _unreachable(access: KafkaAccess, causes: list[str]) -> AdbanditError:
    seen, last = " ".join(causes), causes[-1]
    credentials = "token" if access.uses_tokens else "user name, password"
    refused = f"refused the {credentials} or mechanism ({access.mechanism})"
    if "Sasl" in seen:
        return AdbanditError(f"{access} {refused}.")
    if "CERTIFICATE_VERIFY_FAILED" in seen:
        return AdbanditError(f"{access} has a certificate that is not trusted: set --kafka-ca. {causes[0]}")
    if access.uses_sasl and "socket disconnected" in seen:
        # kafka-python drops a refusal that it reads together with the end of the connection.
        return Unavailable(f"{access} hung up during the login over {access.protocol}: it probably {refused}")
    return Unavailable(f"{access} is not available over {access.protocol}: {last}")


def _settings(access: KafkaAccess) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": access.servers,
        "client_id": "adbandit",
        "security_protocol": access.protocol,
        "request_timeout_ms": REQUEST_TIMEOUT_MS,
        "bootstrap_timeout_ms": REQUEST_TIMEOUT_MS,
        "reconnect_backoff_max_ms": MAX_BACKOFF_MS,
        "metadata_max_age_ms": METADATA_AGE_MS,
    }
    if access.protocol.endswith("SSL"):
        settings["ssl_context"] = _tls(access)
    if access.uses_tokens:
        tokens = Tokens(access)
        # Fetched here, because the client would hide why it failed.
        tokens.token()
        settings |= {"sasl_mechanism": access.mechanism, "sasl_oauth_token_provider": tokens}
    elif access.uses_sasl:
        settings["sasl_mechanism"] = access.mechanism
        settings["sasl_plain_username"] = access.username
        settings["sasl_plain_password"] = access.password
    return settings


def _tls(access: KafkaAccess) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=access.ca_file)
        if access.cert_file:
            context.load_cert_chain(access.cert_file, access.key_file)
    except OSError as error:
        raise AdbanditError(f"Cannot load the certificates for Kafka, which must be PEM files: {error}") from None
    return context


def bad_session_timeout(access: KafkaAccess) -> AdbanditError:
    return AdbanditError(
        f"{access} refuses a session timeout of {access.session_timeout_ms} ms. Set ADBANDIT_SESSION_TIMEOUT_MS "
        "between the broker's group.min.session.timeout.ms and group.max.session.timeout.ms."
    )


@contextmanager
def translated(access: KafkaAccess, doing: str) -> Iterator[None]:
    try:
        yield
    except errors.InvalidSessionTimeoutError:
        raise bad_session_timeout(access) from None
    except _REFUSALS as error:
        raise AdbanditError(f"{access} does not let us {doing}: {type(error).__name__}") from None
    except errors.KafkaError as error:
        raise Unavailable(f"{access} is not available ({type(error).__name__} trying to {doing})") from None
