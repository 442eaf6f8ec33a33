"""The report as a web page: one file that works offline, or served live among the pages that manage experiments."""

from monitoring.page.render import Viewer, render_page, render_report, report_context

__all__ = ["Viewer", "render_page", "render_report", "report_context"]
