"""`serve --workers N`: several server processes behind one port, kept alive, with one set of metrics.

Each process has a pipe to the supervisor. It sends its own metrics there and gets everyone's back, so it does not
matter which process a scrape reaches. A closed pipe tells either side that the other has died.
"""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from threading import Lock, Thread
from typing import cast

from prometheus_client import Metric
from prometheus_client.registry import Collector

from optimizer.errors import AdbanditError

logger = logging.getLogger(__name__)

EXCHANGE_S = 1
RESTART_PAUSE_S = 1
# The exit status of a process whose trouble another would meet too.
NEEDS_AN_OPERATOR = 78


class SiblingMetrics(Collector):
    """The `own` metrics of every process, told apart by the label `process`. A sum would fall when one restarts."""

    def __init__(self, own: Collector, supervisor: Connection) -> None:
        self._own, self._supervisor, self._one_exchange = own, supervisor, Lock()
        Thread(target=self._keep_exchanging, daemon=True).start()

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for number, families in sorted(self._exchange().items()):
            for family in families:
                samples = [s._replace(labels=s.labels | {"process": str(number)}) for s in family.samples]
                merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                merged[family.name].samples += samples
        yield from merged.values()

    def _exchange(self) -> dict[int, list[Metric]]:
        with self._one_exchange:
            self._supervisor.send(list(self._own.collect()))
            return cast(dict[int, list[Metric]], self._supervisor.recv())

    def _keep_exchanging(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._exchange()
                time.sleep(EXCHANGE_S)
        os.kill(os.getpid(), signal.SIGTERM)


class Supervisor:
    """Call `run` before any thread or connection exists, since the processes are forked."""

    def __init__(self, serve: Callable[[Connection], None]) -> None:
        if "fork" not in multiprocessing.get_all_start_methods():
            raise AdbanditError("--workers needs Linux or macOS. Here, run several servers on ports of their own.")
        self._serve = serve
        self._children: dict[Connection, tuple[int, BaseProcess]] = {}
        self._metrics: dict[int, list[Metric]] = {}

    def run(self, count: int) -> None:
        """Returns after SIGINT or SIGTERM, once every process has finished its requests."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with suppress(KeyboardInterrupt):
                for number in range(count):
                    self._start(number)
                while True:
                    for pipe in wait(list(self._children)):
                        self._answer(cast(Connection, pipe))
        finally:
            for _, process in self._children.values():
                process.terminate()
            for _, process in self._children.values():
                process.join()

    def _start(self, number: int) -> None:
        ours, theirs = multiprocessing.Pipe()
        process = multiprocessing.get_context("fork").Process(target=self._be_child, args=(theirs, ours))
        process.start()
        theirs.close()
        self._children[ours] = number, process

    def _be_child(self, pipe: Connection, other_end: Connection) -> None:
        for inherited in (other_end, *self._children):
            inherited.close()
        try:
            with suppress(KeyboardInterrupt):
                self._serve(pipe)
        except AdbanditError as error:
            logger.error("%s", error)
            raise SystemExit(NEEDS_AN_OPERATOR) from None

    def _answer(self, pipe: Connection) -> None:
        number, process = self._children[pipe]
        try:
            self._metrics[number] = pipe.recv()
            pipe.send(self._metrics)
        except EOFError, OSError:
            del self._children[pipe]
            process.join()
            if self._metrics.pop(number, None) is None or process.exitcode == NEEDS_AN_OPERATOR:
                raise AdbanditError(f"Server process {number} cannot run, so all have stopped.") from None
            logger.warning("Server process %d ended with status %s. Starting another.", number, process.exitcode)
            time.sleep(RESTART_PAUSE_S)
            self._start(number)
