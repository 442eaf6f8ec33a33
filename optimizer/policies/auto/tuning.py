"""The constants of `auto`, which were fitted to simulations. docs/policies.md says how.

Time is measured in impressions and clicks, so the same constants suit an hour and a year of traffic.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # An ad is taken to be about as good as the others, with the weight of this many clicks. The weight is then
    # learned from how much the ads differ, and moves halfway once this many ads are well known.
    prior_clicks: float = 1.1
    prior_ads: float = 16.0
    # An experiment's expected life is what it has had, and this much more.
    impressions_ahead: float = 250_000.0
    clicks_ahead: float = 2650.0
    # How many sudden steps one ad is expected to take in that life, and all ads together.
    own_steps: float = 0.054
    common_steps: float = 0.1
    # Checking on an unlikely step costs more as clicks grow. At this many, one must be likelier than not.
    wary_clicks: float = 400_000.0
    # Prior odds for gradual drift, and for wear.
    drift_odds: float = 0.08
    wear_odds: float = 0.026
    # The weight of an impression whose click may still come. With none, a new ad is flooded until then.
    awaited_weight: float = 2.0
    # In place of `safety_bar`. The variance of value already allows for large orders that have not come yet.
    safety_bar_for_value: float = 5.0
    # The rest are explained where `shares_of` uses them.
    crowding: float = 1.56
    bar_offset: float = 1.1
    bar_slope: float = 0.4
    clear_lead: float = 0.112
    safety_bar: float = 5.8
    focus: float = 1.27
    trickle: float = 0.17


FITTED = Tuning()
