"""The one check that every event passes before it counts, whether it comes from Kafka, over HTTP or from a resend."""

from collections.abc import Mapping

from optimizer.errors import Unusable
from optimizer.events.messages import Event, Impression, Totals
from optimizer.events.visitors import read_audience_field
from optimizer.experiments.experiment import UNCLAIMED, Experiment
from optimizer.limits import MIN_TS

FUTURE_LIMIT_MS = 86_400_000


def admit(event: Event, experiments: Mapping[str, Experiment], record_time: int, now_ms: int) -> Experiment:
    """Returns the event's experiment, or UNCLAIMED for a click or conversion that names none. Raises `Unusable`.

    The event is left with its `ts` filled in.
    """
    experiment = UNCLAIMED if event.experiment is None else experiments.get(event.experiment)
    if experiment is None:
        raise Unusable("unknown_experiment", f"`experiment`: there is no experiment named {event.experiment!r}")
    if (ts := event.ts) is None:
        # A decision that comes back late, as after an outage, was still shown when it was made.
        ts = (type(event) is Impression and event.decided_at) or record_time
    if not MIN_TS <= ts <= now_ms + FUTURE_LIMIT_MS:
        raise _bad_time(event, ts)
    if (event.source is None) is not (event.seq is None):
        raise Unusable("invalid_field", "`source` and `seq` go together")
    if type(event) is Impression:
        if event.arm not in experiment.codes:
            _refuse_arm(event.arm, experiment)
        if event.audience is not None:
            _check_audience(event.audience)
    elif type(event) is Totals:
        if event.arm not in experiment.codes:
            _refuse_arm(event.arm, experiment)
        _check_totals(event)
    event.ts = ts
    return experiment


def _refuse_arm(arm: str, experiment: Experiment) -> None:
    # A newer release may list ads in a way that this one cannot read.
    if not experiment.unsupported:
        raise Unusable("unknown_arm", f"`arm`: {experiment.name!r} has no arm named {arm!r}")


def _check_audience(audience: str) -> None:
    try:
        read_audience_field(audience)
    except ValueError:
        raise Unusable("invalid_field", "`audience` must be as the decision gave it, or left out") from None


def _check_totals(totals: Totals) -> None:
    if totals.source is None:
        raise Unusable("invalid_field", "Totals need `source` and `seq`, so that they count only once")
    if not totals.correction and min(totals.impressions, totals.clicks, totals.conversions) < 0:
        raise Unusable("invalid_field", "A count is negative, which only a `correction` may be")


def _bad_time(event: Event, ts: float) -> Unusable:
    field = "`ts`" if event.ts is not None else "There is no `ts`, and the record's timestamp"
    if event.ts is None and isinstance(event, Impression) and event.decided_at:
        field = "`decided_at`"
    problem = "is before 1973" if ts < MIN_TS else "is more than a day in the future"
    return Unusable("invalid_time", f"{field} {problem}: send epoch milliseconds")
