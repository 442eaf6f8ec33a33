"""Runs the command in a fork of a process that has already imported it, which saves about a second each time."""

import multiprocessing
import os
import subprocess
import tempfile
from pathlib import Path

from adbandit.cli.main import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "adbandit.cli.experiments",
        "adbandit.runtime.connect",
        "adbandit.runtime.worker",
        "monitoring.report.report",
        "optimizer.adapters.kafka.log",
        "optimizer.adapters.kafka.python_client",
        "optimizer.adapters.redis.store",
        "optimizer.experiments.operations",
    ]
)


def run_forked(command, env, timeout):
    """As `subprocess.run`, with the output captured as text."""
    with tempfile.TemporaryDirectory() as directory:
        outputs = Path(directory, "stdout"), Path(directory, "stderr")
        process = _FORKS.Process(target=_run, args=(command[1:], env, outputs))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"{command} took over {timeout} s"
        finally:
            process.kill()
        return subprocess.CompletedProcess(command, process.exitcode, *(path.read_text("utf-8") for path in outputs))


def _run(arguments, env, outputs):
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    main(arguments, "adbandit")
