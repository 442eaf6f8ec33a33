"""The constants that `python -m benchmarks.fit_auto` fits. Each is per experiment's life so far, not per hour."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # A new ad is taken to be about as good as the others, with the weight of this many clicks.
    prior_clicks: float = 5.0
    # How many sudden steps one ad is expected to have taken, and all ads together.
    own_steps: float = 0.1
    common_steps: float = 1.0
    # Prior odds for each tenfold of gradual drift, and for wear.
    drift_odds: float = 0.15
    swing_odds: float = 0.5
    rise_odds: float = 30.0
    relative_steps: float = 0.1
    wear_odds: float = 0.03
    # The weight of an impression whose click may still come. With none, a new ad is flooded until then.
    awaited_weight: float = 0.35
    # Under drift, knowledge is of use until an ad's log strength has gained this much variance.
    shelf_life: float = 0.1
    # The rule: see `shares_of`.
    bar_offset: float = 0.6
    crowding: float = 0.3
    bar_slope: float = 0.55
    sharpness: float = 3.0
    least_lead: float = 6.0


FITTED = Tuning()
