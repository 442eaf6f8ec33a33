"""Checks that the workers keep up, and can use what they read."""

from collections import Counter
from collections.abc import Iterator

from monitoring.doctor.findings import Finding
from monitoring.report.shortfall import forgotten_notice, stalled_notice
from optimizer.events.rejections import origin_of, read_rejections
from optimizer.services import Services
from optimizer.stream.progress import Progress, describe_losses

HIGH_LAG = 100_000
# How many of each partition's latest records are looked at for rejections, and the fewest that say anything.
LATEST_RECORDS = 1000
FEWEST_RECORDS = 10
MANY_REJECTED = 0.05
MOST_REJECTED = 0.5


def check_progress(services: Services) -> Iterator[Finding]:
    progress = services.progress()
    if losses := progress.losses():
        advice = "To go on without them, run `adbandit optimize --accept-loss` once."
        yield "problem", f"{describe_losses(losses)} {advice}"
    if notice := forgotten_notice(progress):
        yield "problem", notice
    lag = sum(progress.lags.values())
    if lag > HIGH_LAG or stalled_notice(progress, services.clock()):
        yield "warning", f"The lag is {lag:,} records. Start a worker, or another one: `adbandit optimize`."
    else:
        yield "ok", f"The lag is {lag:,} records."
    yield from _check_rejections(services, progress)


def _check_rejections(services: Services, progress: Progress) -> Iterator[Finding]:
    """Only the latest records count: a long healthy past must not hide a broken sender, nor a mended one linger."""
    latest = {
        p: range(max(progress.starts[p], progress.learned(p) - LATEST_RECORDS), progress.learned(p))
        for p in progress.partitions
    }
    newest = read_rejections(services.log, services.topics.rejected, last=LATEST_RECORDS * len(latest))
    rejections = [rejection for rejection in newest if rejection.offset in latest.get(origin_of(rejection), ())]
    for topic, source in dict.fromkeys((p.topic, p.source) for p in latest):
        mine = {p for p in latest if (p.topic, p.source) == (topic, source)}
        records = sum(len(latest[p]) for p in mine)
        reasons = Counter(rejection.reason for rejection in rejections if origin_of(rejection) in mine)
        if records >= FEWEST_RECORDS and reasons.total() > MANY_REJECTED * records:
            yield (
                "problem" if reasons.total() > MOST_REJECTED * records else "warning",
                f"{reasons.total():,} of the latest {records:,} records of {topic} were rejected, most of them as "
                f"{reasons.most_common(1)[0][0]}. `adbandit rejected` shows why.",
            )
