"""A worker process: the loop, its metrics and its signals."""

import signal
from threading import Event

from adbandit.runtime.process import process_registry, report_readiness, tune_interpreter
from monitoring.metrics.endpoint import metrics_endpoint
from monitoring.metrics.worker import WorkerMetrics
from optimizer.services import Services
from optimizer.worker import loop


def run_worker(services: Services, host: str, port: int, drain: bool, accept_loss: bool) -> None:
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    if drain:
        # A script that waits for the drain should hear of a wrong address, not hang on it.
        services.store.health()
        services.fresh_catalog()
    registry = process_registry(services)
    metrics = WorkerMetrics()
    registry.register(metrics)
    report_readiness(registry, metrics.is_ready)
    tune_interpreter()
    with metrics_endpoint(registry, {"/health": metrics.is_healthy, "/ready": metrics.is_ready}, host, port):
        loop.run(services, metrics, stop, drain, accept_loss)
