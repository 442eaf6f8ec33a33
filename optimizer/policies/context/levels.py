"""What each placement (an audience in a slot) is worth, learned only from ads that ran in several.

    hits[placement, ad] ~ Poisson(due[placement, ad] × strength[ad] × level[placement])

The levels are all but free, so ads are compared only within placements. Where the best ad has the first slot to
itself, levels and strengths are hard to tell apart. So this takes full Newton steps, and says how sure it is.
"""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats
from optimizer.policies.context.terms import AD_PRIOR

LEVEL_PRIOR = 1.0  # in hits
MOST_STEPS, CLOSE_ENOUGH = 12, 0.003


class Levels(NamedTuple):
    level: Floats  # (placements,)
    strength: Floats  # (ads,)
    # (ads, placements): this times a standard normal vector is how far doubt about the levels moves the log strengths.
    sway: Floats

    def pair_variance(self) -> Floats:
        """(ads, ads): what that doubt adds to the variance of the difference between two log strengths."""
        shared = self.sway @ self.sway.T
        own = shared.diagonal()
        variance: Floats = np.maximum(own + own[:, None] - 2 * shared, 0)
        return variance


def fit_levels(hits: Floats, due: Floats, level: Floats | None = None) -> Levels:
    """Starts from `level` where one is given."""
    by_placement, by_ad = hits.sum(1) + LEVEL_PRIOR, hits.sum(0) + AD_PRIOR
    level = by_placement / (due.sum(1) + LEVEL_PRIOR) if level is None else level
    for _ in range(MOST_STEPS):
        strength = by_ad / (level @ due + AD_PRIOR)
        expected = due * strength * level[:, None]
        total, part = expected.sum(1) + LEVEL_PRIOR * level, expected / by_ad
        precision = np.diag(total) - expected @ part.T
        change = np.linalg.solve(precision, by_placement - total)
        level = level * np.exp(np.clip(change, -1, 1))
        if np.abs(change).max() < CLOSE_ENOUGH:
            break
    sway = np.linalg.solve(np.linalg.cholesky(precision), part).T
    return Levels(level, by_ad / (level @ due + AD_PRIOR), sway)
