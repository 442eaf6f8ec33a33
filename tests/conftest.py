"""Fixtures for real servers and real data, and the rule that CI may not skip."""

import os
import uuid

import pytest

from tests.support.servers import Kafka, Redis, Unavailable
from tests.support.servers.programs import ROOT


@pytest.fixture(scope="session")
def kafka():
    """A broker that all tests share. To stop or kill one, start your own."""
    with Kafka() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    """A Redis that all tests share. To flush, fill or kill one, start your own."""
    with Redis() as server:
        yield server


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def data():
    path = ROOT.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("put the public data sets in ../shared/data (see docs/testing.md)")
    return path


def pytest_configure(config):
    config.addinivalue_line("markers", "docker: needs a Docker engine; the only tests that CI may skip")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, f"Skipped: {call.excinfo.value}")
    if not item.get_closest_marker("docker"):
        _refuse_skip_in_ci(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    report = yield
    _refuse_skip_in_ci(report)
    return report


def _refuse_skip_in_ci(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"With CI=true a skip is a failure. {report.longrepr[2]}"
