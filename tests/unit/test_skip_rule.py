"""A missing program skips a test on a laptop, and fails it in CI."""

import os
import subprocess
import sys

import pytest

from tests.support.servers.programs import ROOT

TESTS = """
import pytest
from tests.support.servers import Redis

def test_without_its_program():
    Redis().start()

def test_plain_skip():
    pytest.skip("no reason")

@pytest.mark.docker
def test_without_an_engine():
    pytest.skip("no engine")
"""
NOTHING_FETCHED = """
from pathlib import Path
from tests.support.servers import programs

programs.CACHE = Path(__file__).parent
"""


@pytest.mark.parametrize(("ci", "summary"), [("", "3 skipped"), ("true", "2 failed, 1 skipped")])
def test_only_the_docker_test_may_skip_in_ci(tmp_path, ci, summary):
    (tmp_path / "test_example.py").write_text(TESTS)
    (tmp_path / "conftest.py").write_text(NOTHING_FETCHED)
    bare = {"CI": ci, "PATH": str(tmp_path), "PYTHONPATH": str(ROOT), "ADBANDIT_TEST_SERVERS": "local"}
    environment = os.environ | bare | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-ra", "-W", "ignore::DeprecationWarning"]
    output = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout
    assert f" {summary} in " in output
    assert "install redis-server" in output
