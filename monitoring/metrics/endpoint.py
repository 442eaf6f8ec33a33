"""A worker's /metrics, /health and /ready."""

import errno
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from optimizer.errors import AdbanditError

logger = logging.getLogger(__name__)

PORTS_TRIED = 100


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        """Scrapes and probes would fill the log."""


@contextmanager
def metrics_endpoint(
    registry: CollectorRegistry, probes: Mapping[str, Callable[[], bool]], host: str, port: int
) -> Iterator[None]:
    """`probes` maps a path to its check. Every other path gives the metrics."""
    metrics: WSGIApplication = make_wsgi_app(registry)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] not in probes:
            return metrics(environ, start_response)
        fine = probes[environ["PATH_INFO"]]()
        start_response("200 OK" if fine else "503 Service Unavailable", [("Content-Type", "text/plain")])
        return [b"ok\n" if fine else b"not working\n"]

    with _bind(application, host, port) as server:
        taken = f" (port {port} was taken)" if port not in (0, server.server_port) else ""
        logger.info("Metrics are at http://%s:%s/metrics%s", host, server.server_port, taken)
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def _bind(application: WSGIApplication, host: str, port: int) -> WSGIServer:
    """Takes the next free port, so that a second worker on this machine starts too."""
    for candidate in (*range(port, min(port + PORTS_TRIED, 2**16)), 0):
        try:
            return make_server(host, candidate, application, ThreadingWSGIServer, _Quiet)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise AdbanditError(f"Cannot serve metrics on {host}:{candidate}: {error.strerror}") from None
    raise AdbanditError(f"Cannot serve metrics: {host} has no free port.")
