"""Paces retries while a server is away."""

import logging

logger = logging.getLogger(__name__)

FIRST_WAIT_S = 0.1
LONGEST_WAIT_S = 2.0


class Outage:
    """Logs the start of an outage once, and its end."""

    def __init__(self, consequence: str) -> None:
        self._consequence = consequence
        self.failures = 0

    def failed(self, error: Exception) -> float:
        """Returns how long to wait."""
        if not self.failures:
            logger.warning("%s. %s", str(error).rstrip("."), self._consequence)
        self.failures += 1
        return min(FIRST_WAIT_S * 2.0 ** min(self.failures - 1, 10), LONGEST_WAIT_S)

    def ended(self, message: str) -> None:
        if self.failures:
            logger.info(message)
        self.failures = 0
