"""Hands records to Kafka in the background, so that no request waits on its client."""

import asyncio
from collections.abc import Callable
from contextlib import closing

from optimizer.errors import AdbanditError
from optimizer.stream.outage import Outage
from optimizer.stream.ports import Log
from optimizer.stream.topic_writer import TopicWriter


class Publisher:
    """Records that arrive while one batch is being acknowledged form the next.

    With `retries`, a batch that fails is kept and sent again, and only a full buffer or a stop loses records.
    """

    def __init__(
        self,
        log: Log,
        topic: str,
        capacity_bytes: int,
        linger_s: float,
        on_lost: Callable[[int], None],
        retries: bool = False,
    ) -> None:
        self._retries = retries
        self._writer = log.writer()
        self._topic_writer = TopicWriter(log, self._writer, topic)
        self._capacity, self._linger, self._on_lost = capacity_bytes, linger_s, on_lost
        self._topic, self._outage = topic, Outage(f"Records for {topic} are not being written.")
        self._queued: list[bytes] = []
        self._queued_bytes = 0
        self._delivered: asyncio.Future[bool] | None = None
        self._wake = asyncio.Event()
        self._stopping = False

    def submit(self, values: list[bytes]) -> asyncio.Future[bool] | None:
        """Resolves to whether Kafka acknowledged them all. None if the buffer is full."""
        size = self._queued_bytes + sum(map(len, values))
        if size > self._capacity:
            self._on_lost(len(values))
            return None
        self._queued += values
        self._queued_bytes = size
        if self._delivered is None:
            self._delivered = asyncio.get_running_loop().create_future()
            self._wake.set()
        return self._delivered

    def stop(self) -> None:
        """`run` returns once what is queued has been tried."""
        self._stopping = True
        self._wake.set()

    async def run(self) -> None:
        with closing(self._writer):
            while self._delivered or not self._stopping:
                await self._wake.wait()
                self._wake.clear()
                await asyncio.sleep(self._linger)
                values, delivered = self._queued, self._delivered
                self._queued, self._queued_bytes, self._delivered = [], 0, None
                if delivered:
                    delivered.set_result(await self._deliver(values))

    async def _deliver(self, values: list[bytes]) -> bool:
        while True:
            try:
                await asyncio.to_thread(self._write, values)
            except AdbanditError as error:
                pause = self._outage.failed(error)
                if self._stopping or not self._retries:
                    self._on_lost(len(values))
                    return False
                await asyncio.sleep(pause)
            else:
                self._outage.ended(f"Writing to {self._topic} again.")
                return True

    def _write(self, values: list[bytes]) -> None:
        self._topic_writer.send(values)
        self._writer.flush()
