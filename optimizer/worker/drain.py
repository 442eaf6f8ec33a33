"""Tells a draining worker when it may stop."""

from optimizer.services import Services
from optimizer.stream.progress import ask_log
from optimizer.worker.step import StepResult, Worker


class Drain:
    """Done once the whole group has learned and answered all that the log held at the start."""

    def __init__(self, services: Services) -> None:
        self._services = services
        services.catalog.sync()
        self._target = ask_log(services.log.ends, services.partitions())

    def __call__(self, worker: Worker, result: StepResult) -> bool:
        upkeep = worker.upkeep
        if upkeep.sweeping:
            return False
        reached = all(offset >= self._target.get(p, 0) for p, offset in upkeep.finished.items())
        if result.lag is None:
            # Only a check can step over a trailing transaction marker.
            if reached or not result.records:
                upkeep.check_soon()
            return False
        if not reached:
            return False
        upkeep.commit_group(wait=True)
        progress = self._services.progress()
        return progress.stored.shards > 0 and all(
            p in progress.stored.learned
            and progress.learned(p) >= (target := self._target.get(p, 0))
            and (p.source or progress.group.get(p, progress.starts[p]) >= target)
            for p in progress.partitions
        )
