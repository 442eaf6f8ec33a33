"""The few kinds of panel that the dashboards are made of."""

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DashboardLinkType,
    DynamicConfigValue,
    FieldColorModeId,
    VariableRefresh,
    VariableSort,
)

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="prometheus")

# Legend → PromQL
Queries = dict[str, str]


def board(title: str, panels: list[stat.Panel | timeseries.Panel | bargauge.Panel]) -> dashboard.Dashboard:
    picker = (
        dashboard.QueryVariable("experiment")
        .label("Experiment")
        .datasource(DATASOURCE)
        .query("label_values(adbandit_cumulative_reward, experiment)")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_CASE_INSENSITIVE_ASC)
    )
    others = dashboard.DashboardLink("adbandit").type(DashboardLinkType.DASHBOARDS).tags(["adbandit"])
    # The SDK's default placement hides the link in a menu; Grafana's own is none.
    others.build().placement = None  # type: ignore[assignment]
    built = (
        dashboard.Dashboard(f"adbandit: {title}")
        .uid(f"adbandit-{title.lower()}")
        .tags(["adbandit"])
        .readonly()
        .time("now-15m", "now")
        .refresh("5s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(picker)
        .link(others.include_vars(True).keep_time(True))
    )
    for identifier, panel in enumerate(panels, start=1):
        built.with_panel(panel.id(identifier))
    return built


def number(title: str, query: str, unit: str, about: str) -> stat.Panel:
    panel = _filled(stat.Panel(), title, {title: query}, unit, about, instant=True)
    return (
        panel.span(6)
        .height(4)
        .color_mode(options.BigValueColorMode.NONE)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def bars(title: str, queries: Queries, unit: str, about: str) -> bargauge.Panel:
    panel = _filled(bargauge.Panel(), title, queries, unit, about, instant=True)
    return (
        panel.span(8)
        .height(10)
        .min(0)
        .orientation(options.VizOrientation.HORIZONTAL)
        .display_mode(options.BarGaugeDisplayMode.BASIC)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue"))
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def lines(title: str, queries: Queries, unit: str, about: str) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI)
    panel = _filled(timeseries.Panel(), title, queries, unit, about, instant=False)
    return (
        panel.span(12)
        .height(8)
        .axis_soft_min(0)
        .line_width(2)
        .show_points(options.VisibilityMode.NEVER)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend.placement(options.LegendPlacement.BOTTOM))
        .tooltip(tooltip.sort(options.SortOrder.DESCENDING))
    )


def stacked(panel: timeseries.Panel) -> timeseries.Panel:
    stacking = common.StackingConfig().mode(options.StackingMode.NORMAL)
    return panel.stacking(stacking).fill_opacity(70).line_width(0)


def banded(panel: timeseries.Panel, low: str, high: str) -> timeseries.Panel:
    """Shades the area between two series, in place of their lines."""
    no_line = DynamicConfigValue("custom.lineWidth", 0)
    shade = [DynamicConfigValue("custom.fillBelowTo", low), DynamicConfigValue("custom.fillOpacity", 15)]
    return (
        panel.color_scheme(dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("green"))
        .override_by_name(high, [no_line, *shade])
        .override_by_name(low, [no_line])
    )


def _filled[Panel: (stat.Panel, timeseries.Panel, bargauge.Panel)](
    panel: Panel, title: str, queries: Queries, unit: str, about: str, *, instant: bool
) -> Panel:
    panel.title(title).description(about).unit(unit).datasource(DATASOURCE)
    for index, (legend, promql) in enumerate(queries.items()):
        query = prometheus.Dataquery().ref_id(chr(ord("A") + index)).expr(promql).legend_format(legend)
        panel.with_target(query.instant() if instant else query.range())
    return panel
