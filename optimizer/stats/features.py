"""Which features of a visitor change the overall rate, and which change how the ads compare."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from optimizer.arrays import Floats
from optimizer.counts.comparisons import ARM, AUDIENCE, Keys, alike
from optimizer.stats.sample import PLACEMENT, Sample
from optimizer.stats.strength import Score, fit, score, strength_of

# An effect is reported once the counts are this many times likelier with it than without.
BAYES_FACTOR = 30
# Gamma priors for an effect's size, by shape: factors that vary by about 50%, 20% and 7%.
SHAPES = np.array([4.0, 25.0, 200.0])[:, None]
# A feature stands in for another if it alone has this part of that one's log Bayes factor.
STAND_IN = 0.5
MOST_INTERACTIONS, MOST_PAIRED_VALUES = 3, 16


class Interaction(NamedTuple):
    """A feature, a pair of features or the audience, with which the ads' strengths vary."""

    keys: list[int]
    values: Keys  # (keys, values)
    factors: Floats  # (values, ads)
    # Features that go with these so closely that they show nearly the same.
    stand_ins: tuple[int, ...] = ()

    def factors_for(self, keys: Keys) -> Floats:
        """For rows of the sample that it was fitted to."""
        known = self.values.shape[1]
        number, _ = alike(np.hstack((self.values, keys[self.keys])))
        factors: Floats = self.factors[number[:known].argsort()[number[known:]]]
        return factors


def confounders(sample: Sample, features: Sequence[int]) -> list[int]:
    """The features by which ads were served unevenly. Holding the others equal too would only waste impressions."""
    stratum, _ = alike(sample.keys[list(PLACEMENT)])
    return [key for key in features if _is_uneven(sample._replace(stratum=stratum), key)]


def interactions(sample: Sample, features: Sequence[int], held: Sequence[int]) -> list[Interaction]:
    """Chosen one at a time, so that a feature that merely goes with another is not counted twice."""
    sizes = {key: len(np.unique(sample.keys[key])) for key in (*features, AUDIENCE)}
    singles = [[key] for key, size in sizes.items() if size > 1]
    pairs = [a + b for a, b in combinations(singles, 2) if sizes[a[0]] * sizes[b[0]] <= MOST_PAIRED_VALUES]
    found: list[Interaction] = []
    strength = strength_of(sample.within(*held)) if singles else np.ones(sample.arms)
    while len(found) < MOST_INTERACTIONS:
        for candidates in (singles, pairs):
            odds = [_interaction_odds(sample, keys, held, strength, found) for keys in candidates]
            if max(odds, default=0) > (needed := np.log(BAYES_FACTOR * max(len(odds) / len(sizes), 1))):
                close = [c[0] for c, o in zip(candidates, odds, strict=True) if o > max(needed, STAND_IN * max(odds))]
                keys = candidates.pop(int(np.argmax(odds)))
                break
        else:
            break
        held = [*held, *keys]
        rows = sample.within(*held)
        value, example = alike(rows.keys[keys])
        factors = fit(rows, _exposure(rows, strength, found), value * rows.arms + rows.arm, len(example) * rows.arms)
        found.append(Interaction(keys, rows.keys[keys][:, example], factors.reshape(-1, rows.arms), tuple(close)))
    return found


def changes_rate(sample: Sample, key: int) -> bool:
    """Whether visitors who differ in this feature respond differently to the same ad at the same time."""
    rows = sample.within(key)
    rows = rows._replace(stratum=alike(rows.keys[[*PLACEMENT, ARM]])[0])
    value, example = alike(rows.keys[[key]])
    return _log_odds(score(rows, rows.shown, value, len(example)), len(example)) > math.log(BAYES_FACTOR)


def strengths_for(keys: Keys, strength: Floats, found: Sequence[Interaction]) -> Floats:
    """Of shape (rows, ads): every ad's strength for the visitors of each row."""
    strengths = np.tile(strength, (keys.shape[1], 1))
    for interaction in found:
        strengths *= interaction.factors_for(keys)
    return strengths


def _exposure(rows: Sample, strength: Floats, found: Sequence[Interaction]) -> Floats:
    kind, example = alike(rows.keys[sorted({key for interaction in found for key in interaction.keys})])
    exposure: Floats = rows.shown * strengths_for(rows.keys[:, example], strength, found)[kind, rows.arm]
    return exposure


def _interaction_odds(
    sample: Sample, keys: list[int], held: Sequence[int], strength: Floats, found: Sequence[Interaction]
) -> float:
    rows = sample.within(*held, *keys)
    value, example = alike(rows.keys[keys])
    column = value * rows.arms + rows.arm
    return _log_odds(score(rows, _exposure(rows, strength, found), column, len(example) * rows.arms), rows.arms)


def _log_odds(found: Score, rivals: int) -> float:
    """The log Bayes factor of a Gamma-distributed factor in each column. Each run of `rivals` columns competes."""
    earned, expected = found.earned + SHAPES, found.expected + SHAPES
    odds = earned * np.log(earned / expected) - (earned - expected) - np.log(earned / SHAPES) / 2
    # One column's gain is the others' loss, so adding them all in full would count it twice.
    variance = found.variance.reshape(-1, rivals)
    weights = 1 - variance / np.maximum(variance.sum(1, keepdims=True), 1e-300)
    return float(np.logaddexp.reduce(odds @ weights.ravel()) - np.log(len(SHAPES)))


def _is_uneven(sample: Sample, key: int) -> bool:
    """A chi-square test of ad against value, within strata."""
    value, example = alike(sample.keys[[key]])
    if len(example) < 2:
        return False
    strata = int(sample.stratum.max()) + 1
    values = coo_array(
        (sample.shown / sample.in_stratum(sample.shown), (value, sample.stratum)), (len(example), strata)
    )
    expected = (values @ coo_array((sample.shown, (sample.stratum, sample.arm)), (strata, sample.arms))).toarray()
    observed = coo_array((sample.shown, (value, sample.arm)), expected.shape).toarray()
    freedom = (len(example) - 1) * max(int(observed.any(0).sum()) - 1, 1)
    return bool(((observed - expected) ** 2 / (expected + 1)).sum() > freedom + 3 * np.sqrt(2 * freedom))
