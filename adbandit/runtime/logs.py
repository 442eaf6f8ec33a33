"""The log, on standard error: as text, or as one JSON object a line."""

import json
import logging
import sys
from datetime import UTC, datetime


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logging(log_format: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO, force=True)
    # The clients log every retry. adbandit reports an outage once, in its own words.
    for client in ("kafka", "redis"):
        logging.getLogger(client).propagate = False
        logging.getLogger(client).handlers = [logging.NullHandler()]
    if log_format == "json":
        logging.root.handlers[0].setFormatter(_JsonLines())
        logging.captureWarnings(True)
        sys.excepthook = lambda *error: logging.critical("Stopped by an unexpected error", exc_info=error)


def current_log_format() -> str:
    return "json" if any(isinstance(handler.formatter, _JsonLines) for handler in logging.root.handlers) else "text"
