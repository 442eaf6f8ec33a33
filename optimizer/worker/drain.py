"""Tells a draining worker when it may stop."""

from optimizer.scan import partitions_of
from optimizer.services import Services
from optimizer.worker.step import StepResult, Worker
from optimizer.worker.survey import Survey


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
        survey = Survey.take(self._services)
        return all(
            min(survey.stored.learned.get(p, -1), survey.group.get(p, survey.starts[p])) >= self._target.get(p, 0)
            for p in survey.partitions
        )
