"""The rules of a definition that its types do not express. Each function raises ValueError."""

from collections import Counter
from collections.abc import Iterable
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

from optimizer.encoding import encode
from optimizer.experiments.durations import parse_duration
from optimizer.experiments.errors import suggestion
from optimizer.experiments.experiment import Ad, Definition
from optimizer.experiments.source import Source, check_mapping

POLICY_NAMES = ("random", "greedy", "epsilon-greedy", "ucb", "ucb1", "thompson", "auto")
BASELINES = ("greedy",)
LONGEST_WINDOW = "365d"
LONGEST_USER_RULE = "90d"
MAX_DATA_BYTES = 4096
MAX_DATA_DEPTH = 32
MAX_URL_LENGTH = 2048
# `report --by` takes these or a feature, and its rows have the feature's name beside these columns.
REPORT_COLUMNS = ("day", "slot", "audience", "arm", "impressions", "clicks", "conversions", "value")


def check_definition(definition: Definition) -> None:
    _check_distinct("arms", definition.arms)
    _check_distinct("context", definition.context)
    if definition.policy not in POLICY_NAMES:
        known = ", ".join(policy for policy in POLICY_NAMES if policy not in BASELINES)
        raise ValueError(f"there is no policy {definition.policy!r}. Choose from {known}.")
    for key in ("window", "grace", "conversion_window"):
        _check_duration(key, getattr(definition, key), LONGEST_WINDOW)
    _check_duration("sticky", definition.sticky, LONGEST_USER_RULE)
    if definition.frequency_cap:
        _check_duration("frequency_cap.per", definition.frequency_cap.per, LONGEST_USER_RULE)
    if definition.min_share * len(definition.arms) > 1 + 1e-9:
        raise ValueError(f"`min_share` of {definition.min_share} for {len(definition.arms)} arms adds up to over 1")
    if taken := [feature for feature in definition.context if feature in REPORT_COLUMNS]:
        raise ValueError(f"`context`: the report has its own {taken[0]!r}, so give the feature another name")
    zone_named(definition.timezone)
    if definition.fallback in definition.arms:
        raise ValueError(f"`fallback`: {definition.fallback!r} is also in `arms`, but a fallback is not in the contest")
    _check_ads(definition)


def check_source(source: Source) -> None:
    check_mapping(source)
    zone_named(source.timezone)


def zone_named(name: str) -> ZoneInfo:
    try:
        # On Linux this is a zone too, but another on each machine.
        if name != "localtime":
            return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        pass
    hint = suggestion(name[:64], available_timezones() - {"localtime"}) or ' Write one like "Europe/Paris".'
    raise ValueError(f"`timezone`: there is no time zone {name[:64]!r}.{hint}")


def _check_distinct(key: str, names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"`{key}` lists {repeated[0]!r} twice")


def _check_duration(key: str, text: str | None, longest: str) -> None:
    if text is None:
        return
    try:
        length = parse_duration(text)
    except ValueError as error:
        raise ValueError(f"`{key}`: {error}") from None
    if not 0 < length <= parse_duration(longest):
        raise ValueError(f"`{key}` must be above zero and at most {longest}")


def _check_ads(definition: Definition) -> None:
    listed = set(definition.arms)
    for name, ad in definition.ads.items():
        if name == definition.fallback:
            if (ad.starts, ad.ends, ad.budget) != (None, None, None):
                raise ValueError(f"ad {name!r} is the fallback, which always runs: it takes no flight or budget")
        elif name not in listed:
            raise ValueError(f"`ads` has a table for {name!r}, which `arms` does not list.{suggestion(name, listed)}")
        _check_ad(f"ad {name!r}", ad)


def _check_ad(where: str, ad: Ad) -> None:
    if (size := len(encode(ad.data))) > MAX_DATA_BYTES:
        raise ValueError(f"{where}: `data` takes {size:,} bytes as JSON; the limit is {MAX_DATA_BYTES:,}")
    if _is_deeper(ad.data, MAX_DATA_DEPTH):
        raise ValueError(f"{where}: `data` is nested more than {MAX_DATA_DEPTH} levels deep")
    if ad.url is not None and not _is_web_address(ad.url):
        raise ValueError(
            f"{where}: `url` must be a whole http or https address, with no spaces and at most "
            f"{MAX_URL_LENGTH:,} characters"
        )
    if ad.starts and ad.ends and ad.ends <= ad.starts:
        raise ValueError(f"{where}: `ends` must be after `starts`")


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return not levels or any(_is_deeper(each, levels - 1) for each in inner)


def _is_web_address(url: str) -> bool:
    if len(url) > MAX_URL_LENGTH or " " in url or not url.isprintable():
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
