"""The best ad for each kind of visitor, where that is not the same for all."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from optimizer.arrays import Bools, Floats
from optimizer.counts.comparisons import AUDIENCE, FIRST_FEATURE, OTHER, alike
from optimizer.stats.duels import Duels
from optimizer.stats.features import Interaction
from optimizer.stats.sample import Sample, sums_by

# An interaction is already established by then, so a modest e-value is enough to say where it changes the best ad.
PREFERS = 5
LEAST_PART, MOST_LISTED = 0.05, 12


class Segment(NamedTuple):
    codes: dict[int, int]  # from a feature's place to its value's code; empty for an audience of eligible lists
    arms: Bools  # the contenders that it was shown
    best: int
    impressions: int
    overrules: bool  # it prefers `best` to the overall leader, which it could see too


def segments(
    sample: Sample, strength: Floats, found: Sequence[Interaction], leader: int, ranked: Bools, sizes: Floats
) -> list[Segment]:
    """The largest first. Those that agree with the `leader` are listed only beside others that do not."""
    if not any(interaction.keys == [AUDIENCE] for interaction in found):
        audiences = np.unique(sample.keys[[AUDIENCE]], axis=1)
        found = [*found, Interaction([AUDIENCE], audiences, np.ones((audiences.shape[1], sample.arms)))]
    listed = []
    for interaction in found:
        some = list(_segments_of(sample, strength, interaction, leader, ranked, sizes))
        listed += some if any(segment.best != leader for segment in some) else []
    chosen = sorted(listed, key=lambda segment: (not segment.overrules, -segment.impressions))[:MOST_LISTED]
    return sorted(chosen, key=lambda segment: (list(segment.codes), -segment.impressions))


def _segments_of(
    sample: Sample, strength: Floats, interaction: Interaction, leader: int, ranked: Bools, sizes: Floats
) -> Iterator[Segment]:
    value, example = alike(sample.keys[interaction.keys])
    impressions, strengths = sums_by(value, sample.shown), strength * interaction.factors_for(sample.keys[:, example])
    for number, row in enumerate(example.tolist()):
        rows = sample.only(value == number)
        codes = {key - FIRST_FEATURE: int(sample.keys[key, row]) for key in interaction.keys if key != AUDIENCE}
        arms = ranked & (rows.by_arm(rows.shown) > 0)
        if OTHER in codes.values() or not arms.any():
            continue
        best = int(np.argmax(strengths[number] * arms))
        contested = best != leader and arms[leader]
        if (
            Duels(rows, best, sizes).e_values()[leader] > PREFERS
            if contested
            else impressions[number] > LEAST_PART * impressions.sum()
        ):
            yield Segment(codes, arms, best, int(impressions[number]), bool(contested))
