"""The charts that compare ads with each other."""

from collections.abc import Sequence

from monitoring.page import labels, text
from monitoring.page.chart import (
    BEST,
    FAINT,
    HEIGHT,
    RIVAL,
    Chart,
    Json,
    count_axis,
    figure,
    is_stopped,
    leader,
    most_shown,
)
from monitoring.report import wording
from monitoring.report.figures import money, rate
from monitoring.report.report import ArmReport, Report

MOST_CHARTED = 20
MOST_LABELLED = 12
ROW_HEIGHT = 22
LONGEST_UNDER_A_BAR = 10


def in_display_order(report: Report, limit: int | None = None) -> list[ArmReport]:
    """A few ads keep the user's order, so that a live page holds still. Many are ranked."""
    if len(report.arms) <= MOST_CHARTED:
        return report.arms
    return [report.arms[i] for i in most_shown(report, limit or len(report.arms))]


def ad_charts(report: Report) -> list[Chart]:
    arms = in_display_order(report, MOST_CHARTED)
    shown = [arm for arm in arms if arm.impressions > 0]
    charts = [_histogram(report, arms), _click_rates(report, shown)]
    return [*charts, _values(report, shown)] if report.maximises != "click" else charts


def _histogram(report: Report, arms: Sequence[ArmReport]) -> Chart:
    counts = [arm.impressions for arm in arms]
    caption = "Impressions so far."
    if left_out := len(report.arms) - len(arms):
        caption = (
            f"The top {len(arms)} of {len(report.arms):,} ads. The other {wording.counted(left_out, 'ad')} had "
            f"{text.percent(1 - sum(counts) / report.impressions)} of the impressions; the table lists them all."
        )
    details = [f"{wording.counted(arm.impressions, 'impression')}, {text.percent(arm.share)} of all" for arm in arms]
    bars = _marks(report, arms, details) | {
        "type": "bar",
        "text": [f"{count:,}" for count in counts],
        "textposition": "outside",
        "cliponaxis": False,
    }
    # Long names can only be read beside bars that lie flat.
    upright = max(len(arm.arm) for arm in arms) <= LONGEST_UNDER_A_BAR
    drawn = (_upright if upright else _flat)(bars, arms, counts)
    return Chart("shown", "How often each ad was shown", caption, drawn, _legend(report, arms))


def _upright(bars: Json, arms: Sequence[ArmReport], counts: list[int]) -> Json:
    # A count that is wider than its bar is hidden, except for the tallest, which has the room.
    tallest = counts.index(max(counts))
    on_top = {"x": tallest, "y": counts[tallest], "text": bars["text"][tallest], "yanchor": "bottom"}
    counted = ["" if i == tallest or len(arms) > MOST_LABELLED else label for i, label in enumerate(bars["text"])]
    return figure(
        [bars | {"x": list(range(len(arms))), "y": counts, "text": counted}],
        _name_axis(arms) | {"autotickangles": [0, -45, -90]},
        count_axis(max(counts)),
        height=_height(arms),
        bargap=0.5 if len(arms) < 5 else 0.2,
        uniformtext={"mode": "hide", "minsize": 9},
        annotations=[on_top | {"showarrow": False}],
    )


def _flat(bars: Json, arms: Sequence[ArmReport], lengths: Sequence[float]) -> Json:
    bars = bars | {"type": "bar", "orientation": "h", "x": lengths, "y": list(range(len(arms)))}
    bars |= {"textposition": "auto", "textangle": 0, "constraintext": "none"}
    bars["insidetextfont"] = {"color": ["white" if colour == BEST else "black" for colour in bars["marker"]["color"]]}
    # Each bar carries its own figure, so there is no scale.
    scale = {"visible": False, "rangemode": "tozero"}
    return figure([bars], scale, _row_axis(arms), height=_height(arms), bargap=0.3, hovermode="y")


def _click_rates(report: Report, arms: Sequence[ArmReport]) -> Chart:
    details = [f"{rate(arm.ctr)} ({rate(arm.ctr_low)} to {rate(arm.ctr_high)})" for arm in arms]
    dots = _marks(report, arms, details, size=10) | {
        "type": "scatter",
        "mode": "markers",
        "x": [arm.ctr for arm in arms],
        "y": list(range(len(arms))),
        "cliponaxis": False,
        "error_x": {
            "array": [max(arm.ctr_high - arm.ctr, 0) for arm in arms],
            "arrayminus": [arm.ctr - arm.ctr_low for arm in arms],
            "color": RIVAL,
            "width": 0,
        },
    }
    # The interval of an ad that was hardly shown would squeeze all the others into a corner.
    widest, surest = max(arm.ctr_high for arm in arms), max(arms, key=lambda arm: arm.impressions)
    essential = (arm.ctr_high if arm.arm == report.best_arm else arm.ctr for arm in arms)
    edge = 1.04 * max(min(widest, 2.5 * surest.ctr_high), *essential)
    caption = "Each line is a 95% interval: the less an ad was shown, the longer it is."
    if len(report.arms) > MOST_CHARTED:
        caption = f"The top ads. {caption}"
    if edge < widest:
        caption += " Some run past the edge."
    rates = {"range": [0, edge], "tickformat": "~%" if edge > 0.1 else ".3~%", "nticks": 5, "tickangle": 0}
    drawn = figure([dots], rates, _row_axis(arms), height=_height(arms), hovermode="y")
    return Chart("rates", "Click rate", caption, drawn)


def _values(report: Report, arms: Sequence[ArmReport]) -> Chart:
    values = [1000 * arm.reward / arm.impressions for arm in arms]
    amounts = [money(value) for value in values]
    bars = _marks(report, arms, [f"{amount} per 1,000 impressions" for amount in amounts])
    drawn = _flat(bars | {"text": amounts, "cliponaxis": False}, arms, values)
    reward = wording.rewards(report)
    caption = f"This experiment maximises {reward}, so the best ad need not have the best click rate."
    return Chart("values", f"{reward.capitalize()} per 1,000 impressions", caption, drawn)


def _marks(report: Report, arms: Sequence[ArmReport], details: Sequence[str], **marker: object) -> Json:
    return {
        "marker": {"color": [_colour(report, arm) for arm in arms], **marker},
        "hoverinfo": "text",
        "hovertext": [labels.hover(arm.arm, detail) for arm, detail in zip(arms, details, strict=True)],
    }


def _colour(report: Report, arm: ArmReport) -> str:
    return BEST if arm.arm == leader(report) else FAINT if is_stopped(arm) else RIVAL


def _legend(report: Report, arms: Sequence[ArmReport]) -> list[tuple[str, str]]:
    meanings = {BEST: "Winner" if report.winner else "Ahead", RIVAL: "Other ads", FAINT: "Not being served"}
    used = {_colour(report, arm) for arm in arms}
    return [(meaning, colour) for colour, meaning in meanings.items() if colour in used and used != {RIVAL}]


def _name_axis(arms: Sequence[ArmReport]) -> Json:
    """Ads sit at 0, 1, 2 and so on, so that Plotly never takes a name for a number or a date, or two for one."""
    names = labels.short_labels([arm.arm for arm in arms])
    ticks = {"tickvals": list(range(len(arms))), "ticktext": list(map(labels.literal, names))}
    return ticks | {"type": "linear", "showgrid": False, "showline": True}


def _row_axis(arms: Sequence[ArmReport]) -> Json:
    return _name_axis(arms) | {"range": [len(arms) - 0.5, -0.5]}


def _height(arms: Sequence[ArmReport]) -> int:
    return max(HEIGHT if len(arms) > 4 else 240, ROW_HEIGHT * len(arms))
