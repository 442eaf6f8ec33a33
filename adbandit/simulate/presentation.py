"""Results as a table and as a plot."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from rich import box
from rich.table import Table

from adbandit.simulate.comparison import Result
from monitoring.report.terminal import printable

CAPTION = "Regret: reward lost against always showing the best ad. Its mean, and percentiles of the runs."
# Plotly's own toolbar has a button that uploads the chart, so the buttons are listed here.
PLOT_CONFIG = {"displaylogo": False, "modeBarButtons": [["zoom2d", "pan2d", "resetScale2d", "toImage"]]}
PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Simulated regret · adbandit</title>
</head>
<body style="font-family: system-ui, sans-serif; color: #222; background: white">
<h1 style="font-size: 1.3rem">Reward lost against always showing the best ad</h1>
{plot}
</body>
</html>
"""


def table(results: Sequence[Result]) -> Table:
    rows = Table(box=box.SIMPLE_HEAD, caption=CAPTION, collapse_padding=True)
    rows.add_column("Scenario", overflow="fold")
    rows.add_column("Policy", overflow="fold")
    for heading in ("Regret", "± s.e.", "95th", "99th", "Of optimum", "Runs"):
        rows.add_column(heading, justify="right", no_wrap=True)
    for scenario, group in _by_scenario(results).items():
        summaries = [result.summary() for result in group]
        least = min(summary.regret for summary in summaries)
        for summary in summaries:
            figures = map(_figure, (summary.regret, summary.regret_se, summary.regret_p95, summary.regret_p99))
            rows.add_row(
                printable(scenario) if summary is summaries[0] else "",
                summary.policy,
                *figures,
                f"{summary.regret_share:.1%}",
                f"{summary.runs:,}",
                style="bold" if summary.regret == least else None,
            )
        rows.add_section()
    return rows


def write_plot(results: Sequence[Result], path: Path) -> None:
    """One HTML file that works offline, with a panel for each scenario."""
    from plotly.colors import qualitative
    from plotly.subplots import make_subplots

    groups = _by_scenario(results)
    policies = list(dict.fromkeys(result.policy for result in results))
    figure = make_subplots(len(groups), 1, subplot_titles=[escape(name, quote=False) for name in groups])
    for row, group in enumerate(groups.values(), 1):
        for result in group:
            figure.add_scatter(
                x=result.outcome.curve_visitors,
                y=result.outcome.curve_regret,
                name=result.policy,
                legendgroup=result.policy,
                showlegend=result is next(first for first in results if first.policy == result.policy),
                line_color=qualitative.D3[policies.index(result.policy) % len(qualitative.D3)],
                row=row,
                col=1,
            )
    figure.update_xaxes(title="Visitors").update_yaxes(title="Mean regret", rangemode="tozero")
    figure.update_layout(
        template="plotly_white",
        hovermode="x unified",
        legend={"orientation": "h", "yref": "container", "y": 1, "yanchor": "top"},
        margin={"l": 60, "r": 10},
        height=150 + 420 * len(groups),
    )
    path.write_text(PAGE.format(plot=figure.to_html(config=PLOT_CONFIG, full_html=False)), encoding="utf-8")


def _by_scenario(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.scenario, []).append(result)
    return groups


def _figure(number: float | None) -> str:
    if number is None:
        return "–"
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
