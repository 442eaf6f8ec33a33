"""The charts of how an experiment went."""

from itertools import accumulate

from monitoring.page import labels, text
from monitoring.page.chart import (
    AMOUNT_AXIS,
    BEST,
    FAINT,
    RIVAL,
    Chart,
    Json,
    count_axis,
    figure,
    leader,
    most_shown,
)
from monitoring.page.periods import periods_by_impressions, periods_by_time
from monitoring.report import wording
from monitoring.report.report import Report, Timeline

PALETTE = ("#6c9bd2", "#f0b35e", "#d9827e", "#a58fcf", "#a9cfe8", "#b89678", "#eab0cb", "#c5cc7a", "#5f7394", "#f3dc94")
MOST_BANDS = len(PALETTE)
LEGEND_WIDTH = 40
# A constant `uirevision` keeps the reader's zoom through a live update.
ZOOMABLE: Json = {"dragmode": "zoom", "uirevision": "kept", "hovermode": "x unified"}


def time_charts(report: Report, timeline: Timeline) -> list[Chart]:
    return [_reward(report, timeline), _shares(report, timeline)]


def _reward(report: Report, timeline: Timeline) -> Chart:
    unit = wording.rewards(report)
    title = f"Cumulative {unit}{' against an even split' * bool(timeline.cumulative_even_split)}"
    if not report.reward:
        return Chart("reward", title, "Nothing has been earned yet.")
    series = [("As logged" if report.policy == wording.LOGGED else "Earned", BEST, timeline.cumulative_reward)]
    if timeline.cumulative_even_split:
        series.append(("Even split", RIVAL, timeline.cumulative_even_split))
        caption = "The even split, with every ad shown equally often, is an estimate."
    else:
        caption = wording.no_gain(report)
    earned = AMOUNT_AXIS if unit == "value" else count_axis(report.reward)
    if len(timeline.starts) == 1:
        names, colours, totals = zip(*((name, colour, sums[-1]) for name, colour, sums in series), strict=True)
        amounts = [wording.amount(report, total) for total in totals]
        bars: Json = {"type": "bar", "x": names, "y": totals, "text": amounts, "marker": {"color": colours}}
        bars |= {"textposition": "outside", "cliponaxis": False, "hoverinfo": "skip"}
        return Chart("reward", title, caption, figure([bars], {"showgrid": False}, earned, bargap=0.5))
    shown = [0, *accumulate(map(sum, timeline.impressions))]
    lines = [
        {
            "name": name,
            "x": shown,
            "y": [0, *sums],
            "mode": "lines",
            "line": {"color": colour, "width": 2.5, "dash": "solid" if colour == BEST else "6px,4px"},
            "yhoverformat": ",.6~r" if unit == "value" else ",.0f",
        }
        for name, colour, sums in series
    ]
    drawn = figure(lines, _impressions_axis(), earned, **ZOOMABLE)
    return Chart("reward", title, caption, drawn, [(name, colour) for name, colour, _ in series])


def _shares(report: Report, timeline: Timeline) -> Chart:
    title = "Share over time"
    periods = (periods_by_time if report.dated else periods_by_impressions)(timeline)
    if len(periods.starts) < 2:
        return Chart("shares", title, "These impressions fall in a single period, so there is no change to draw.")
    shares = periods.impressions / periods.impressions.sum(1, keepdims=True)
    names, colours, members = zip(*_bands(report), strict=True)
    # Bars, because a line would draw traffic through the times that had none.
    shared = {
        "type": "bar",
        "x": [f"{text.moment(at):%Y-%m-%d %H:%M:%S}" if report.dated else at for at in periods.starts.tolist()],
        "width": (periods.ends - periods.starts).tolist(),
        "offset": 0,
    }
    bars = [
        shared
        | {
            "name": labels.literal(label),
            "y": shares[:, columns].sum(1).round(4).tolist(),
            "marker": {"color": colour, "line": {"width": 0}},
        }
        for label, colour, columns in zip(labels.short_labels(names), colours, members, strict=True)
    ]
    caption = "Each ad's part of the impressions at the time."
    if (periods.starts[1:] > periods.ends[:-1]).any():
        caption += " Blank times had none."
    if periods.strays:
        caption += f" Left out: {wording.counted(periods.strays, 'impression')} dated far from the rest."
    time = _progress_axis("Time (UTC)") | {"type": "date", "hoverformat": "%-d %b %Y, %H:%M:%S"}
    share = {"range": [0, 1], "tickformat": ".0%", "hoverformat": ".1%"}
    drawn = figure(bars, time if report.dated else _impressions_axis(), share, barmode="stack", bargap=0, **ZOOMABLE)
    legend = zip(labels.short_labels(names, LEGEND_WIDTH), colours, strict=True)
    return Chart("shares", title, caption, drawn, list(legend))


def _bands(report: Report) -> list[tuple[str, str, list[int]]]:
    """A name, a colour and the arms' columns for each band, from the bottom up."""
    arms = report.arms
    named = sorted(most_shown(report, MOST_BANDS if len(arms) <= MOST_BANDS else MOST_BANDS - 3))
    bands = [
        (arms[i].arm, BEST if arms[i].arm == leader(report) else colour, [i])
        for i, colour in zip(named, PALETTE, strict=False)
    ]
    # At the bottom, the best ad's share can be read off the axis.
    bands.sort(key=lambda band: band[1] != BEST)
    if rest := [i for i in range(len(arms)) if i not in named]:
        bands.append((f"{len(rest):,} other ads", FAINT, rest))
    return bands


def _impressions_axis() -> Json:
    return _progress_axis("Impressions") | {"hoverformat": ",d", "separatethousands": True}


def _progress_axis(title: str) -> Json:
    return {
        "title": {"text": title, "font": {"size": 12}, "standoff": 10},
        "fixedrange": False,
        "nticks": 4,
        "showgrid": False,
        "showline": True,
        "ticks": "outside",
        "tickcolor": FAINT,
        "tickangle": 0,
        "spikecolor": RIVAL,
        "spikethickness": 1,
    }
