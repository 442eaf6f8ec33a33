"""Runs slow calls away from the event loop, where they would hold up decisions."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from adbandit.api.replies import Refusal
from optimizer.errors import AdbanditError
from optimizer.experiments.errors import Conflict, Invalid, NotFound

MOST_WAITING = 64


class Executor:
    """One call at a time, with a bounded queue."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._room = asyncio.Semaphore(MOST_WAITING)

    async def run[T](self, call: Callable[[], T]) -> T:
        """Raises `Refusal` in place of the call's own errors."""
        if self._room.locked():
            raise Refusal.unavailable("Too many calls like this one are waiting")
        async with self._room:
            try:
                return await asyncio.wrap_future(self._thread.submit(call))
            except NotFound as error:
                raise Refusal(404, "not_found", str(error)) from None
            except Conflict as error:
                raise Refusal(409, "conflict", str(error)) from None
            except Invalid as error:
                raise Refusal(422, "invalid", str(error)) from None
            except AdbanditError as error:
                raise Refusal.unavailable(str(error)) from None
