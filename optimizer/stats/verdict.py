"""What a report may say about the ads. It is a function of the counts alone, so every reader agrees."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.comparisons import FIRST_FEATURE, PERIOD
from optimizer.counts.counts import Counts
from optimizer.counts.evidence import Evidence
from optimizer.stats.audiences import Segment, segments
from optimizer.stats.duels import ON_LARGE_LEADS, Duels
from optimizer.stats.even_split import even_split
from optimizer.stats.features import changes_rate, confounders, interactions
from optimizer.stats.outliers import Stray, sample_of
from optimizer.stats.sample import FEW_HITS, Sample, sums_by
from optimizer.stats.strength import leagues, strength_of

NoWinner = Literal[
    "no_ads", "not_shown", "one_ad", "no_reward", "only_outliers", "never_met", "depends_on_visitor", "undecided"
]
NoGain = Literal["too_few", "never_met"]
Standing = Literal["winner", "ahead", "in_race", "out_of_race", "unranked"]
Effect = Literal["comparison", "rate", "none"]

# E-values. Either of two equal ads reaches the first in at most 1 run of 40.
CONCLUSIVE, OUT_OF_RACE = 40, 20
# The start of a contest after a change was chosen to suit the new leader, which must make up for that.
AFTER_A_CHANGE = 300
MOST_CHANGES = 4


@dataclass
class Verdict:
    """Ads are columns of the counts, and features are places in a cell."""

    best: int | None = None
    no_winner: NoWinner | None = "undecided"
    standings: dict[int, Standing] = field(default_factory=dict)
    # Ads outside the contest that did better than `best`.
    better: list[int] = field(default_factory=list)
    most_lost: float | None = None
    # Ads are ranked by the traffic from this period of the comparisons on, because their order changed.
    since: int | None = None
    effects: dict[int, Effect] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    strays: list[Stray] = field(default_factory=list)
    # Of shape (2, periods): what the compared impressions earned, and what an even split would have.
    even_split: Floats | None = None
    no_gain: NoGain | None = "too_few"

    @property
    def winner(self) -> int | None:
        return None if self.no_winner else self.best


def judge(counts: Counts, evidence: Evidence, contenders: Bools, compared: Bools) -> Verdict:
    """Only `contenders` are ranked. All ads that are `compared` help to judge them: paused ones, but no fallback."""
    table = counts.comparisons.folded()
    rows, strays = sample_of(counts, evidence, compared)
    verdict = Verdict(standings=dict.fromkeys(np.flatnonzero(contenders).tolist(), "unranked"), strays=strays)
    shown = contenders & (rows.by_arm(rows.shown) > 0)
    if rows.reward.any():
        _compare(verdict, rows, contenders, sums_by(table.keys[PERIOD].astype(np.int64), table.sums[0]))
    if evidence.hits[compared].sum() < FEW_HITS:
        verdict.even_split, verdict.no_gain, verdict.most_lost = None, "too_few", None
    if not shown.any():
        verdict.no_winner = "not_shown" if contenders.any() else "no_ads"
    elif contenders.sum() == 1:
        verdict.best, verdict.no_winner = int(shown.argmax()), "one_ad"
    elif not rows.by_arm(rows.reward)[shown].any():
        verdict.best, verdict.no_winner = None, "only_outliers" if any(shown[s.arm] for s in strays) else "no_reward"
        verdict.standings = dict.fromkeys(verdict.standings, "unranked")
    return verdict


def _compare(verdict: Verdict, rows: Sample, contenders: Bools, sizes: Floats) -> None:
    features = [key for key in range(FIRST_FEATURE, len(rows.keys)) if rows.keys[key].any()]
    held = confounders(rows, features)
    found = interactions(rows, features, held)
    interacting = {key for interaction in found for key in interaction.keys}
    telling = interacting.union(*(interaction.stand_ins for interaction in found))
    for key in features:
        effect: Effect = "comparison" if key in telling else "rate" if changes_rate(rows, key) else "none"
        verdict.effects[key - FIRST_FEATURE] = effect
    sample = rows.within(*held, *interacting)
    strength, league = strength_of(sample), leagues(sample)
    verdict.even_split, alone = even_split(sample, strength, found, league, contenders, len(sizes))
    verdict.no_gain = "never_met" if verdict.even_split is None else None
    ranked = _largest_league(sample, league, contenders)
    if not ranked.any():
        verdict.no_winner = "never_met"
        return
    # Where visitors differ, the best single ad is the one that would earn the most from all of them.
    best = int(np.argmax((alone if found else strength) * ranked))
    verdict.segments = segments(sample, strength, found, best, ranked, sizes)
    if any(segment.overrules for segment in verdict.segments):
        verdict.best, verdict.no_winner = best, "depends_on_visitor"
        verdict.standings |= {arm: "ahead" if arm == best else "in_race" for arm in np.flatnonzero(ranked).tolist()}
    else:
        _race(verdict, sample, strength, best, ranked, sizes)
        stopped = ~contenders & (league == league[best]) & (verdict.since is None)
        verdict.better = np.flatnonzero(stopped & (strength > strength[best])).tolist()


def _largest_league(sample: Sample, league: Ints, contenders: Bools) -> Bools:
    """The contenders that can be ranked. There are none if several were shown and no two of them have met."""
    shown = sample.by_arm(sample.shown) * contenders
    members, impressions = sums_by(league, np.sign(shown)), sums_by(league, shown)
    enough = members >= min(members.sum(), 2)
    ranked: Bools = (league == np.argmax(impressions * enough)) & (shown > 0) & enough.any()
    return ranked


def _race(verdict: Verdict, sample: Sample, strength: Floats, best: int, ranked: Bools, sizes: Floats) -> None:
    """Test the leader against the others, since the last change in their order."""
    duels, columns = Duels(sample, best, sizes), np.arange(sample.arms)
    for _ in range(MOST_CHANGES):
        if (change := duels.last_change(ranked & (columns != best))) is None:
            break
        verdict.since, sample = change, sample.only(sample.period >= change)
        strength = strength_of(sample)
        best = int(np.argmax(strength * ranked * (sample.by_arm(sample.shown) > 0)))
        duels = Duels(sample, best, sizes)
    rivals, handicap = ranked & (columns != best), AFTER_A_CHANGE if verdict.since else 1
    beaten = duels.e_values() >= CONCLUSIVE * handicap
    # The more ads there are, the luckier the leader is likely to have been.
    out = duels.e_values(ON_LARGE_LEADS) >= OUT_OF_RACE * handicap * np.sqrt(rivals.sum())
    if ranked.sum() < len(verdict.standings):
        verdict.no_winner = "never_met"
    elif rivals.any() and beaten[rivals].all():
        verdict.no_winner = None
    elif rivals.any():
        verdict.most_lost = duels.most_lost(strength, rivals)
    for arm in np.flatnonzero(rivals).tolist():
        verdict.standings[arm] = "out_of_race" if out[arm] or beaten[rivals].all() else "in_race"
    verdict.best, verdict.standings[best] = best, "ahead" if verdict.no_winner else "winner"
