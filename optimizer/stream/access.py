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
    session_timeout_ms: int = 6000

    def __str__(self) -> str:
        return f"Kafka at {self.servers}"

    @property
    def uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")
