"""Tells a draining worker when it may stop."""

from optimizer.services import Services
from optimizer.stream.progress import Progress
from optimizer.stream.scan import partitions_of
from optimizer.worker.step import StepResult, Worker


class Drain:
    """Done once the whole group has learned and answered all that the log held at the start."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._target = services.log.ends(partitions_of(services.log, *services.topics.events))

    def __call__(self, worker: Worker, result: StepResult) -> bool:
        upkeep = worker.upkeep
        if upkeep.sweeping:
            return False
        reached = all(offset >= self._target.get(p, 0) for p, offset in upkeep.published.items())
        if result.lag is None:
            # Only a check can step over a trailing transaction marker.
            if reached or not result.records:
                upkeep.check_soon()
            return False
        if not reached:
            return False
        upkeep.commit_group(wait=True)
        progress = Progress.measure(self._services)
        return all(
            min(progress.stored.learned.get(p, -1), progress.group.get(p, progress.starts[p])) >= self._target.get(p, 0)
            for p in progress.partitions
        )
