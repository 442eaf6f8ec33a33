"""What every benchmark shares: servers, the peers' environment, and the form of a result."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

from confluent_kafka import Consumer, TopicPartition

from tests.support.cluster import Cluster
from tests.support.servers.programs import fetched_jars, java

PEERS = Path(__file__).with_name("peers")
PEER_ENVIRONMENT = PEERS.parent.parent / ".cache" / "peers"
ARM_COUNT = 10
ARMS = [f"ad {number}" for number in range(ARM_COUNT)]


def install_peers():
    wanted, installed = (PEERS / "requirements.txt").read_text(), PEER_ENVIRONMENT / "installed"
    if not installed.exists() or installed.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", PEER_ENVIRONMENT], check=True)
        subprocess.run([PEER_ENVIRONMENT / "bin/pip", "install", "-q", "-r", PEERS / "requirements.txt"], check=True)
        installed.write_text(wanted)


def peer(script):
    return str(PEER_ENVIRONMENT / "bin/python"), str(PEERS / script)


@cache
def streams_peer():
    """Fetches Kafka Streams and compiles the peer. Returns the command that runs it."""
    jars = fetched_jars(PEERS / "pom.xml")
    classes, javac = jars / "classes", Path(java()).resolve().with_name("javac")
    subprocess.run([javac, "-cp", f"{jars}/*", "-d", classes, PEERS / "StreamsPeer.java"], check=True)
    options = "-Xms1g", "-Xmx2g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"
    return java(), *options, "-cp", f"{classes}:{jars}/*", "StreamsPeer"


def cpu_seconds(pid):
    """Of all its threads."""
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


@dataclass
class Bench:
    kafka: object
    redis: object
    directory: Path
    runs: int
    # 1 for the published figures; less for a quick look.
    scale: float

    def __post_init__(self):
        self._watcher = Consumer({"bootstrap.servers": self.kafka.address, "group.id": "bench", "log_level": 0})

    @contextmanager
    def cluster(self, **settings):
        """A new namespace, deleted afterwards, with adbandit's default settings."""
        name = f"bench-{uuid.uuid4().hex[:8]}"
        settings.setdefault("session_timeout_ms", 6000)
        with Cluster(self.kafka.address, self.redis.url, name, self.directory, forks=False, **settings) as cluster:
            yield cluster
        if topics := [topic for topic in self._watcher.list_topics(timeout=30).topics if name in topic]:
            cluster.administer("delete_topics", topics)
        self.redis.client().flushall()

    def redis_cpu_seconds(self):
        used = self.redis.client().info("cpu")
        return sum(used[f"used_cpu_{kind}"] for kind in ("user", "sys", "user_children", "sys_children"))

    def length(self, topic):
        return sum(self._watcher.get_watermark_offsets(TopicPartition(topic, number), 30)[1] for number in range(4))

    def medians(self, **sides):
        """Each side's median figures. The sides take turns, so that a slow minute hurts them alike."""
        results = {name: [] for name in sides}
        for _ in range(self.runs):
            for name, measure in sides.items():
                results[name].append(measure())
                print(f"    {name}: {', '.join(f'{figure:,.2f}' for figure in results[name][-1])}", file=sys.stderr)
        return {name: [median(figures) for figures in zip(*runs, strict=True)] for name, runs in results.items()}


def compared(work, unit, ours, theirs, peer_name, target=None, lower_is_better=False):
    ratio = theirs / ours if lower_is_better else ours / theirs
    verdict = "" if target is None else f"{target}×, {'met' if ratio >= target else 'missed'}"
    digits = 1 if ours < 1000 else 0
    return work, f"{ours:,.{digits}f} {unit}", f"{peer_name}: {theirs:,.{digits}f}", f"{ratio:.2f}×", verdict


def experiments(count, arms=ARMS):
    return {f"e{number}": {"arms": arms} for number in range(count)}
