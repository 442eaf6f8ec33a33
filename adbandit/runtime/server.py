"""A server process: the HTTP application on a socket, alone or with the embedded demo behind it."""

import logging
import signal
import socket
from contextlib import suppress
from dataclasses import replace
from threading import Event, Thread

import uvicorn

from adbandit.api.app import Application
from adbandit.api.guard import Guard
from adbandit.runtime.demo import create_experiment
from adbandit.runtime.process import process_registry, report_readiness, tune_interpreter
from monitoring.metrics.worker import WorkerMetrics
from optimizer.errors import AdbanditError
from optimizer.services import Services
from optimizer.worker import loop
from producer.replay import Traffic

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


def run_server(services: Services, guard: Guard, listener: socket.socket, worker: WorkerMetrics | None = None) -> None:
    """`worker` is given when one runs in this process."""
    registry = process_registry(services)
    application = Application(services, guard, registry)
    report_readiness(registry, lambda: application.live.is_fresh)
    if worker:
        registry.register(worker)
    config = uvicorn.Config(
        application,
        lifespan="on",
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level="warning",
        timeout_graceful_shutdown=SHUTDOWN_S,
    )
    host, port = listener.getsockname()[:2]
    logger.info("Serving at http://%s:%s/", f"[{host}]" if ":" in host else host, port)
    tune_interpreter()
    # uvicorn raises the signal again once it has shut down, which would skip our own clean-up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def serve_demo(
    services: Services, guard: Guard, listener: socket.socket, traffic: Traffic, policy: str, in_flight: int | None
) -> None:
    experiment = create_experiment(services, traffic, policy, DEMO_HOLDOUT)
    stop, metrics = Event(), WorkerMetrics()

    def send_traffic() -> None:
        rate = None if traffic.recorded else DEMO_VISITORS_PER_SECOND
        while not stop.is_set():
            for _ in traffic.replay(services, experiment, in_flight, rate):
                if stop.is_set():
                    break
            # Each pass over a matrix is a new crowd, but a log would only repeat itself.
            if traffic.recorded:
                return

    # `replace` gives the worker a catalog of its own.
    threads = Thread(target=send_traffic, daemon=True), Thread(target=loop.run, args=(replace(services), metrics, stop))
    for thread in threads:
        thread.start()
    try:
        run_server(services, guard, listener, metrics)
    finally:
        stop.set()
        for thread in threads:
            thread.join(SHUTDOWN_S)
