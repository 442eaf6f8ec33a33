"""The two ways to run a server's command: as a local process, or in a container."""

import os
import subprocess
from contextlib import closing
from functools import cache
from pathlib import Path


@cache
def has_docker_engine():
    if os.environ.get("ADBANDIT_TEST_SERVERS") == "local":
        return False
    if not os.environ.get("DOCKER_HOST") and not Path("/var/run/docker.sock").exists():
        return False
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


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
            user=f"{os.getuid()}:{os.getgid()}",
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
