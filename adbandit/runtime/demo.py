"""The whole pipeline in one process."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np

from adbandit.runtime.connect import connect, embedded
from adbandit.runtime.settings import Settings
from monitoring.report.report import Report, Timeline, fetch_report
from monitoring.report.wording import LOGGED
from optimizer.errors import AdbanditError
from optimizer.experiments.checks import check_definition
from optimizer.experiments.definitions import Document
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.experiments.operations import Operations
from optimizer.policies import POLICIES
from optimizer.services import Services
from optimizer.worker.drain import Drain
from optimizer.worker.loop import POLL_S
from optimizer.worker.step import Worker
from producer.replay import Replay

NAME = "demo"
VISITORS = 10_000
SECONDS_PER_VISITOR = 0.002


class VisitorClock:
    """Moves with the visitors and not with the machine's speed, so that a seed fixes the whole run."""

    def __init__(self) -> None:
        self._start = time.time() // 3600 * 3600
        self.visitors = 0

    def __call__(self) -> float:
        return self._start + self.visitors * SECONDS_PER_VISITOR


@contextmanager
def demo_services(servers: Settings | None, clock: Callable[[], float] = time.time) -> Iterator[Services]:
    """Embedded, or on the given servers in a namespace that is deleted afterwards."""
    if servers is None:
        with embedded(clock) as services:
            yield services
        return
    with connect(servers.in_namespace(f"adbandit-demo-{secrets.token_hex(6)}")) as services:
        # Both must answer before anything is created that would have to be deleted.
        services.store.health()
        services.fresh_catalog()
        try:
            yield services
        finally:
            services.log.delete(services.topics.names, services.topics.group)
            services.store.erase()


def create_experiment(services: Services, replay: Replay, policy: str, holdout: float = 0) -> Experiment:
    if policy not in POLICIES:
        raise AdbanditError(f"There is no policy {policy!r}. Choose from {', '.join(POLICIES)}.")
    valued = replay.recorded is not None and replay.recorded.has_value
    definition = Definition(
        replay.arms, policy, "value" if valued else "click", holdout=holdout, context=replay.features
    )
    try:
        check_definition(definition)
    except ValueError as error:
        raise AdbanditError(f"{error}.") from None
    Operations(services).apply(Document({NAME: definition}))
    return services.catalog.experiments[NAME]


def run_demo(
    replay: Replay,
    policy: str,
    in_flight: int | None,
    seed: int | None,
    servers: Settings | None,
    on_progress: Callable[[int], None],
) -> tuple[Report, Timeline]:
    clock = VisitorClock()
    timeout = POLL_S if servers else 0
    with demo_services(servers, time.time if servers or replay.recorded else clock) as services:
        experiment = create_experiment(services, replay, policy)
        with closing(Worker(services, np.random.default_rng(seed))) as worker:
            for clock.visitors in replay.send(services, experiment, in_flight):
                # A log comes faster than one step can learn it, and the embedded log keeps only so many records.
                if replay.recorded:
                    drain(services, worker, timeout)
                else:
                    worker.step(timeout)
                on_progress(clock.visitors)
            drain(services, worker, timeout)
        report, timeline = fetch_report(services, experiment)
    describe_replay(report, replay)
    if not replay.recorded:
        _use_true_even_split(report, timeline, sum(replay.column_totals) / len(replay.arms))
    return report, timeline


def drain(services: Services, worker: Worker, timeout: float) -> None:
    is_drained = Drain(services)
    while not is_drained(worker, worker.step(timeout)):
        pass


def describe_replay(report: Report, replay: Replay) -> None:
    """Adds what only the file knows to a report of its experiment, whether that is printed, saved or served."""
    report.file = replay.file_name
    # Visitors come in real time only while the demo is served.
    report.dated = "time" in replay.recorded.roles if replay.recorded else replay.unattended
    report.notices += replay.notices
    if replay.recorded:
        report.policy = LOGGED
        report.notices.append(
            "These counts are as the file logged them: no policy of ours chose these ads. "
            "For a log of impressions, `adbandit evaluate FILE` estimates what each policy would have earned."
        )


def _use_true_even_split(report: Report, timeline: Timeline, total: float) -> None:
    """A matrix knows what the report can only estimate."""
    shown = np.cumsum(list(map(sum, timeline.impressions)))
    timeline.cumulative_even_split = (total * shown / report.impressions).tolist()
    report.even_split_reward, report.no_gain = total, None


def hindsight(report: Report, replay: Replay) -> list[str]:
    """A matrix knows what every ad would have earned, so these need no estimate."""
    if not replay.column_totals:
        return []
    by_chance, best = sum(replay.column_totals) / len(replay.arms), max(replay.column_totals)
    gain = f" ({report.clicks / by_chance - 1:+.0%} for {report.policy})" if by_chance else ""
    return [
        f"{report.policy} earned {report.clicks:,} clicks from {report.impressions:,} visitors.",
        f"Random choice would average {by_chance:,.0f}{gain}.",
        f"The best ad in hindsight, {replay.arms[replay.column_totals.index(best)]}, would have earned {best:,}.",
    ]
