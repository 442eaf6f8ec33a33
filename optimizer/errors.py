"""The failures that callers tell apart."""


class AdbanditError(Exception):
    """Something the user must fix. The message names the cause and is shown without a traceback."""


class Unavailable(AdbanditError):
    """Kafka or Redis cannot serve right now. The same call may work later."""


class CatalogLost(AdbanditError):
    """The topic of experiments was deleted or recreated. Workers and servers stop."""


class OutOfStep(Exception):
    """A worker's idea of its offsets is out of date, so it must reload them from the store."""


class Unusable(Exception):
    """One record cannot be used. `reason` is a fixed word for programs, `detail` a sentence for people."""

    def __init__(self, reason: str, detail: str, record: bytes | None = None) -> None:
        """`record` is what may be kept of it, where that is not the record itself."""
        super().__init__(detail)
        self.record = record
        self.reason = reason
        self.detail = detail
