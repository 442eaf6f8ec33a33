"""Keeps one user or one order from deciding a verdict, and allows for repeat users. All three show in the lots."""

from typing import Literal, NamedTuple

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.counts.comparisons import ARM, PERIOD
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import Evidence
from optimizer.counts.outliers import TIMES_THE_NEXT, tamed
from optimizer.events.visitors import LOTS
from optimizer.stats.sample import Sample, rewarded, sums_by

Cause = Literal["user", "order"]
# A lot's burst of clicks within one period is at least this many standard errors, and this many clicks.
BURST_ERRORS, BURST_HITS = 6, 10
# The variance of the lots' impressions over their mean is about the number of views that a user has.
RETURNING = 2


class Stray(NamedTuple):
    """`excess` is the reward to leave out. It is negative for a user who views and never clicks."""

    arm: int
    lot: int
    cause: Cause
    excess: float


def sample_of(counts: Counts, evidence: Evidence, compared: Bools) -> tuple[Sample, list[Stray]]:
    """The rows of the `compared` ads, and the outliers that were taken out of them."""
    table, tame = counts.comparisons.folded(), tamed(evidence)
    shown, _, reward, squares = (column.clip(0) for column in rewarded(table.sums, evidence.kind))
    lot_shown, lot_hits, lot_reward, lot_squares = rewarded(counts.groups.table().sum(2)[..., :LOTS], evidence.kind)
    period = table.keys[PERIOD].astype(np.int64)
    strays = [_stray(evidence, arm, tame.excess[arm]) for arm in np.flatnonzero(tame.excess * compared).tolist()]
    for stray in strays:
        own = table.keys[ARM] == stray.arm
        # A huge order is in the row with the squares. A user who never clicks is missed where the impressions are.
        weight = own * (squares if stray.excess > 0 else shown)
        in_period = sums_by(period, weight, len(table.starts))
        when = _by_comparison_period(counts, _timing(lot_shown, lot_reward, stray, tame.dispersion)) * (in_period > 0)
        part = when[period] / max(when.sum(), 1e-300) * weight / np.maximum(in_period[period], 1e-300)
        # A user's excess includes that of sticky repeats, which are not in this table.
        fresh = 1 if stray.cause == "order" else shown[own].sum() / max(evidence.impressions[stray.arm], 1)
        kept = (reward - stray.excess * fresh * part).clip(0)
        left = np.minimum(kept / np.maximum(reward, 1e-300), 1)
        reward, squares = kept, squares * left ** (2 if stray.cause == "order" else 1)
    others = np.setdiff1d(np.arange(LOTS), [stray.lot for stray in strays[: LOTS // 2]])
    burst_hits = _bursts(lot_shown[:, others], lot_hits[:, others])
    bursts = _by_comparison_period(counts, burst_hits) > BURST_HITS / 2
    crowding = _crowding(
        *(sums[:, others] * (burst_hits == 0)[:, None] for sums in (lot_shown, lot_reward, lot_squares))
    )
    crowding = crowding[counts.groups.starts.searchsorted(table.ends) - 1]
    sample = Sample(table.keys, period, shown, reward, squares, tame.dispersion, crowding)
    return sample.only((shown > 0) & compared[sample.arm] & ~bursts[period]), strays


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


def _timing(shown: Floats, reward: Floats, stray: Stray, dispersion: Floats) -> Floats:
    """Its lot's surplus in each period. Chance gives some in all, so what is within two errors counts for little."""
    surplus = (np.sign(stray.excess) * _surplus(shown, reward)[:, stray.lot]).clip(0)
    by_chance = 4 * np.median(reward, 1).clip(0) * dispersion[stray.arm]
    timing: Floats = surplus**3 / (surplus**2 + by_chance + 1e-300)
    return timing


def _bursts(shown: Floats, hits: Floats) -> Floats:
    """For each period, the hits of a lot that stood out in it, although it no longer does in its ad's totals."""
    following, most = np.sort(_surplus(shown, hits))[:, -2:].T
    chance = BURST_ERRORS * np.sqrt(hits.mean(1).clip(0))
    bursts: Floats = most * (most > np.maximum(np.maximum(TIMES_THE_NEXT * following, chance), BURST_HITS))
    return bursts


def _crowding(shown: Floats, reward: Floats, squares: Floats) -> Floats:
    """For all traffic up to each period: how many times the variance of independent views the lots' rewards have."""
    views, rate = shown.cumsum(0), reward.sum(1, keepdims=True) / np.maximum(shown.sum(1, keepdims=True), 1)
    between_lots = ((reward - rate * shown).cumsum(0) ** 2).sum(1) * shown.shape[1] / (shown.shape[1] - 1)
    independent = (squares - rate**2 * shown).sum(1).cumsum()
    # Where users hardly come back, the lots' sizes scatter little, and any excess in their rewards is chance.
    users_return = views.var(1, ddof=1) > RETURNING * views.mean(1)
    return np.where(users_return & (independent > 0), between_lots / np.maximum(independent, 1e-300), 1).clip(1)


def _by_comparison_period(counts: Counts, amounts: Floats) -> Floats:
    """From the periods of the groups table, which alone has lots over time."""
    edges = np.column_stack((counts.groups.starts, counts.groups.ends)).ravel()
    so_far = np.append(0, amounts.cumsum()).repeat(2)[1:-1]
    spread: Floats = np.diff(np.interp(counts.comparisons.ends, edges, so_far), prepend=0) if len(edges) else amounts
    return spread
