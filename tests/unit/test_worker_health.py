"""A worker is healthy while it reads records or has none to read."""

import pytest

from monitoring.metrics.worker import STUCK_AFTER_S, WorkerMetrics
from optimizer.stream.ports import Partition
from optimizer.worker.step import StepResult

EVENTS = Partition("events", "id", 0)


@pytest.mark.parametrize(
    ("step", "is_healthy"),
    [
        (StepResult(records=5, committed_at=1, lag={EVENTS: 900}), True),
        (StepResult(committed_at=1, lag={EVENTS: 0}), True),
        (StepResult(committed_at=1, lag={}), True),
        (StepResult(committed_at=1, lag={EVENTS: 900}, is_restoring=True), True),
        (StepResult(committed_at=1, lag={EVENTS: 900}), False),
        (StepResult(), False),
    ],
    ids=["behind but reading", "idle", "spare", "restoring", "behind and not reading", "always out of step"],
)
def test_health_follows_progress(step, is_healthy):
    now = 0
    metrics = WorkerMetrics(lambda: now)
    while now <= STUCK_AFTER_S:
        metrics.stepped(step)
        now += 1
    assert metrics.is_healthy() == metrics.is_ready() == is_healthy
    now += STUCK_AFTER_S
    assert not metrics.is_healthy()
    metrics.stepped(StepResult(records=1, committed_at=1))
    assert metrics.is_ready()
