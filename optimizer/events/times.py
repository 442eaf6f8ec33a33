"""Times as other programs write them."""

from datetime import UTC, datetime, tzinfo


def text_to_ms(text: str, zone: tzinfo = UTC) -> int:
    """Reads ISO 8601, also with a space for the T or " UTC" for the Z. Raises ValueError."""
    return datetime_to_ms(datetime.fromisoformat(text.replace(" UTC", "Z")), zone)


def datetime_to_ms(moment: datetime, zone: tzinfo = UTC) -> int:
    """`zone` is for a time that names none."""
    return round((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp() * 1000)
