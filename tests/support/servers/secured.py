"""Kafka and Redis set up as a careful operator would: TLS, passwords and access rules.

Both keep their certificate authority in `ca_file`. The certificate is for 127.0.0.1 and localhost.
"""

import json
import secrets
import time
from base64 import urlsafe_b64encode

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
    So does a token of `issue_token()` by OAUTHBEARER, and `certificate_address` takes `client_file` alone.
    `admin_address` is plaintext and may do anything, as `create_topics()` does.
    """

    username = "ads"

    def __init__(self, settings=None):
        super().__init__(settings)
        self.password = secrets.token_hex(12)
        self.ca_file, key_and_chain, self.client_file = _issue_certificates(self.directory)
        port, certificate_port = free_port(), free_port()
        self.certificate_address = f"127.0.0.1:{certificate_port}"
        self.admin_address, self.address = self.address, f"127.0.0.1:{port}"
        self.listeners |= {"SASL_SSL": port, "SSL": certificate_port}
        self.published_ports += [port, certificate_port]
        self.format_options = [
            "--add-scram",
            f"SCRAM-SHA-512=[name={self.username},password={self.password}]",
        ]
        modules = "org.apache.kafka.common.security"
        plain = f'{modules}.plain.PlainLoginModule required user_{self.username}="{self.password}";'
        scram = f"{modules}.scram.ScramLoginModule required;"
        oauth = f"{modules}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=broker;"
        self.settings = {
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": key_and_chain,
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": oauth,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca_file,
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.principal.mapping.rules": f"RULE:.*CN={self.username}.*/{self.username}/,DEFAULT",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        } | self.settings

    def start(self):
        super().start()
        self._as_admin(AdminClient.create_acls, list(self._user_acls()))
        return self

    def issue_token(self, seconds=600):
        """Unsigned, which is what a broker accepts unless it is given an issuer's keys."""
        now = int(time.time())
        parts = {"alg": "none"}, {"sub": self.username, "iat": min(now, now + seconds - 1), "exp": now + seconds}
        return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)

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
        self.ca_file, key_and_chain, _ = _issue_certificates(self.directory)
        self.url = f"rediss://:{self.password}@127.0.0.1:{self.port}"
        self.options = [
            *("--port", 0, "--tls-port", self.port, "--tls-auth-clients", "no"),
            *("--tls-cert-file", key_and_chain, "--tls-key-file", key_and_chain),
            *("--requirepass", self.password, *options),
        ]

    def client(self, **options):
        return super().client(ssl_ca_certs=str(self.ca_file), **options)


def _issue_certificates(directory):
    """The files of an authority, and of a server's and a client's key and certificate."""
    authority = trustme.CA()
    files = [directory / f"{name}.pem" for name in ("ca", "server", "client")]
    files[0].write_bytes(authority.cert_pem.bytes())
    leaves = (
        authority.issue_cert("127.0.0.1", "localhost"),
        authority.issue_cert("client.invalid", common_name=SecuredKafka.username),
    )
    for file, leaf in zip(files[1:], leaves, strict=True):
        # Kafka reads PKCS #8 keys only, and trustme writes the older OpenSSL form.
        key = serialization.load_pem_private_key(leaf.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        file.write_bytes(key + leaf.cert_chain_pems[0].bytes())
    return files
