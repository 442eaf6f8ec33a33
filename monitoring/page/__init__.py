"""The report as a web page: one file that works offline, or served live."""

from monitoring.page.render import render_listing, render_live_report, render_problem, render_report

__all__ = ["render_listing", "render_live_report", "render_problem", "render_report"]
