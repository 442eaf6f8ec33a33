"""A small schema registry on loopback, with TLS and a password. It answers as Confluent's does."""

import json
import ssl
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import unquote, urlsplit

import trustme

USER, PASSWORD = "ads", "p@ss:word"


class Registry(ThreadingHTTPServer):
    """While `outage` holds an HTTP status, that is the answer to everything, as from a proxy in front of it."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), _Handler)
        authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.ca_file = str(directory / "registry-ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"https://{USER}@{self.address}"
        # Each has its subject and version too. Its id is its place, from 1.
        self.schemas = []
        self.outage = None
        self.refused = 0

    def __enter__(self):
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def settings(self):
        """The environment in which adbandit can read it."""
        return {
            "ADBANDIT_SCHEMA_REGISTRY": self.url,
            "ADBANDIT_SCHEMA_REGISTRY_CA": self.ca_file,
            "ADBANDIT_SCHEMA_REGISTRY_PASSWORD": PASSWORD,
        }

    def register(self, subject, body):
        version = 1 + sum(known["subject"] == subject for known in self.schemas)
        self.schemas.append(body | {"id": len(self.schemas) + 1, "subject": subject, "version": version})
        return self.schemas[-1]

    def find(self, path):
        for known in self.schemas:
            if path in (f"/schemas/ids/{known['id']}", f"/subjects/{known['subject']}/versions/{known['version']}"):
                return 200, known
        return 404, {"error_code": 40403, "message": "Schema not found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(lambda: self.server.find(unquote(urlsplit(self.path).path)))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(lambda: (200, self.server.register(unquote(self.path.split("/")[2]), body)))

    def _answer(self, reply):
        if self.server.outage:
            self.server.refused += 1
            status, body = self.server.outage, "No upstream"
        elif self.headers["Authorization"] != f"Basic {b64encode(f'{USER}:{PASSWORD}'.encode()).decode()}":
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, body = reply()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        """Says nothing."""
