"""`POST /v1/decide`: one server process, and wrk with 32 connections."""

import json
import shutil
import subprocess
from functools import partial
from pathlib import Path

from benchmarks.bench import ARM_COUNT, ARMS, compared, experiments, peer
from tests.support.cluster import click, eventually, get, impression
from tests.support.servers import free_port

SECONDS = 10


def _wrk(url, seconds):
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", Path(__file__).with_suffix(".lua"), f"{url}/v1/decide"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    assert not result["errors"]
    return result


def load(bench, start):
    with bench.cluster() as cluster:
        cluster.apply(**experiments(1))
        cluster.send(impression(view, ARMS[view % ARM_COUNT], "e0") for view in range(20_000))
        cluster.send(click(view, "e0") for view in range(0, 20_000, 19))
        cluster.drain()
        url = start(cluster)
        eventually(lambda: get(f"{url}/openapi.json")[0] == 200)
        warm_up, result = _wrk(url, 1), _wrk(url, max(round(SECONDS * bench.scale), 1))
        eventually(lambda: bench.length(f"{cluster.namespace}.decisions") >= warm_up["requests"] + result["requests"])
    return result["requests"] / result["seconds"], result["p99_ms"]


def start_fastapi(cluster):
    port = free_port()
    cluster.start(
        cluster.kafka_address, f"{cluster.namespace}.decisions", port, ARM_COUNT, program=peer("fastapi_river.py")
    )
    return f"http://127.0.0.1:{port}"


def run(bench):
    if not shutil.which("wrk"):
        raise SystemExit("The HTTP benchmark needs wrk on PATH (Debian and Homebrew both call it wrk).")
    found = bench.medians(
        python=partial(load, bench, lambda cluster: cluster.server().url),
        confluent=partial(load, bench, lambda cluster: cluster.server("--kafka-client", "confluent").url),
        fastapi=partial(load, bench, start_fastapi),
    )
    rate, p99 = found["fastapi"]
    for client, name in (("python", "kafka-python"), ("confluent", "confluent-kafka")):
        yield compared(f"HTTP decide, {name}", "requests/s", found[client][0], rate, "FastAPI + River", 2)
        yield compared(f"HTTP decide, p99, {name}", "ms", found[client][1], p99, "FastAPI + River", 2, True)
