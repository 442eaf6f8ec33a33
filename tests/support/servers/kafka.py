"""Apache Kafka: one node, or three. Each is both broker and controller."""

import shlex
import socket
import struct
import uuid
from contextlib import suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.servers.programs import POM, fetched_jars, java
from tests.support.servers.server import Group, Server, free_port, wait_until

SETTINGS = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    # A killed broker can't register again until its old session has lapsed.
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 250,
    "controller.quorum.election.timeout.ms": 200,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
}
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
API_VERSIONS_REQUEST = struct.pack(">ihhih", 10, 18, 0, 1, -1)


class Kafka(Server):
    """`settings` add to the broker's. `full_jit` starts slower and runs faster: use it to measure."""

    image = "apache/kafka:4.4.0"

    def __init__(self, settings=None, *, full_jit=False):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self.listeners = {"PLAINTEXT": self.port}
        self.settings = SETTINGS | (settings or {})
        self.format_options = []
        self._full_jit = full_jit
        self.controller = f"127.0.0.1:{free_port()}"
        self.cluster_id = f"{uuid.uuid4().hex[:21]}A"

    def command(self):
        config = self.directory / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self._properties().items()))
        serve = shlex.join([*self._java(quick=not self._full_jit), "kafka.Kafka", str(config)])
        if (self.directory / "data" / "meta.properties").exists():
            return ["sh", "-c", f"exec {serve}"]
        options = ["--config", str(config), f"--cluster-id={self.cluster_id}", *self.format_options]
        prepare = shlex.join([*self._java(quick=True), "kafka.tools.StorageTool", "format", *options])
        return ["sh", "-c", f"{prepare} && exec {serve}"]

    def answers(self):
        # The port is open early, but nothing is read from it until the broker may serve.
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
                connection.sendall(API_VERSIONS_REQUEST)
                return bool(connection.recv(4))
        except OSError:
            return False

    def _properties(self):
        def addresses(host):
            return ",".join(f"{name}://{host}:{port}" for name, port in self.listeners.items())

        return {
            "log.dirs": self.directory / "data",
            "controller.quorum.voters": f"1@{self.controller}",
            "listeners": f"{addresses(self.bind_host)},CONTROLLER://{self.controller}",
            "advertised.listeners": addresses("127.0.0.1"),
        } | self.settings

    def _java(self, quick):
        binary, jars = ("java", "/opt/kafka/libs") if self.in_container else (java(), fetched_jars(POM))
        options = ["-Xms256m", "-Xmx1g", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        return [binary, *options, *(QUICK_JVM if quick else []), "-cp", f"{jars}/*"]


class KafkaCluster(Group):
    """Three brokers that hold every partition three times, so that any one may be down."""

    def __init__(self, settings=None):
        self.nodes = [Kafka().on_host_network() for _ in range(3)]
        self.address = ",".join(node.address for node in self.nodes)
        shared = {
            "controller.quorum.voters": ",".join(f"{n}@{node.controller}" for n, node in enumerate(self.nodes)),
            "controller.quorum.election.timeout.ms": 1000,
            "broker.session.timeout.ms": 6000,
            "default.replication.factor": 3,
            "offsets.topic.replication.factor": 3,
            "min.insync.replicas": 2,
        }
        for number, node in enumerate(self.nodes):
            node.cluster_id = self.nodes[0].cluster_id
            node.settings |= shared | {"node.id": number} | (settings or {})

    def join(self):
        wait_until(self._is_whole, "every broker is in sync")

    def coordinator(self, group):
        def described():
            admin = self._admin()
            with suppress(KafkaException):
                return admin.describe_consumer_groups([group])[group].result(30)

        return self.nodes[wait_until(described, "the group has a coordinator").coordinator.id]

    def restart(self, node):
        """Returns once the broker has caught up, as a step of a rolling restart does."""
        node.stop()
        node.start()
        self.join()

    def _admin(self):
        return AdminClient({"bootstrap.servers": self.address, "log_level": 0})

    def _is_whole(self):
        try:
            found = self._admin().list_topics(timeout=5)
        except KafkaException:
            return False
        partitions = [partition for topic in found.topics.values() for partition in topic.partitions.values()]
        return len(found.brokers) == 3 and all(len(p.isrs) == len(p.replicas) for p in partitions)
