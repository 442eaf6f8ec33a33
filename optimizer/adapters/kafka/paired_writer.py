"""Writes from two processes at once, since kafka-python's work for each record keeps one core busy."""

import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from optimizer.adapters.kafka.python_client import KafkaWriter
from optimizer.errors import AdbanditError, Unavailable
from optimizer.model.access import KafkaAccess
from optimizer.ports import Partition


class PairedWriter:
    """The first `send` after each flush goes to a second process."""

    def __init__(self, access: KafkaAccess) -> None:
        self._own = KafkaWriter(access)
        self._is_out = False
        # Spawned, because a fork would copy the Kafka client's locks without its threads.
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        context.Process(target=_write_for_parent, args=(other_end, access), daemon=True).start()
        other_end.close()

    def send(self, partition: Partition, values: Sequence[bytes], key: bytes | None = None) -> None:
        if self._is_out:
            self._own.send(partition, values, key)
            return
        self._is_out = True
        # If the process has died, `flush` says so.
        with suppress(OSError):
            self._pipe.send((partition, values, key))

    def flush(self) -> None:
        self._own.flush()
        if self._is_out:
            self._is_out = False
            try:
                failure = self._pipe.recv()
            except (EOFError, OSError):
                failure = Unavailable("The second sending process died")
            if failure:
                raise failure

    def close(self) -> None:
        self._pipe.close()
        self._own.close()


def _write_for_parent(pipe: Any, access: KafkaAccess) -> None:
    """Ends when the pipe closes, which it does however the parent ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with closing(KafkaWriter(access)) as writer, suppress(EOFError, OSError):
        while True:
            try:
                writer.send(*pipe.recv())
                writer.flush()
            except AdbanditError as error:
                pipe.send(error)
            else:
                pipe.send(None)
