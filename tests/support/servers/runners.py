"""The two ways to run a server's command: as a local process, or in a container."""

import os
import subprocess
from contextlib import closing
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Engine:
    """What sets one Docker engine apart from another."""

    is_desktop: bool
    is_rootless: bool

    @classmethod
    def of(cls, info):
        """From what `docker info` says."""
        return cls("Docker Desktop" in info["OperatingSystem"], "name=rootless" in (info["SecurityOptions"] or ()))

    @property
    def shares_loopback(self):
        """The host network of the others is that of a virtual machine, or of a namespace of their own."""
        return not (self.is_desktop or self.is_rootless)

    @property
    def user(self):
        """Who may write to our directories. In a rootless engine, root is the user who runs it."""
        return "0:0" if self.is_rootless else f"{os.getuid()}:{os.getgid()}"


@cache
def docker_engine():
    """None if none answers. It may be named by DOCKER_HOST, or only by a Docker context."""
    if os.environ.get("ADBANDIT_TEST_SERVERS") == "local":
        return None
    import docker
    from testcontainers.core.docker_client import get_docker_host

    try:
        with closing(
            docker.from_env(timeout=5, environment={**os.environ, "DOCKER_HOST": get_docker_host()})
        ) as client:
            engine = Engine.of(client.info())
    except docker.errors.DockerException, OSError:
        return None
    if engine.is_desktop:
        # testcontainers mounts the engine's socket in a container, so it needs the path inside the virtual machine.
        os.environ.setdefault("TESTCONTAINERS_DOCKER_SOCKET_OVERRIDE", "/var/run/docker.sock")
    return engine


class LocalProcess:
    def __init__(self, command, directory):
        self._log = directory / "server.log"
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=directory, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT
            )
        self.pid = self._process.pid

    def running(self):
        return self._process.poll() is None

    def output(self):
        return self._log.read_text(errors="replace")

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def kill(self):
        self._process.kill()
        self._process.wait()


class Container:
    """Sees the server's directory under the same path, so one command serves both ways of running.

    With no ports to publish it joins the host's network, from where it can reach loopback.
    """

    def __init__(self, command, directory, image, ports):
        from testcontainers.core.container import DockerContainer

        self._container = DockerContainer(
            image,
            command=command[1:],
            volumes=[(str(directory), str(directory), "rw")],
            entrypoint=command[0],
            working_dir=str(directory),
            user=docker_engine().user,
            **({} if ports else {"network_mode": "host"}),
        )
        # with_bind_ports() can't name an interface, and would publish on all of them.
        self._container.ports = {str(port): ("127.0.0.1", port) for port in ports}
        self._wrapped = self._container.start().get_wrapped_container()

    def running(self):
        self._wrapped.reload()
        return self._wrapped.status in ("created", "running")

    def output(self):
        return self._wrapped.logs().decode(errors="replace")

    def stop(self):
        self._wrapped.stop(timeout=60)
        self.kill()

    def kill(self):
        self._container.stop(force=True)
