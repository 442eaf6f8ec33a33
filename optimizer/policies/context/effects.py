"""Which features matter, and how: the one model of audiences, slots and context.

    rate = strength[ad] × level[placement] × tide[period, ad] × for each feature and small pair (level × lift[ad])

The terms are fitted in turn, each against what the others explain (backfitting).
"""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats, Ints
from optimizer.counts.cells import Cells
from optimizer.counts.evidence import Evidence
from optimizer.counts.sparse import ARM, Keys
from optimizer.policies.context.levels import Levels, fit_levels
from optimizer.policies.context.margins import Margin, Margins, main_values, rank_among, small_pairs
from optimizer.policies.context.terms import Hypotheses, Term, fit_term

# A feature is irrelevant, or moves only the base rate, or changes the ranking: a little, clearly or entirely.
FEATURE = Hypotheses(
    level=(0, 0.35, 1, 0.4, 0.5, 0.7), lift=(0, 0, 0, 0.15, 0.3, 0.6), prior=(0.35, 0.25, 0.1, 0.1, 0.1, 0.1)
)
PAIR = FEATURE._replace(prior=(0.94, 0.02, 0.01, 0.01, 0.01, 0.01))
# Time is here only so that tides, late clicks and wear are not taken for the effects of features.
TIME = Hypotheses(level=(0, 0.5, 0.5), lift=(0, 0, 0.2), prior=(0.5, 0.4, 0.1))
# One sweep is enough, unless the mix of visitors follows the time. It ends when the mix moves less than this part.
MOST_SWEEPS, SETTLED = 6, 0.02


class Effect(NamedTuple):
    """Of one feature or a pair. The term has a row for each value in `values`, or for each combination of them."""

    places: tuple[int, ...]  # in a cell's context
    values: tuple[Ints, ...]  # for each place, indices into its feature's values
    term: Term
    traffic: Floats  # impressions, for each row of the term


class Effects(NamedTuple):
    features: list[Effect]
    levels: Levels | None  # None with a single placement
    starts: Ints  # of the periods
    # (periods, ads): how the rate of those who saw an ad compares with the average, by all effects but time's.
    mix: Floats


class _Factor:
    """One term's place in the fit: its effect by value, by group of the joint table, and over time."""

    def __init__(self, margin: Margin) -> None:
        self.margin = margin
        self.shown_by_group = self._by_group(margin.shown)
        self.effect_by_group = np.ones_like(self.shown_by_group)
        self.over_time: Floats | float = 1.0

    def due(self, joint: Floats, tide: Floats, shown_by_period: Floats) -> Floats:
        """The margin's impressions, weighted by all other terms. `joint` is weighted by all, this one too."""
        shown, _, group, by_group, spread = self.margin
        others = _ratio(_summed(by_group, joint, self.shown_by_group), self.shown_by_group * self.effect_by_group)
        if spread is None:
            return shown * others[group] * _ratio((shown_by_period * tide).sum(0), shown_by_period.sum(0))
        timed = _summed(spread.by_value, spread.impressions * tide.take(spread.by_period), shown)
        return np.maximum(timed, 0) * others[group]

    def update(self, effect: Floats, shown_by_period: Floats) -> Floats:
        """Take a new effect, and return the change for each row of the joint table."""
        shown, _, _, by_group, spread = self.margin
        old, self.effect_by_group = self.effect_by_group, _ratio(self._by_group(shown * effect), self.shown_by_group)
        if spread is not None:
            overall = _ratio((shown * effect).sum(0), shown.sum(0))
            weighted = spread.impressions * (effect / overall).take(spread.by_value)
            impressions = _summed(spread.by_period, spread.impressions, shown_by_period)
            self.over_time = _ratio(_summed(spread.by_period, weighted, shown_by_period), impressions)
        return (self.effect_by_group / old).take(by_group)

    def _by_group(self, table: Floats) -> Floats:
        sums = np.zeros((len(table) + 1, table.shape[1]))
        np.add.at(sums, self.margin.group, table)
        return sums


class _Fit:
    def __init__(self, margins: Margins) -> None:
        self.margins = margins
        self.joint = np.maximum(margins.cells.joint.amounts[0], 0)
        self.tide, self.strength = np.ones_like(margins.shown), np.ones(margins.arms)
        self.factors: list[_Factor] = []

    def include(self, margin: Margin) -> _Factor:
        self.factors.append(_Factor(margin))
        return self.factors[-1]

    def fit_placements(self, factor: _Factor, start: Levels | None) -> Levels:
        levels = fit_levels(factor.margin.hits, self._due(factor), None if start is None else start.level)
        self._update(factor, levels.level[:, None])
        self.strength = levels.strength
        return levels

    def fit_time(self, mix: Floats) -> None:
        due = self.margins.shown * mix * self.margins.due_each
        term, self.strength = fit_term(self.margins.hits, due, self.strength, TIME)
        self.tide = np.exp(term.log_level + term.log_lift)[:-1]

    def fit_feature(self, factor: _Factor, rows: Ints, hypotheses: Hypotheses) -> Term:
        """Values that are not in `rows` take the term's last row."""
        term, self.strength = fit_term(factor.margin.hits[rows], self._due(factor)[rows], self.strength, hypotheses)
        self._update(factor, np.exp(term.log_level + term.log_lift)[rank_among(rows, len(factor.margin.hits))])
        return term

    def mix(self) -> Floats:
        """An ad's overall mix is from the joint table. Over time, each term's part moves as if by itself."""
        shown = self.margins.shown
        mix = np.ones_like(shown)
        for factor in self.factors:
            mix *= factor.over_time
        weighted = _summed(self.margins.cells.joint.keys[ARM], self.joint, self.strength)
        return mix * _ratio(weighted, (shown * mix).sum(0))

    def _due(self, factor: _Factor) -> Floats:
        return factor.due(self.joint, self.tide, self.margins.shown) * self.margins.due_each

    def _update(self, factor: _Factor, effect: Floats) -> None:
        self.joint = self.joint * factor.update(effect, self.margins.shown)


def fit_effects(evidence: Evidence, cells: Cells) -> Effects:
    """`cells` must be `folded`."""
    margins = Margins(evidence, cells)
    fit = _Fit(margins)
    placements = fit.include(margins.of_placements()) if cells.has_placements else None
    features = {place: fit.include(margins.of_feature(place)) for place, f in enumerate(cells.features) if f.name}
    rows = {place: margins.busiest_values(factor.margin) for place, factor in features.items()}
    levels = fit.fit_placements(placements, None) if placements else None
    terms = {place: fit.fit_feature(factor, rows[place], FEATURE) for place, factor in features.items()}
    for _ in range(MOST_SWEEPS):
        mix = fit.mix()
        fit.fit_time(mix)
        terms = {place: fit.fit_feature(factor, rows[place], FEATURE) for place, factor in features.items()}
        levels = fit.fit_placements(placements, levels) if placements else None
        if _movement_over_time(fit.mix() / mix, margins.shown) < SETTLED:
            break
    effects = [_effect((place,), (rows[place],), terms[place], f.margin, rows[place]) for place, f in features.items()]

    main = {place: main_values(factor.margin) for place, factor in features.items()}
    for first, second in small_pairs(main):
        factor = fit.include(margins.of_pair((first, second), main))
        combinations = np.arange(len(main[first]) * len(main[second]))
        term = fit.fit_feature(factor, combinations, PAIR)
        effects.append(_effect((first, second), (main[first], main[second]), term, factor.margin, combinations))
    return Effects(effects, levels, margins.starts, fit.mix())


def _effect(places: tuple[int, ...], values: tuple[Ints, ...], term: Term, margin: Margin, rows: Ints) -> Effect:
    sizes = margin.shown.sum(1)
    return Effect(places, values, term, np.append(sizes[rows], sizes.sum() - sizes[rows].sum()))


def _movement_over_time(change: Floats, shown: Floats) -> float:
    """The root mean square, over all impressions, of the part of a change that differs between periods."""
    uneven = change / _ratio((change * shown).sum(0), shown.sum(0)) - 1
    return float(np.sqrt((uneven * uneven * shown).sum() / max(shown.sum(), 1)))


def _summed(places: Ints | Keys, amounts: Floats, like: Floats) -> Floats:
    return np.bincount(places, amounts, like.size).reshape(like.shape).astype(np.float64, copy=False)


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """1 where there is nothing to go by."""
    return np.divide(top, bottom, out=np.ones_like(top), where=(top > 0) & (bottom > 0))
