"""Fills the templates. Everything is escaped, except our own scripts and styles."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import partial
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitoring.page import assets, text
from monitoring.page.ad_charts import ad_charts, in_display_order
from monitoring.page.chart import is_stopped, leader
from monitoring.page.tables import day_tables, grids
from monitoring.page.time_charts import time_charts
from monitoring.report import figures, wording
from monitoring.report.breakdown import breakdown
from monitoring.report.report import Report, Timeline
from optimizer.experiments.experiment import arm_code

_TEMPLATES = Environment(
    loader=PackageLoader("monitoring.page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"address": text.address, "assets": assets, "wording": wording}
_TEMPLATES.filters |= {
    "code": arm_code,
    "grouped": "{:,}".format,
    "local": text.local,
    "moment": text.moment,
    "money": figures.money,
    "percent": text.percent,
    "plain": text.plain,
    "rate": figures.rate,
    "sentence": text.sentence,
}


@dataclass
class Viewer:
    """Who is looking at a served page. `root` is the relative link from that page to the list of experiments."""

    root: str = "./"
    may_change: bool = False
    may_sign_in: bool = False
    signed_in: bool = False


def render_page(template: str, viewer: Viewer | None, **context: object) -> str:
    """With no `viewer`, the page is for a file."""
    return _TEMPLATES.get_template(template).render(viewer=viewer, **context)


def render_report(report: Report, timeline: Timeline) -> str:
    """One file that needs no network."""
    return render_page("report.html", None, **report_context(report, timeline))


def report_context(
    report: Report, timeline: Timeline, first: date | None = None, last: date | None = None
) -> dict[str, object]:
    """What report.html needs. `first` and `last` limit the part by day."""
    experiment, zone = timeline.experiment, ZoneInfo(timeline.experiment.definition.timezone)
    values = (value for audience in report.audiences for value in audience.context.values() if value)
    names = list(filter(text.reorders_text, (report.experiment, *experiment.arms, *values)))
    has_times = report.dated and timeline.starts
    return {
        "report": report,
        "experiment": experiment,
        "say": partial(text.sentence, names=names),
        "leader": leader(report),
        "arms": in_display_order(report),
        "held": [arm for arm in report.arms if is_stopped(arm) and arm.status != "retired"],
        "converts": report.conversions or report.maximises == "conversion",
        "valued": report.value or report.maximises == "value",
        "charts": [*ad_charts(report), *time_charts(report, timeline)] if report.impressions > 0 else [],
        "period": text.period(timeline.starts[0], timeline.ends[-1] - 1) if has_times else None,
        "grids": grids(report, timeline),
        "days": day_tables(breakdown(experiment, timeline.counts, "day", first, last)),
        "first": first,
        "last": last,
        "zone": zone,
        "ranges": text.ranges(datetime.now(zone).date()),
    }
