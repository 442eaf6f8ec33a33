"""Set-up that long-running commands share."""

import gc
import sys
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector

from monitoring.metrics.stored import StoredMetrics
from optimizer.services import Services


def process_registry(services: Services) -> CollectorRegistry:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(StoredMetrics(services))
    return registry


def report_readiness(registry: CollectorRegistry, is_ready: Callable[[], bool]) -> None:
    Gauge("adbandit_ready", "Whether this process can reach Kafka and Redis", registry=registry).set_function(is_ready)


def tune_interpreter() -> None:
    # A thread that has only a socket to serve should not wait 5 ms for one that is busy with a batch.
    sys.setswitchinterval(0.0005)
    # A batch is tens of thousands of short-lived objects, which the default thresholds scan again and again.
    # A much higher threshold would let the Kafka client's cyclic garbage pile up.
    gc.freeze()
    gc.set_threshold(10_000, 10, 10)
