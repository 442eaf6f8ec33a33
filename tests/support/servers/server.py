"""What every test server shares: a port, a directory, and a life of starts, stops and kills."""

import atexit
import random
import shutil
import socket
import tempfile
import time
from pathlib import Path

from tests.support.servers.programs import CACHE
from tests.support.servers.runners import Container, LocalProcess, docker_engine

START_SECONDS = 120

# Below the ephemeral range, so that no outgoing connection takes the port of a server that is down.
_candidate_ports = iter(random.SystemRandom().sample(range(15_000, 32_000), 17_000))


def free_port():
    """A loopback port that is free now, and that this process has not handed out before."""
    for port in _candidate_ports:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise RuntimeError("no free port is left")


def wait_until(condition, what):
    deadline = time.monotonic() + START_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise RuntimeError(f"Gave up waiting until {what}")
        time.sleep(0.05)
    return result


class Started:
    """Runs between `with` and its end."""

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()


class Group(Started):
    """Servers that work together. A subclass gives `nodes`, and may give `join()`."""

    nodes: list

    def start(self):
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.start()
        self.join()
        return self

    def join(self):
        """Runs once every node answers."""

    def close(self):
        for node in self.nodes:
            node.close()


class Server(Started):
    """A subclass gives `image`, `command()` and `answers()`.

    After `stop()` or `kill()`, `start()` comes back on the same port with the same data.
    Leaving the `with` block, or `close()`, deletes the data.
    """

    image: str

    def __init__(self):
        self.in_container = docker_engine() is not None
        self.bind_host = "0.0.0.0" if self.in_container else "127.0.0.1"
        self.port = free_port()
        self.published_ports = [self.port]
        # Docker Desktop on Linux shares only the home directory with its containers.
        parent = CACHE if self.in_container and docker_engine().is_desktop else Path(tempfile.gettempdir())
        parent.mkdir(exist_ok=True)
        self.directory = Path(tempfile.mkdtemp(prefix=f"adbandit-{type(self).__name__.lower()}-", dir=parent)).resolve()
        self.runner = None
        atexit.register(self.close)

    def on_host_network(self):
        """For a server that must reach others on loopback, which a container with published ports cannot."""
        self.in_container = self.in_container and docker_engine().shares_loopback
        self.published_ports, self.bind_host = [], "127.0.0.1"
        return self

    def command(self):
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    def start(self):
        """Returns once the server answers. Does nothing to one that is running."""
        self.launch()
        self._wait_for_answer()
        return self

    def launch(self):
        """Starts it without waiting, for servers that answer only once their peers are up."""
        if self.runner and self.runner.running():
            return
        self.kill()
        command = [str(word) for word in self.command()]
        if self.in_container:
            self.runner = Container(command, self.directory, self.image, self.published_ports)
        else:
            self.runner = LocalProcess(command, self.directory)

    def stop(self):
        """SIGTERM, and waits for the exit."""
        if self.runner:
            self.runner.stop()
            self.runner = None

    def kill(self):
        """SIGKILL."""
        if self.runner:
            self.runner.kill()
            self.runner = None

    def close(self):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
        atexit.unregister(self.close)

    def _wait_for_answer(self):
        deadline = time.monotonic() + START_SECONDS
        while not self.answers():
            if not self.runner.running() or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{self.runner.output()[-4000:]}")
            time.sleep(0.02)
