"""Results as a table and as a plot."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from rich import box
from rich.table import Table

from adbandit.simulate.comparison import Result
from monitoring.report.terminal import printable


def table(results: Sequence[Result]) -> Table:
    rows = Table(box=box.SIMPLE_HEAD, caption="Regret: reward lost against always showing the best ad.")
    rows.add_column("Scenario", overflow="fold")
    rows.add_column("Policy", no_wrap=True)
    for heading in ("Regret", "± s.e.", "95th pct", "Of optimum", "Runs"):
        rows.add_column(heading, justify="right", no_wrap=True)
    for scenario, group in _by_scenario(results).items():
        summaries = [result.summary() for result in group]
        least = min(summary.regret for summary in summaries)
        for summary in summaries:
            figures = map(_figure, (summary.regret, summary.regret_se, summary.regret_p95))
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
                showlegend=row == 1,
                line_color=qualitative.D3[policies.index(result.policy)],
                row=row,
                col=1,
            )
    figure.update_xaxes(title="Visitors").update_yaxes(title="Mean regret", rangemode="tozero")
    figure.update_layout(
        title="Reward lost against always showing the best ad",
        template="plotly_white",
        hovermode="x unified",
        height=150 + 420 * len(groups),
    )
    figure.write_html(path, config={"displaylogo": False})


def _by_scenario(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.scenario, []).append(result)
    return groups


def _figure(number: float | None) -> str:
    if number is None:
        return "–"
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
