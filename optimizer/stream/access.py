"""How to reach a Kafka cluster."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class KafkaAccess:
    servers: str
    client: str = "kafka-python"
    protocol: str = "PLAINTEXT"
    mechanism: str = "PLAIN"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    # For OAUTHBEARER: a file that holds a token, or a server that gives one for the user name and password.
    token_file: str | None = None
    token_url: str | None = None
    scope: str | None = None
    extensions: tuple[tuple[str, str], ...] = ()
    session_timeout_ms: int = 6000

    def __str__(self) -> str:
        return f"Kafka at {self.servers}"

    @property
    def uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @property
    def uses_tokens(self) -> bool:
        return self.uses_sasl and self.mechanism == "OAUTHBEARER"
