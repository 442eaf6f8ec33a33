"""Shares large flushes with a second process, since kafka-python's work for each record keeps one core busy."""

import gc
import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from optimizer.adapters.kafka.python_client import KafkaWriter
from optimizer.errors import AdbanditError, Unavailable
from optimizer.stream.access import KafkaAccess
from optimizer.stream.ports import Partition

LARGE_FLUSH = 5000
# Longer than the helper's own timeouts together.
PATIENCE_S = 40

Send = tuple[Partition, Sequence[bytes], bytes | None]


class PairedWriter:
    """The first large flush starts the helper, and later ones use it once it is ready."""

    def __init__(self, access: KafkaAccess, offload: float) -> None:
        self._access, self._offload = access, offload
        self._own = KafkaWriter(access)
        self._sends: list[Send] = []
        self._helper: _Helper | None = None

    def send(self, partition: Partition, values: Sequence[bytes], key: bytes | None = None) -> None:
        self._sends.append((partition, values, key))

    def flush(self) -> None:
        sends, self._sends = self._sends, []
        if sum(len(values) for _, values, _ in sends) >= LARGE_FLUSH and (helper := self._ready_helper()):
            self._share(sends, helper)
        else:
            _write(self._own, sends)

    def close(self) -> None:
        if self._helper:
            self._helper.close()
        self._helper, self._sends = None, []
        self._own.close()

    def _ready_helper(self) -> "_Helper | None":
        self._helper = self._helper or _Helper(self._access)
        return self._helper if self._helper.is_ready else None

    def _share(self, sends: list[Send], helper: "_Helper") -> None:
        kept = int(len(sends) * (1 - self._offload))
        try:
            helper.begin(sends[kept:])
            _write(self._own, sends[:kept])
            helper.finish()
        except BaseException:
            # An answer that is still to come must not pass for the next flush's.
            self.close()
            raise


class _Helper:
    def __init__(self, access: KafkaAccess) -> None:
        # Spawned, because a fork would copy the Kafka client's locks without its threads.
        context = multiprocessing.get_context("spawn")
        self._pipe, other_end = context.Pipe()
        self._process = context.Process(target=_write_for_parent, args=(other_end, access), daemon=True)
        self._process.start()
        other_end.close()
        self._has_started = False

    @property
    def is_ready(self) -> bool:
        if not self._has_started and self._pipe.poll():
            self._has_started = True
            # If the process has died, `finish` says so.
            with suppress(EOFError, OSError):
                self._pipe.recv()
        return self._has_started

    def begin(self, sends: list[Send]) -> None:
        with suppress(OSError):
            self._pipe.send(sends)

    def finish(self) -> None:
        failure: AdbanditError | None = Unavailable("The second sending process stopped")
        with suppress(EOFError, OSError):
            if self._pipe.poll(PATIENCE_S):
                failure = self._pipe.recv()
        if failure:
            raise failure

    def close(self) -> None:
        self._pipe.close()
        self._process.kill()
        self._process.join()


def _write(writer: KafkaWriter, sends: list[Send]) -> None:
    for send in sends:
        writer.send(*send)
    writer.flush()


def _write_for_parent(pipe: Any, access: KafkaAccess) -> None:
    """Ends when the pipe closes, which it does however the parent ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Each record's future lives until the flush, and the default threshold scans them again and again.
    gc.set_threshold(100_000)
    with closing(KafkaWriter(access)) as writer, suppress(EOFError, OSError):
        pipe.send(None)
        while True:
            try:
                _write(writer, pipe.recv())
            except AdbanditError as error:
                pipe.send(error)
            else:
                pipe.send(None)
