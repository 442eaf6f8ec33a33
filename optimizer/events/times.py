"""Times as other programs write them. Each function returns epoch milliseconds, or raises ValueError."""

from datetime import UTC, datetime, tzinfo

from optimizer.limits import MIN_TS

_EPOCH = datetime.fromtimestamp(0, UTC)
_from_iso = datetime.fromisoformat


def text_to_ms(text: str, zone: tzinfo = UTC) -> int:
    """Reads ISO 8601, also with a space for the T or " UTC" for the Z. `zone` is for a time that names none."""
    moment = _from_iso(text.replace(" UTC", "Z"))
    # This takes half the time of `timestamp()`, and a source does it for every record.
    since = (moment if moment.tzinfo else moment.replace(tzinfo=zone)) - _EPOCH
    return since.days * 86_400_000 + since.seconds * 1000 + since.microseconds // 1000


def epoch_to_ms(number: float) -> int:
    """Its size tells seconds from milli-, micro- and nanoseconds, for any time after 1973."""
    if not 0 <= number < MIN_TS * 10**9:
        raise ValueError(number)
    if number < MIN_TS:
        return round(number * 1000)
    while number >= MIN_TS * 1000:
        number //= 1000
    return round(number)
