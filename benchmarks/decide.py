"""`POST /v1/decide`: one server process, and wrk with 32 connections."""

import json
import random
import shutil
import subprocess
from functools import partial
from pathlib import Path

from benchmarks.backlog import FEATURES, contexts
from benchmarks.bench import ARM_COUNT, ARMS, compared, peer
from tests.support.cluster import click, eventually, get, impression
from tests.support.servers import free_port

SECONDS = 6
VISITORS = 20_000


def _wrk(url, seconds, bodies):
    script = Path(__file__).with_suffix(".lua")
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", script, f"{url}/v1/decide", "--", bodies]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[-1])
    assert not result["errors"]
    return result


def load(bench, start, **settings):
    """`settings` add to the experiment's table, and requests bring what those settings need."""
    visitors = [
        ({"context": context} if "context" in settings else {})
        | ({"user": f"u{n}"} if "frequency_cap" in settings else {})
        for n, context in enumerate(contexts(random.Random(1), VISITORS))
    ]
    bodies = bench.directory / "bodies.jsonl"
    bodies.write_text("".join(json.dumps({"experiment": "e0", **visitor}) + "\n" for visitor in visitors))
    with bench.cluster() as cluster:
        table = "".join(f"{key} = {value}\n" for key, value in {"arms": json.dumps(ARMS), **settings}.items())
        (bench.directory / "e0.toml").write_text(f"[experiments.e0]\n{table}")
        cluster.run("apply", bench.directory / "e0.toml")
        cluster.send(impression(view, ARMS[view % ARM_COUNT], "e0", **visitor) for view, visitor in enumerate(visitors))
        cluster.send(click(view, "e0") for view in range(0, VISITORS, 19))
        cluster.drain()
        url = start(cluster)
        eventually(lambda: get(f"{url}/openapi.json")[0] == 200)
        warm_up, result = _wrk(url, 1, bodies), _wrk(url, max(round(SECONDS * bench.scale), 1), bodies)
        eventually(lambda: bench.length(f"{cluster.namespace}.decisions") >= warm_up["requests"] + result["requests"])
    return result["requests"] / result["seconds"], result["p99_ms"]


def start_ours(cluster):
    return cluster.server().ready().url


def start_peer(script, cluster):
    port = free_port()
    cluster.start(cluster.kafka_address, f"{cluster.namespace}.decisions", port, program=peer(script))
    return f"http://127.0.0.1:{port}"


def run(bench):
    if not shutil.which("wrk"):
        raise SystemExit("The HTTP benchmark needs wrk on PATH (Debian and Homebrew both call it wrk).")
    features = json.dumps(list(FEATURES))
    found = bench.medians(
        plain=partial(load, bench, start_ours),
        bare=partial(load, bench, partial(start_peer, "bare_server.py")),
        features=partial(load, bench, start_ours, context=features),
        fastapi=partial(load, bench, partial(start_peer, "fastapi_server.py"), context=features),
        capped=partial(load, bench, start_ours, frequency_cap='{ views = 3, per = "1d" }'),
    )
    (plain, _), (rate, p99), name = found["plain"], found["features"], "FastAPI + Vowpal Wabbit"
    yield compared("`/v1/decide`", "requests/s", plain, found["bare"][0], "The bare server", 0.8)
    yield compared("The same with five features", "requests/s", rate, plain, "Without", 0.8)
    yield compared("The same with five features", "requests/s", rate, found["fastapi"][0], name, 5)
    yield compared("The same, p99", "ms", p99, found["fastapi"][1], name, 2, lower_is_better=True)
    yield compared("`/v1/decide` with a frequency cap", "requests/s", found["capped"][0], plain, "Without", 0.5)
