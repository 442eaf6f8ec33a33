"""What all charts share. Figures are plain Plotly JSON, since its Python classes are slow to import and fill."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from monitoring.report.report import ArmReport, Report

Json = dict[str, Any]

# These read on both themes. The style sheet gives the text its colour.
BEST, RIVAL, FAINT, GRID = "#0e8a79", "#8497b0", "rgba(132,151,176,0.55)", "rgba(132,151,176,0.18)"
INK, CLEAR = "#4a5565", "rgba(0,0,0,0)"
FONT = {"family": "system-ui, sans-serif", "size": 12, "color": INK}
HEIGHT = 320
AMOUNT_AXIS: Json = {"rangemode": "tozero", "separatethousands": True, "exponentformat": "none"}


@dataclass(frozen=True)
class Chart:
    """Without a figure, the caption says why. The legend is HTML, which wraps where Plotly's would not."""

    id: str
    title: str
    caption: str
    figure: Json | None = None
    legend: Sequence[tuple[str, str]] = ()


def figure(traces: list[Json], x: Json, y: Json, **layout: object) -> Json:
    # Fixed axes leave a finger free to scroll the page.
    axis = {"fixedrange": True, "automargin": True, "gridcolor": GRID, "zeroline": False, "linecolor": FAINT}
    shared = {
        "height": HEIGHT,
        "margin": {"l": 8, "r": 16, "t": 20, "b": 8},
        "font": FONT,
        "paper_bgcolor": CLEAR,
        "plot_bgcolor": CLEAR,
        "hoverlabel": {"bgcolor": "white", "bordercolor": FAINT, "font": FONT, "align": "left", "namelength": -1},
        "showlegend": False,
        "dragmode": False,
        "xaxis": axis | x,
        "yaxis": axis | {"ticklabelstandoff": 6} | y,
    }
    return {"data": traces, "layout": shared | layout}


def count_axis(highest: float) -> Json:
    """Plotly would otherwise offer half an impression."""
    return AMOUNT_AXIS | ({"dtick": 1} if highest < 6 else {})


def leader(report: Report) -> str | None:
    """The ad to pick out. Without a rival, none deserves it."""
    return report.best_arm if len(report.arms) > 1 else None


def is_stopped(arm: ArmReport) -> bool:
    """For a reason of its own. An ad that is ahead of its budget's pace only waits a moment."""
    return arm.not_served not in (None, "archived", "ahead_of_pace")


def most_shown(report: Report, limit: int) -> list[int]:
    """Positions in `report.arms`, with the best ad first and then the most shown."""
    arms, best = report.arms, leader(report)
    return sorted(range(len(arms)), key=lambda i: (arms[i].arm != best, -arms[i].impressions))[:limit]
