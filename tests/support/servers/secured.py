"""Kafka and Redis set up as a careful operator would: TLS, passwords and access rules.

Both keep their certificate authority in `ca_file`. The certificate is for 127.0.0.1 and localhost.
"""

import secrets

import trustme
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from cryptography.hazmat.primitives import serialization

from tests.support.servers.kafka import Kafka
from tests.support.servers.redis import Redis
from tests.support.servers.server import free_port

USER_RIGHTS = {
    ResourceType.TOPIC: [AclOperation.READ, AclOperation.WRITE, AclOperation.DESCRIBE_CONFIGS],
    ResourceType.GROUP: [AclOperation.READ],
}


class SecuredKafka(Kafka):
    """`address` speaks SASL_SSL, where `username` and `password` pass by PLAIN or SCRAM-SHA-512.

    That user may read, write and describe every topic and join any group, but not create a topic.
    `admin_address` is plaintext and may do anything, as `create_topics()` does.
    """

    username = "ads"

    def __init__(self, settings=None):
        super().__init__(settings)
        self.password = secrets.token_hex(12)
        self.ca_file, key_and_chain = _issue_certificate(self.directory)
        port = free_port()
        self.admin_address, self.address = self.address, f"127.0.0.1:{port}"
        self.listeners["SASL_SSL"] = port
        self.published_ports.append(port)
        self.format_options = [
            "--add-scram",
            f"SCRAM-SHA-512=[name={self.username},password={self.password}]",
        ]
        modules = "org.apache.kafka.common.security"
        plain = f'{modules}.plain.PlainLoginModule required user_{self.username}="{self.password}";'
        scram = f"{modules}.scram.ScramLoginModule required;"
        self.settings = {
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": key_and_chain,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        } | self.settings

    def start(self):
        super().start()
        self._as_admin(AdminClient.create_acls, list(self._user_acls()))
        return self

    def create_topics(self, *names, partitions=1, config=None):
        topics = [NewTopic(name, partitions, 1, config=config or {}) for name in names]
        self._as_admin(AdminClient.create_topics, topics)

    def _as_admin(self, operation, items):
        admin = AdminClient({"bootstrap.servers": self.admin_address})
        for future in operation(admin, items).values():
            future.result(30)

    def _user_acls(self):
        principal, allow = f"User:{self.username}", AclPermissionType.ALLOW
        for resource, operations in USER_RIGHTS.items():
            for operation in operations:
                yield AclBinding(resource, "*", ResourcePatternType.LITERAL, principal, "*", operation, allow)


class SecuredRedis(Redis):
    """Speaks TLS only. `url` is rediss:// and holds `password`; a client must also trust `ca_file`."""

    def __init__(self, *options):
        super().__init__()
        self.password = secrets.token_hex(12)
        self.ca_file, key_and_chain = _issue_certificate(self.directory)
        self.url = f"rediss://:{self.password}@127.0.0.1:{self.port}"
        self.options = [
            *("--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"),
            *("--tls-cert-file", key_and_chain, "--tls-key-file", key_and_chain),
            *("--requirepass", self.password, *options),
        ]

    def client(self, **options):
        return super().client(ssl_ca_certs=str(self.ca_file), **options)


def _issue_certificate(directory):
    authority = trustme.CA()
    leaf = authority.issue_cert("127.0.0.1", "localhost")
    # Kafka reads PKCS #8 keys only, and trustme writes the older OpenSSL form.
    key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    ca_file, key_and_chain = directory / "ca.pem", directory / "server.pem"
    ca_file.write_bytes(authority.cert_pem.bytes())
    key_and_chain.write_bytes(key + leaf.cert_chain_pems[0].bytes())
    return ca_file, key_and_chain
