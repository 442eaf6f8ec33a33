"""Fills the templates. Everything is escaped, except our own scripts and styles."""

from dataclasses import dataclass
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitoring.page import assets, text
from monitoring.page.ad_charts import ad_charts, in_display_order
from monitoring.page.chart import leader
from monitoring.page.time_charts import time_charts
from monitoring.report import wording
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
    "percent": text.percent,
    "rate": text.rate,
    "sentence": text.sentence,
    "value": text.value,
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


def report_context(report: Report, timeline: Timeline) -> dict[str, object]:
    names = list(filter(text.reorders_text, (report.experiment, *(arm.arm for arm in report.arms))))
    return {
        "report": report,
        "say": partial(text.sentence, names=names),
        "leader": leader(report),
        "arms": in_display_order(report),
        "charts": [*ad_charts(report), *time_charts(report, timeline)] if report.impressions else [],
        "period": text.period(timeline.starts[0], timeline.ends[-1] - 1) if timeline.starts else None,
    }
