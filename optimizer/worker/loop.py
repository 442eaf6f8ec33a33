"""Runs a worker's steps until it is stopped, waiting out servers that are away."""

from threading import Event
from typing import Protocol

import numpy as np

from optimizer.errors import Unavailable
from optimizer.services import Services
from optimizer.stream.outage import Outage
from optimizer.stream.topics import resume_topics
from optimizer.worker.drain import Drain
from optimizer.worker.step import StepResult, Worker

POLL_S = 0.1
FAILURES_BEFORE_LEAVING = 6


class Observer(Protocol):
    def stepped(self, result: StepResult) -> None: ...

    def stalled(self) -> None:
        """A server is away."""


def run(services: Services, observer: Observer, stop: Event, drain: bool = False, accept_loss: bool = False) -> None:
    worker = is_drained = None
    has_worked = False
    outage = Outage("Waiting for it.")
    try:
        while not stop.is_set():
            try:
                if worker is None:
                    if not has_worked:
                        resume_topics(services.log, services.topics)
                        is_drained = Drain(services) if drain else None
                    worker = Worker(services, np.random.default_rng(), accept_loss and not has_worked)
                result = worker.step(POLL_S)
                observer.stepped(result)
                if result.committed_at is not None:
                    has_worked = True
                    outage.ended("Working again.")
                if is_drained and is_drained(worker, result):
                    return
            except Unavailable as error:
                observer.stalled()
                stop.wait(outage.failed(error))
                # The fault may be ours alone, so let other workers have the partitions.
                if worker and outage.failures == FAILURES_BEFORE_LEAVING:
                    worker.close()
                    worker = None
    finally:
        if worker:
            worker.close()
