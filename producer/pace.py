"""How far a replay has got, and how fast it may go."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

# After a stall, a replay makes up for this much lost time and no more.
LONGEST_BURST_S = 1.0
SHORTEST_SLEEP_S = 0.01


@dataclass(frozen=True)
class Sending:
    """Iterating sends the rows, and yields how many are done so far."""

    # None if it never ends.
    rows: int | None
    progress: Iterator[int]
    # What to tell the user afterwards.
    summary: str

    def __iter__(self) -> Iterator[int]:
        return self.progress


class Pace:
    def __init__(self, per_second: float | None) -> None:
        self._rate = per_second
        self._next_due = time.monotonic()

    def allow(self, wanted: int, may_wait: bool = True) -> int:
        """How many may go now. With `may_wait`, it sleeps until that is at least one."""
        if self._rate is None or not wanted:
            return wanted
        if may_wait and (early := self._next_due - time.monotonic()) > 0:
            time.sleep(max(early, SHORTEST_SLEEP_S))
        now = time.monotonic()
        self._next_due = max(self._next_due, now - LONGEST_BURST_S)
        allowed = min(wanted, int((now - self._next_due) * self._rate) + 1) if now >= self._next_due else 0
        self._next_due += allowed / self._rate
        return allowed
