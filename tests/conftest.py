"""Fixtures for real servers and real data, and the rule that CI may not skip."""

import os
import uuid

import pytest

from tests.support.cluster import Cluster
from tests.support.servers import Kafka, Redis, RedisCluster, Unavailable
from tests.support.servers.programs import ROOT
from tests.support.traffic import ARMS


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


@pytest.fixture(scope="session")
def redis_cluster():
    """Three primaries that all tests share."""
    with RedisCluster() as servers:
        yield servers


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture(scope="session")
def data():
    path = ROOT.parent / "shared" / "data"
    if not path.is_dir():
        pytest.skip("put the public data sets in ../shared/data (see docs/testing.md)")
    return path


@pytest.fixture
def cluster(kafka, redis, namespace, tmp_path):
    with Cluster(kafka.address, redis.url, namespace, tmp_path) as opened:
        yield opened


@pytest.fixture
def ads(cluster):
    """With the experiment `ads`, of three arms."""
    cluster.apply(ads={"arms": ARMS})
    return cluster


@pytest.fixture
def own_redis():
    """One that the test may flush, fill and kill. It keeps only the snapshots that the test asks for."""
    with Redis("--appendonly", "no") as server:
        yield server


@pytest.fixture
def ads_on_own_redis(kafka, own_redis, namespace, tmp_path):
    with Cluster(kafka.address, own_redis.url, namespace, tmp_path) as opened:
        opened.apply(ads={"arms": ARMS})
        yield opened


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
