"""A worker process: the loop, its metrics and its signals."""

import gc
import signal
from threading import Event

from prometheus_client import CollectorRegistry, ProcessCollector

from monitoring.metrics.endpoint import metrics_endpoint
from monitoring.metrics.stored import StoredMetrics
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
    metrics = WorkerMetrics(registry)
    collect_garbage_rarely()
    with metrics_endpoint(registry, lambda: metrics.ready, host, port):
        loop.run(services, metrics, stop, drain, accept_loss)


def process_registry(services: Services) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(StoredMetrics(services))
    return registry


def collect_garbage_rarely() -> None:
    """A batch is tens of thousands of short-lived objects, which the default thresholds scan again and again."""
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
