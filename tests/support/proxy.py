"""A loopback TCP proxy in front of a test's Redis, which can lose a script's reply."""

import socket
import threading
from contextlib import suppress


class ReplyDropper:
    def __init__(self, redis_port):
        self._redis_port = redis_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self.dropped = 0
        self._marker = None
        threading.Thread(target=self._accept, daemon=True).start()

    def drop_reply_to(self, marker):
        """Let the next request that holds these bytes run, then cut its connection in place of the reply."""
        self._marker = marker

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._redis_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = threading.Event()
            threading.Thread(target=self._forward, args=(client, server, doomed), daemon=True).start()
            while (reply := server.recv(1 << 16)) and not doomed.is_set():
                client.sendall(reply)
            self.dropped += doomed.is_set()
            client.shutdown(socket.SHUT_RDWR)

    def _forward(self, client, server, doomed):
        with suppress(OSError):
            while request := client.recv(1 << 20):
                if self._marker and self._marker in request:
                    self._marker = None
                    doomed.set()
                server.sendall(request)
            server.shutdown(socket.SHUT_RDWR)
