"""Runs the command in a fork of a process that has already imported it, which saves over a second each time."""

import multiprocessing
import os
import signal
import subprocess
from contextlib import suppress
from multiprocessing.connection import wait
from threading import Lock

from adbandit.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "adbandit.cli.experiments",
        "adbandit.runtime.connect",
        "adbandit.runtime.server",
        "adbandit.runtime.worker",
        "monitoring.report.report",
        "optimizer.adapters.kafka.log",
        "optimizer.adapters.kafka.python_client",
        "optimizer.adapters.redis.store",
        "optimizer.experiments.operations",
    ]
)
# Starting a process polls all the others, and of two threads that poll one at once, one gets a wrong exit code.
_POLLING = Lock()


class Forked:
    """Passes for a `subprocess.Popen` of adbandit, whose output is appended to files."""

    def __init__(self, arguments, env, stdout, stderr):
        self.args = arguments
        stdout.touch()
        stderr.touch()
        self._process = _FORKS.Process(target=_run, args=(arguments, env, stdout, stderr))
        with _POLLING:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _POLLING:
            return self._process.exitcode

    def wait(self, timeout=None):
        if self.poll() is None and not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            if self.poll() is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, env, *outputs):
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    main(arguments, "adbandit")
