"""Says when the counts are short of the log, which the counts themselves cannot show."""

from optimizer.errors import AdbanditError
from optimizer.services import Services
from optimizer.stream.progress import Progress

STALLED_AFTER_S = 30


def shortfall_notices(services: Services) -> list[str]:
    try:
        progress = services.progress()
    except AdbanditError as error:
        return [f"Could not check that the counts are up to date. {error}"]
    notice = forgotten_notice(progress) or stalled_notice(progress, services.clock())
    return [notice] if notice else []


def forgotten_notice(progress: Progress) -> str | None:
    if not progress.forgotten:
        return None
    return (
        f"Redis lacks {progress.forgotten:,} records that workers had finished, so the counts are short. "
        "A running worker learns them again, and so does `adbandit rebuild`."
    )


def stalled_notice(progress: Progress, now: float) -> str | None:
    lags = progress.lags
    if not any(lag and now - progress.stored.watermarks.get(p, 0) > STALLED_AFTER_S for p, lag in lags.items()):
        return None
    return f"{sum(lags.values()):,} records on Kafka are not counted yet: the workers are stopped or behind."
