"""A server process: the HTTP application on a socket, alone or with the embedded demo behind it."""

import logging
import os
import secrets
import signal
import socket
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from threading import Event, Thread

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.registry import Collector

from adbandit.api.app import Application
from adbandit.api.delivery import Delivery
from adbandit.api.guard import Guard
from adbandit.api.links import Links
from adbandit.api.live import Live
from adbandit.api.sample import sample_routes
from adbandit.runtime.connect import connect
from adbandit.runtime.connection import LimitedConnection
from adbandit.runtime.demo import create_experiment, describe_replay
from adbandit.runtime.process import report_readiness, tune_interpreter
from adbandit.runtime.settings import Settings
from adbandit.runtime.supervisor import SiblingMetrics, Supervisor
from monitoring.metrics.stored import StoredMetrics
from monitoring.metrics.worker import WorkerMetrics
from monitoring.report.report import Report
from optimizer.errors import AdbanditError
from optimizer.services import Services
from optimizer.worker import loop
from producer.replay import Replay

logger = logging.getLogger(__name__)

DEMO_VISITORS_PER_SECOND = 100
DEMO_HOLDOUT = 0.1
SHUTDOWN_S = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise AdbanditError(f"Cannot listen on {host}:{port}: {error.strerror}. See --host and --port.") from None


def run_servers(settings: Settings, guard: Guard, listener: socket.socket, processes: int) -> None:
    links = Links.configured(os.environ.get("ADBANDIT_PUBLIC_URL"), os.environ.get("ADBANDIT_SECRET"))

    def serve(supervisor: Connection | None) -> None:
        with connect(settings) as services:
            own = CollectorRegistry()
            delivery = Delivery(services, own, links)
            metrics = _scraped(services, delivery.live, own, supervisor)
            _run(Application(services, delivery, guard, metrics), delivery.live, listener)

    logger.info("Serving at %s/", _address_of(listener))
    if processes == 1:
        serve(None)
    else:
        Supervisor(serve).run(processes)


def serve_demo(
    services: Services, guard: Guard, listener: socket.socket, replay: Replay, policy: str, in_flight: int | None
) -> None:
    experiment = create_experiment(services, replay, policy, DEMO_HOLDOUT)
    stop, worker_metrics, own = Event(), WorkerMetrics(), CollectorRegistry()
    own.register(worker_metrics)

    def send_traffic() -> None:
        rate = None if replay.recorded else DEMO_VISITORS_PER_SECOND
        while not stop.is_set():
            for _ in replay.send(services, experiment, in_flight, rate):
                if stop.is_set():
                    break
            # Each pass over a matrix is a new crowd, but a log would only repeat itself.
            if replay.recorded:
                return

    def describe(report: Report) -> None:
        if report.experiment == experiment.name:
            describe_replay(report, replay)

    address, delivery = _address_of(listener), Delivery(services, own, Links("", [secrets.token_hex()]))
    metrics, sample = _scraped(services, delivery.live, own), sample_routes(services, delivery, address)
    application = Application(services, delivery, guard, metrics, describe, sample)
    # `replace` gives the worker a catalog of its own.
    worker = Thread(target=loop.run, args=(replace(services), worker_metrics, stop))
    threads = Thread(target=send_traffic, daemon=True), worker
    for thread in threads:
        thread.start()
    try:
        logger.info("Serving at %s/ and a sample page with ads to click at %s/sample", address, address)
        _run(application, delivery.live, listener)
    finally:
        stop.set()
        for thread in threads:
            thread.join(SHUTDOWN_S)


def _scraped(services: Services, live: Live, own: CollectorRegistry, supervisor: Connection | None = None) -> Collector:
    """What /metrics shows: the stored counts once, and the `own` metrics of each process behind the port."""
    ProcessCollector(registry=own)
    report_readiness(own, lambda: live.is_fresh)
    scraped = CollectorRegistry()
    scraped.register(SiblingMetrics(own, supervisor) if supervisor else own)
    scraped.register(StoredMetrics(services))
    return scraped


def _address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _run(application: Application, live: Live, listener: socket.socket) -> None:
    config = uvicorn.Config(
        application,
        http=LimitedConnection,
        lifespan="on",
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=SHUTDOWN_S,
    )
    tune_interpreter()
    # uvicorn raises the signal again once it has shut down, which would skip our own clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
    if live.failure:
        raise live.failure
