"""The constants of `auto`, which were chosen from simulations. `python -m benchmarks.fit_auto` searches for better.

Time is measured in clicks and in the experiment's own life, so the same constants suit an hour and a year of traffic.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # An ad is taken to be about as good as the others, with the weight of this many clicks. The weight is then
    # learned from how much the ads differ, and moves halfway once this many ads are well known.
    prior_clicks: float = 2.0
    prior_ads: float = 3.4
    # How many sudden steps one ad is expected to take in that life, and all ads together.
    own_steps: float = 0.15
    common_steps: float = 0.4
    # Checking on an unlikely step costs more as clicks grow. At this many, one must be likelier than not.
    wary_clicks: float = 30_000.0
    # How much more readily a rise than a fall is put down to all ads together.
    rise_odds: float = 30.0
    # Prior odds for each tenfold of gradual drift, for a swing of all ads together, and for wear.
    drift_odds: float = 0.25
    swing_odds: float = 0.5
    wear_odds: float = 0.05
    # The weight of an impression whose click may still come. With none, a new ad is flooded until then.
    awaited_weight: float = 0.35
    # An experiment's expected life is the clicks that it has had, and this many more.
    clicks_ahead: float = 3500.0
    # What is learned is of use for that long, or for half as long under a drift of this variance.
    shelf_life: float = 0.2
    # The rest are explained where `shares_of` uses them.
    leader_doubt: float = 0.3
    crowding: float = 1.3
    least_stake: float = 0.27
    bar_offset: float = 0.72
    bar_slope: float = 0.45
    focus: float = 1.8


FITTED = Tuning()
