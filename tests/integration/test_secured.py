"""TLS, SASL, tokens, client certificates, passwords, existing topics, and no right to create any."""

import json
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from adbandit.runtime.settings import Settings
from optimizer.adapters.kafka.log import KafkaLog
from optimizer.stream.scan import scan_retained
from tests.support.cluster import Cluster, click, eventually, impression, request
from tests.support.oracle import Oracle
from tests.support.servers import SecuredKafka, SecuredRedis
from tests.support.traffic import ARMS


@pytest.fixture(scope="module")
def servers():
    with SecuredKafka() as kafka, SecuredRedis() as redis:
        yield kafka, redis


@pytest.fixture
def secured(servers, namespace, tmp_path):
    """adbandit comes in by SASL_SSL. The test's own client uses the administrator's port."""
    kafka, redis = servers
    settings = {
        "kafka": kafka.address,
        "kafka_ca": kafka.ca_file,
        "kafka_username": kafka.username,
        "kafka_password": kafka.password,
    }
    url = f"{redis.url}?ssl_ca_certs={redis.ca_file}"
    with Cluster(kafka.admin_address, url, namespace, tmp_path, **settings) as cluster:
        yield cluster


@pytest.mark.parametrize(("client", "mechanism"), [("kafka-python", "SCRAM-SHA-512"), ("confluent", "PLAIN")])
def test_existing_topics_under_other_names(servers, secured, client, mechanism):
    kafka, redis = servers
    views, clicks, answers, bad, tests = (f"{name}-{client}" for name in ("views", "clicks", "answers", "bad", "tests"))
    kafka.create_topics(views, clicks, answers, bad, partitions=2)
    kafka.create_topics(tests, config={"cleanup.policy": "compact"})
    topics = {"EVENTS": f"{views},{clicks}", "DECISIONS": answers, "REJECTED": bad, "EXPERIMENTS": tests}
    secured.env |= {f"ADBANDIT_{role}_TOPIC": name for role, name in topics.items()}
    secured.env |= {"ADBANDIT_KAFKA_CLIENT": client, "ADBANDIT_KAFKA_MECHANISM": mechanism}
    secured.apply(ads={"arms": ARMS})
    secured.send([request(1), b"junk", *(impression(view, "a") for view in range(20))], 1, views)
    secured.send([click(view) for view in range(5)], 0, clicks)
    outputs = [secured.drain(), secured.run("doctor"), secured.run("rebuild"), secured.run("report", "ads")]
    Oracle.of(secured, "ads", ARMS, topics=[views, clicks]).assert_equals(secured.report("ads"))
    assert [len(list(secured.records(topic))) for topic in (answers, bad)] == [1, 1]
    text = "".join(done.stdout + done.stderr for done in outputs)
    assert kafka.password not in text
    assert redis.password not in text


@pytest.fixture(scope="module")
def token_url(servers):
    """An OAuth server that knows one client."""
    kafka, _ = servers
    login = b64encode(f"{kafka.username}:{kafka.password}".encode()).decode()

    class Grant(BaseHTTPRequestHandler):
        def do_POST(self):
            form = self.rfile.read(int(self.headers["Content-Length"]))
            if (self.headers["Authorization"], form) != (f"Basic {login}", b"grant_type=client_credentials"):
                return self.send_error(401)
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(json.dumps({"access_token": kafka.issue_token(), "expires_in": 600}).encode())

    with HTTPServer(("127.0.0.1", 0), Grant) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


@pytest.mark.parametrize("client", ["kafka-python", "confluent"])
@pytest.mark.parametrize("login", ["token server", "token file", "certificate"])
def test_other_ways_to_log_in(servers, token_url, namespace, tmp_path, client, login):
    kafka, _ = servers
    (tmp_path / "token").write_text(kafka.issue_token() + "\n")
    options = {
        "token server": {
            "kafka_token_url": token_url,
            "kafka_username": kafka.username,
            "kafka_password": kafka.password,
        },
        "token file": {"kafka_token_file": tmp_path / "token", "kafka_token_extensions": "logicalCluster=one"},
        "certificate": {"kafka": kafka.certificate_address, "kafka_cert": str(kafka.client_file)},
    }[login]
    access = Settings.of(
        **{"kafka": kafka.address, "kafka_ca": str(kafka.ca_file), "kafka_client": client} | options
    ).kafka
    kafka.create_topics(namespace)
    with closing(KafkaLog(access)) as log, closing(log.writer()) as writer:
        partitions = eventually(lambda: log.partitions(namespace))
        writer.send(partitions[0], [b"record"])
        writer.flush()
        assert [records.values for records in scan_retained(log, partitions)] == [[b"record"]]


def test_a_refused_secret_or_token_is_named(servers, secured, token_url, tmp_path):
    kafka, _ = servers
    output = secured.fail("experiments", "--kafka-token-url", token_url, ADBANDIT_KAFKA_PASSWORD="hunter2")
    assert "refused the client's id, secret" in output
    assert "hunter2" not in output
    (tmp_path / "token").write_text(expired := kafka.issue_token(-600))
    output = secured.fail("experiments", "--kafka-token-file", tmp_path / "token")
    assert "refused the token" in output
    assert expired not in output
    assert "https://" in secured.fail("experiments", "--kafka-token-url", "http://login.invalid/token")


def test_a_missing_topic_that_we_may_not_create_is_named(secured):
    assert f"does not let us create {secured.events}" in secured.fail("optimize", "--metrics-port", 0)


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("KAFKA_PASSWORD", "hunter2", "refused the user name, password"),
        ("KAFKA_CA", "", "certificate that is not trusted"),
        ("REDIS", "rediss://:hunter2@127.0.0.1:{port}?ssl_ca_certs={ca}", "refused the user name or password"),
        ("REDIS", "rediss://:hunter2@127.0.0.1:{port}", "certificate that is not trusted"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(servers, secured, setting, value, message):
    kafka, redis = servers
    wrong = {f"ADBANDIT_{setting}": value.format(port=redis.port, ca=redis.ca_file)}
    output = secured.fail("optimize", "--drain", "--metrics-port", 0, **wrong)
    assert message in output
    assert not any(secret in output for secret in ("hunter2", kafka.password, redis.password))
