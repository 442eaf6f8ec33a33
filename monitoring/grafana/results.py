"""The marketer's dashboard: which ad is ahead, and what the optimizer earned."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from monitoring.grafana.panels import banded, bars, board, lines, number, stacked


# Every worker and server reports the same counts from Redis, so each query starts with a max.
def _per_ad(metric: str) -> str:
    return f'max by (arm) ({metric}{{experiment="$experiment"}})'


def _lift(bound: str) -> str:
    return f'max(adbandit_lift{{experiment="$experiment", bound="{bound}"}})'


REWARD = 'max(adbandit_cumulative_reward{experiment="$experiment"})'
IMPRESSIONS = _per_ad("adbandit_arm_impressions")
CLICKS = _per_ad("adbandit_arm_clicks")
SHARE = _per_ad("adbandit_arm_share")
SERVING = _per_ad("adbandit_arm_probability")
CONVERSIONS = _per_ad("adbandit_arm_conversions")
VALUE = _per_ad("adbandit_arm_value")
CONVERSION_RATE = f"{CONVERSIONS} / ({IMPRESSIONS} > 0)"
CLICK_RATE = f"{CLICKS} / ({IMPRESSIONS} > 0)"

ABOUT_REWARD = "The clicks, conversions or value so far, whichever the experiment maximises."
ABOUT_LIFT = "How much more the optimizer earns per impression than the holdout's even split."
NO_LIFT = "None: the report says why"


def results() -> Dashboard:
    lift = {"Estimate": _lift("estimate"), "Low": _lift("low"), "High": _lift("high")}
    return board(
        "Results",
        [
            number("Reward", REWARD, "locale", ABOUT_REWARD),
            number("Impressions", f"sum({IMPRESSIONS})", "locale", "Each ad view, counted once."),
            number(
                "Click rate",
                f"sum({CLICKS}) / (sum({IMPRESSIONS}) > 0)",
                "percentunit",
                "Clicks per impression, over all ads.",
            ),
            number("Lift", lift["Estimate"], "percentunit", ABOUT_LIFT).no_value(NO_LIFT),
            bars(
                "Share being served now",
                {"{{arm}}": f"sort_desc({SERVING})"},
                "percentunit",
                "Each ad's chance of being chosen for the next visitor.",
            ).max(1),
            bars(
                "Share of all impressions",
                {"{{arm}}": f"sort_desc({SHARE})"},
                "percentunit",
                "How often each ad has been shown since the experiment began.",
            ).max(1),
            bars(
                "Click rate per ad",
                {"{{arm}}": f"sort_desc({CLICK_RATE})"},
                "percentunit",
                "Rough for an ad that is rarely shown. The report gives intervals and calls the winner.",
            ),
            bars("Conversions", {"{{arm}}": f"sort_desc({CONVERSIONS})"}, "locale", "Each order, counted once."),
            bars("Value", {"{{arm}}": f"sort_desc({VALUE})"}, "locale", "Of clicks and conversions, less refunds."),
            bars("Conversion rate", {"{{arm}}": f"sort_desc({CONVERSION_RATE})"}, "percentunit", "Per impression."),
            lines("Cumulative reward", {"Reward": REWARD}, "short", ABOUT_REWARD).fill_opacity(15),
            banded(
                lines("Lift over the holdout", lift, "percentunit", f"{ABOUT_LIFT} The band is its interval."),
                low="Low",
                high="High",
            ).no_value(NO_LIFT),
            stacked(lines("Share being served", {"{{arm}}": SERVING}, "percentunit", "Where the traffic went.")).max(1),
            lines("Click rate so far", {"{{arm}}": CLICK_RATE}, "percentunit", "Each ad's running average."),
        ],
    )
