"""One namespace on real servers, driven as a user would: by the command, and by a Kafka client of its own."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.forked import Forked

ADBANDIT = str(Path(sys.executable).with_name("adbandit"))
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(check, seconds=45, every=0.05):
    """Returns the check's first true result. A failed assertion counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(AssertionError):
            if result := check():
                return result
        time.sleep(every)
    result = check()
    assert result, f"still not true after {seconds} s"
    return result


def get(url, headers=None):
    """The status and body, or (0, "") if nothing listens."""
    try:
        with _DIRECT.open(urllib.request.Request(url, headers=headers or {}), timeout=30) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def toml_of(experiments):
    tables = (
        f"[experiments.{json.dumps(name)}]\n"
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
        for name, table in experiments.items()
    )
    return "\n".join(tables)


class Process:
    """A running command. Workers and servers log the `url` that they listen on."""

    def __init__(self, popen, output):
        self.popen, self._output = popen, output

    @property
    def output(self):
        return self._output.read_text()

    @property
    def url(self):
        def announced():
            found = re.search(r"http://[\d.]+:\d+", self.output)
            if not found and self.popen.poll() is not None:
                raise RuntimeError(f"exited early:\n{self.output}")
            return found

        return eventually(announced)[0]

    @property
    def is_ready(self):
        return get(f"{self.url}/ready")[0] == 200

    def ready(self):
        eventually(lambda: self.is_ready or self.popen.poll() is not None)
        assert self.popen.poll() is None, self.output
        return self

    def partitions(self):
        """The partitions that this worker owns."""
        return re.findall(r'^adbandit_consumer_lag\{partition="(\d+)"', get(f"{self.url}/metrics")[1], re.MULTILINE)

    def wait(self, seconds=60):
        return self.popen.wait(seconds)

    def stop(self):
        self.popen.terminate()
        return self.wait()

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Cluster:
    """Leaving the `with` block kills the processes that it started. To time a command, pass `forks=False`."""

    def __init__(self, kafka_address, redis_url, namespace, directory, *, forks=True, **settings):
        self._forks = forks
        self.kafka_address, self.redis_url, self.namespace = kafka_address, redis_url, namespace
        self.directory = Path(directory)
        self.events, self.group = f"{namespace}.events", f"{namespace}.optimizer"
        settings = {"kafka": kafka_address, "redis": redis_url, "namespace": namespace} | settings
        # Tests kill workers often, and the group waits this long for each.
        settings.setdefault("session_timeout_ms", 2000)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("ADBANDIT_")}
        self.env |= {f"ADBANDIT_{name.upper()}": str(value) for name, value in settings.items()}
        self.processes = []
        self._client = {"bootstrap.servers": kafka_address, "log_level": 0, "reconnect.backoff.max.ms": 200}
        self._producer = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        self._producer = None

    def _launch(self, program, arguments, env, stdout, stderr):
        arguments, env = list(map(str, arguments)), self.env | env
        if self._forks and not program:
            return Forked(arguments, env, stdout, stderr)
        with stdout.open("ab") as out, stderr.open("ab") as err:
            command = [*(program or [ADBANDIT]), *arguments]
            return subprocess.Popen(command, env=env, stdout=out, stderr=err, stdin=subprocess.DEVNULL)

    def run(self, *arguments, check=True, **env):
        with tempfile.TemporaryDirectory() as directory:
            outputs = Path(directory, "stdout"), Path(directory, "stderr")
            popen = self._launch((), arguments, env, *outputs)
            try:
                code = popen.wait(600)
            finally:
                popen.kill()
            done = subprocess.CompletedProcess(arguments, code, *(path.read_text("utf-8") for path in outputs))
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    def fail(self, *arguments, **env):
        """The message of a command that must fail."""
        done = self.run(*arguments, check=False, **env)
        assert done.returncode != 0, done.stdout
        return done.stderr

    def start(self, *arguments, program=(), **env):
        output = self.directory / f"{self.namespace}-{len(self.processes)}.log"
        output.write_bytes(b"")
        self.processes.append(Process(self._launch(program, arguments, env, output, output), output))
        return self.processes[-1]

    def worker(self, *arguments, **options):
        return self.start("optimize", "--metrics-port", 0, *arguments, **options)

    def server(self, *arguments, **options):
        return self.start("serve", "--port", 0, *arguments, **options)

    def drain(self, *arguments):
        return self.run("optimize", "--drain", "--metrics-port", 0, *arguments)

    def apply(self, *options, **experiments):
        """`apply(spring={"arms": ["a", "b"]})`"""
        path = self.directory / f"{self.namespace}.toml"
        path.write_text(toml_of(experiments), encoding="utf-8")
        return self.run("apply", path, *options).stdout

    def report(self, experiment):
        return json.loads(self.run("report", experiment, "--json").stdout)

    def admin(self):
        return AdminClient(self._client)

    def producer(self, **config):
        return Producer(self._client | {"enable.idempotence": True, "linger.ms": 20} | config)

    def send(self, messages, partition=None, topic=None, timestamp=0, producer=None):
        """Dicts go as JSON, anything else as it is. With no partition, they take partitions 0 to 3 in turn."""
        if producer is None:
            self._producer = producer = self.producer() if self._producer is None else self._producer
        failures = []
        for index, message in enumerate(messages):
            value = json.dumps(message) if isinstance(message, dict) else message
            where = index % 4 if partition is None else partition
            producer.produce(
                topic or self.events, value, None, where, lambda e, _: e and failures.append(e), timestamp=timestamp
            )
            if index % 50_000 == 49_999:
                producer.flush(120)
        assert producer.flush(120) == 0
        assert not failures

    def records(self, topic):
        """Yields every committed record of a topic, a partition at a time."""
        consumer = Consumer(self._client | {"group.id": "tests", "enable.partition.eof": True, "fetch.wait.max.ms": 10})
        try:
            for number in sorted(consumer.list_topics(topic, 30).topics[topic].partitions):
                consumer.assign([TopicPartition(topic, number, -2)])
                while (record := consumer.poll(60)).error() is None:
                    yield record
                assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
        finally:
            consumer.close()

    def lag(self):
        """By the group's offsets, as a lag tool would see it."""
        consumer = Consumer(self._client | {"group.id": self.group, "enable.auto.commit": False})
        try:
            numbers = consumer.list_topics(self.events, 30).topics[self.events].partitions
            committed = consumer.committed([TopicPartition(self.events, number) for number in numbers], 30)
            return sum(consumer.get_watermark_offsets(at, 30)[1] - max(at.offset, 0) for at in committed)
        finally:
            consumer.close()

    def catch_up(self, seconds=60):
        eventually(lambda: self.lag() == 0, seconds, every=0.1)

    def administer(self, operation, *arguments):
        admin = self.admin()
        for future in getattr(admin, operation)(*arguments).values():
            future.result(30)

    def expire(self, partition, before):
        """What retention does."""
        self.administer("delete_records", [TopicPartition(self.events, partition, before)])

    def read(self, suffix):
        return [json.loads(record.value()) for record in self.records(f"{self.namespace}.{suffix}")]


def request(view, experiment="ads", **fields):
    return {"type": "request", "experiment": experiment, "id": str(view), **fields}


def impression(view, arm, experiment="ads", **fields):
    return {"type": "impression", "experiment": experiment, "id": str(view), "arm": arm, **fields}


def click(view, experiment="ads", **fields):
    return {"type": "click", "experiment": experiment, "id": str(view), **fields}
