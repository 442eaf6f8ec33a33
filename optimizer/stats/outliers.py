"""Keeps one user or one order from deciding a verdict, and allows for repeat users. All three show in the lots."""

from typing import Literal, NamedTuple

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.counts.comparisons import PERIOD
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import ByLot, Evidence
from optimizer.counts.outliers import TIMES_THE_NEXT, tamed
from optimizer.events.visitors import LOTS
from optimizer.stats.sample import Sample, rewarded, sums_by

Cause = Literal["user", "order"]
# A lot's burst of clicks within one period is at least this many standard errors, and this many clicks.
BURST_ERRORS, BURST_HITS = 6, 10
# By chance, the variance between the lots is this many times its due in 1 case of 1,000.
BEYOND_CHANCE = 2
TINY = 1e-300


class Stray(NamedTuple):
    """`excess` is the reward to leave out. It is negative for a user who views and never clicks."""

    arm: int
    lot: int
    cause: Cause
    excess: float


def sample_of(counts: Counts, evidence: Evidence, compared: Bools) -> tuple[Sample, list[Stray]]:
    """The rows of the `compared` ads, and the outliers that were taken out of them."""
    table, tame = counts.comparisons.folded(), tamed(evidence)
    # These are of shape (periods, lots), in the periods of the groups table.
    lots = ByLot(*rewarded(counts.groups.table().sum(2)[..., :LOTS], evidence.kind))
    strays = [_stray(evidence, arm, tame.excess[arm]) for arm in np.flatnonzero(tame.excess * compared).tolist()]
    usual = ~np.isin(np.arange(LOTS), [stray.lot for stray in strays[: LOTS // 2]])
    bursts = _bursts(lots.impressions[:, usual], lots.hits[:, usual])
    crowding = _crowding(ByLot(*(sums * (bursts == 0)[:, None] for sums in lots)), usual)
    crowding = crowding[counts.groups.starts.searchsorted(table.ends) - 1]
    shown, _, reward, squares = (column.clip(0) for column in rewarded(table.sums, evidence.kind))
    sample = Sample(table.keys, table.keys[PERIOD].astype(np.int64), shown, reward, squares, tame.dispersion, crowding)
    for stray in strays:
        when = _by_comparison_period(counts, _timing(lots, stray, tame.dispersion[stray.arm]))
        sample = _without(sample, stray, when, evidence.impressions[stray.arm])
    calm = _by_comparison_period(counts, bursts) <= BURST_HITS / 2
    return sample.only((shown > 0) & compared[sample.arm] & calm[sample.period]), strays


def _without(sample: Sample, stray: Stray, when: Floats, impressions: float) -> Sample:
    """Takes the excess off the ad's rows, divided among the periods as `when` is."""
    own, period, is_order = sample.arm == stray.arm, sample.period, stray.cause == "order"
    # A huge order is in the row with the squares. A user who never clicks is missed where the impressions are.
    weight = own * (sample.squares if stray.excess > 0 else sample.shown)
    in_period = sums_by(period, weight, len(when))
    part = when[period] / (when[in_period > 0].sum() + TINY) * weight / np.maximum(in_period[period], TINY)
    # A user's excess includes that of sticky repeats, which are not in the sample.
    fresh = 1 if is_order else sample.shown[own].sum() / max(impressions, 1)
    reward = (sample.reward - stray.excess * fresh * part).clip(0)
    left = np.divide(reward, sample.reward, out=np.ones_like(reward), where=sample.reward > 0)
    return sample._replace(reward=reward, squares=sample.squares * (np.minimum(left, 1) ** 2 if is_order else left))


def _stray(evidence: Evidence, arm: int, excess: float) -> Stray:
    """An order keeps what `tamed` leaves of it, since its money is real. A user's whole surplus goes."""
    assert evidence.lots is not None
    shown, _, reward, squares = (column[:, arm] for column in evidence.lots)
    surplus = _surplus(shown, reward)
    lot = int(np.abs(surplus).argmax())
    if evidence.valued and 0 < surplus[lot] < np.sqrt(2 * max(squares[lot], 0)):
        return Stray(arm, lot, "order", float(excess))
    return Stray(arm, lot, "user", float(surplus[lot]))


def _surplus(shown: Floats, reward: Floats) -> Floats:
    """Each lot's reward, less what the other lots would have earned from its impressions. Lots are the last axis."""
    others = (reward.sum(-1, keepdims=True) - reward) / np.maximum(shown.sum(-1, keepdims=True) - shown, 1)
    surplus: Floats = reward - others * shown
    return surplus


def _timing(lots: ByLot, stray: Stray, dispersion: float) -> Floats:
    """Its lot's surplus in each period. Chance gives some in all, so what is within two errors counts for little."""
    surplus = (np.sign(stray.excess) * _surplus(lots.impressions, lots.reward)[:, stray.lot]).clip(0)
    by_chance = 4 * np.median(lots.reward, 1).clip(0) * dispersion
    timing: Floats = surplus**3 / (surplus**2 + by_chance + TINY)
    return timing


def _bursts(shown: Floats, hits: Floats) -> Floats:
    """For each period, the hits of a lot that stood out in it, although it no longer does in its ad's totals.

    Such periods are left out whole. If they held most of the traffic that would leave too little, so none is.
    """
    following, most = np.sort(_surplus(shown, hits))[:, -2:].T
    chance = BURST_ERRORS * np.sqrt(hits.mean(1).clip(0))
    usual = np.maximum(TIMES_THE_NEXT * following, chance)
    is_burst = most > np.maximum(usual, BURST_HITS)
    bursts: Floats = most * is_burst * (2 * shown[is_burst].sum() < shown.sum())
    return bursts


def _crowding(lots: ByLot, usual: Bools) -> Floats:
    """For all traffic up to each period: how many times noisier its reward is than that of independent views."""
    shown, _, reward, squares = (sums[:, usual] for sums in lots)
    views, rate = shown.cumsum(0), reward.sum(1, keepdims=True) / np.maximum(shown.sum(1, keepdims=True), 1)
    between_lots = (reward - rate * shown).cumsum(0).var(1, ddof=1) * usual.sum()
    independent = (squares - rate**2 * shown).sum(1).cumsum()
    ratio = np.divide(between_lots, independent, out=np.ones(len(shown)), where=independent > 0)
    # Where users hardly come back, the lots' sizes scatter little, and a small excess in their rewards is chance.
    is_real = (views.var(1, ddof=1) > BEYOND_CHANCE * views.mean(1)) | (ratio > BEYOND_CHANCE)
    # The views of an outlier's lot stay in the sample, but no longer tell anything.
    padding = (lots.impressions.sum(1).cumsum() + 1) / np.maximum(views.sum(1) + 1, 1)
    crowding: Floats = np.where(is_real, ratio, 1).clip(1) * (padding * usual.mean()).clip(1)
    return crowding


def _by_comparison_period(counts: Counts, amounts: Floats) -> Floats:
    """From the periods of the groups table, which alone has lots over time."""
    if not amounts.any():
        return np.zeros(len(counts.comparisons.ends))
    edges = np.column_stack((counts.groups.starts, counts.groups.ends)).ravel()
    so_far = np.append(0, amounts.cumsum()).repeat(2)[1:-1]
    spread: Floats = np.diff(np.interp(counts.comparisons.ends, edges, so_far), prepend=0)
    return spread
