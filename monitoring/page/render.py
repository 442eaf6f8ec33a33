"""Fills the templates. Everything is escaped, except our own scripts and styles."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitoring.page import assets, text
from monitoring.page.ad_charts import ad_charts, in_display_order
from monitoring.page.chart import leader
from monitoring.page.time_charts import time_charts
from monitoring.report import wording
from monitoring.report.listing import Listed
from monitoring.report.report import Report, Timeline

_TEMPLATES = Environment(
    loader=PackageLoader("monitoring.page"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"assets": assets, "wording": wording}
_TEMPLATES.filters |= {
    "grouped": "{:,}".format,
    "percent": text.percent,
    "rate": text.rate,
    "with_code": text.with_code,
    "value": text.value,
}


def render_report(report: Report, timeline: Timeline) -> str:
    """One file that needs no network."""
    return _report(report, timeline, live=False)


def render_live_report(report: Report, timeline: Timeline) -> str:
    return _report(report, timeline, live=True)


def render_listing(experiments: list[Listed]) -> str:
    return _TEMPLATES.get_template("listing.html").render(experiments=experiments, live=True)


def render_problem(detail: str) -> str:
    """Stands in for a live report, and turns into it once there is one."""
    return _TEMPLATES.get_template("problem.html").render(detail=detail, live=True)


def _report(report: Report, timeline: Timeline, live: bool) -> str:
    return _TEMPLATES.get_template("report.html").render(
        report=report,
        leader=leader(report),
        arms=in_display_order(report),
        charts=[*ad_charts(report), *time_charts(report, timeline)] if report.impressions else [],
        period=text.period(timeline.starts[0], timeline.ends[-1] - 1) if timeline.starts else None,
        live=live,
    )
