"""The test servers keep the promises that other tests lean on."""

import pytest
import redis
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.servers import Redis, SecuredKafka, SecuredRedis
from tests.support.servers.runners import Engine


@pytest.fixture(scope="module")
def secured_kafka():
    with SecuredKafka() as server:
        server.create_topics("existing")
        yield server


def login(server, mechanism="PLAIN"):
    return {
        "bootstrap.servers": server.address,
        "security.protocol": "SASL_SSL",
        "ssl.ca.location": str(server.ca_file),
        "sasl.mechanism": mechanism,
        "sasl.username": server.username,
        "sasl.password": server.password,
    }


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_the_kafka_user_may_write(secured_kafka, mechanism):
    errors = []
    producer = Producer(login(secured_kafka, mechanism) | {"enable.idempotence": True})
    producer.produce("existing", b"record", on_delivery=lambda error, _: errors.append(error))
    producer.flush(30)
    assert errors == [None]


def test_the_kafka_user_may_not_create_topics(secured_kafka):
    admin = AdminClient(login(secured_kafka))
    with pytest.raises(KafkaException) as refusal:
        admin.create_topics([NewTopic("new", 1, 1)])["new"].result(30)
    assert refusal.value.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED


def test_secured_redis_wants_its_password():
    with SecuredRedis() as server:
        assert server.client().ping()
        stranger = redis.Redis.from_url(server.url.replace(server.password, "x"), ssl_ca_certs=server.ca_file)
        with pytest.raises(redis.AuthenticationError):
            stranger.ping()


def test_a_killed_server_comes_back_with_its_data_and_leaves_nothing():
    with Redis() as server:
        server.client().set("kept", 1)
        server.kill()
        assert not server.answers()
        server.start()
        assert server.client().get("kept") == b"1"
    assert not server.answers()
    assert not server.directory.exists()


@pytest.mark.parametrize(
    ("system", "security", "shares_loopback"),
    [
        ("Debian GNU/Linux 12", None, True),
        ("Docker Desktop", ["name=seccomp"], False),
        ("Ubuntu", ["name=rootless"], False),
    ],
)
def test_only_a_plain_docker_engine_shares_our_loopback(system, security, shares_loopback):
    assert Engine.of({"OperatingSystem": system, "SecurityOptions": security}).shares_loopback == shares_loopback
