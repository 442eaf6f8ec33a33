"""Reads something from a server again and again in the background, and knows how that is going."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from optimizer.errors import AdbanditError
from optimizer.stream.outage import Outage

REFRESH_S = 0.25
STALE_AFTER_S = 1.5


class Refresher:
    def __init__(self, server: str, refresh: Callable[[], Awaitable[None]]) -> None:
        self._server, self._refresh = server, refresh
        self._outage = Outage("Deciding from what was last known.")
        # By the monotonic clock.
        self.fresh_until = -math.inf
        self._wake = asyncio.Event()
        self._next_round = asyncio.Event()
        self.first_read = asyncio.Event()

    @property
    def was_read(self) -> bool:
        return self.first_read.is_set()

    @property
    def is_away(self) -> bool:
        return self._outage.failures > 0

    async def refreshed(self, timeout: float) -> bool:
        """Refresh now. Returns whether that worked in time."""
        if self.is_away:
            return False
        self._wake.set()
        return await _happens(self._next_round, timeout) and not self.is_away

    async def run(self) -> None:
        while True:
            self._wake.clear()
            this_round, self._next_round = self._next_round, asyncio.Event()
            try:
                await self._refresh()
            except AdbanditError as error:
                self.fresh_until = -math.inf
                pause = self._outage.failed(error)
            else:
                self.fresh_until, pause = time.monotonic() + STALE_AFTER_S, REFRESH_S
                self.first_read.set()
                self._outage.ended(f"{self._server} is back.")
            this_round.set()
            await _happens(self._wake, pause)


async def _happens(event: asyncio.Event, timeout: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), timeout)
    return event.is_set()
