"""One Apache Kafka node, both broker and controller."""

import shlex
import socket
import struct
import uuid

from tests.support.servers.programs import java, kafka_jars
from tests.support.servers.server import Server, free_port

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

    image = "apache/kafka:4.1.1"

    def __init__(self, settings=None, *, full_jit=False):
        super().__init__()
        self.address = f"127.0.0.1:{self.port}"
        self.listeners = {"PLAINTEXT": self.port}
        self.settings = SETTINGS | (settings or {})
        self.format_options = []
        self._full_jit = full_jit
        self._controller = f"127.0.0.1:{free_port()}"

    def command(self):
        config = self.directory / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self._properties().items()))
        serve = shlex.join([*self._java(quick=not self._full_jit), "kafka.Kafka", str(config)])
        if (self.directory / "data" / "meta.properties").exists():
            return ["sh", "-c", f"exec {serve}"]
        options = ["--config", str(config), f"--cluster-id={uuid.uuid4().hex[:21]}A", *self.format_options]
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
            "controller.quorum.voters": f"1@{self._controller}",
            "listeners": f"{addresses(self.bind_host)},CONTROLLER://{self._controller}",
            "advertised.listeners": addresses("127.0.0.1"),
        } | self.settings

    def _java(self, quick):
        binary, jars = ("java", "/opt/kafka/libs") if self.in_container else (java(), kafka_jars())
        options = ["-Xms256m", "-Xmx1g", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        return [binary, *options, *(QUICK_JVM if quick else []), "-cp", f"{jars}/*"]
