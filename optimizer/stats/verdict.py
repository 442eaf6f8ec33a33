"""What the report says about the arms, unmoved by swings that lift or sink them all together."""

import numpy as np

from optimizer.arrays import Bools, Floats, Ints
from optimizer.counts.evidence import Evidence

# The winner's test bets on these leads, as log ratios. Most is on the lead of a quarter that ad tests look for.
LEADS = np.array([0.02, 0.08, 0.25, 0.8])
STAKES = np.array([0.05, 0.1, 0.75, 0.1])
# In theory 40 keeps false winners to 5%. Merged buckets under a tide take some of that, so this leaves a margin.
CONCLUSIVE = 100


def likeliest_best(evidence: Evidence, eligible: Bools) -> int:
    """The eligible arm that is likeliest to be the best now."""
    return int(leaders(evidence, eligible))


def winner(evidence: Evidence, eligible: Bools) -> int | None:
    """The best eligible arm, once the evidence is conclusive. It may be asked after every batch."""
    best = leaders(evidence, eligible)
    return int(best) if beats_all(evidence, eligible, best) else None


def even_split_reward(evidence: Evidence, eligible: Bools) -> Floats:
    """What an even split over the ads running at each time would have earned, cumulative per bucket.

    An ad runs from its first impression until now, or until its last if it is no longer eligible.
    """
    shown, reward = _buckets(evidence)
    strength = _strength(evidence)
    running = (shown.cumsum(0) > 0) & (eligible | (shown[::-1].cumsum(0)[::-1] > 0))
    even = shown.sum(-1) * np.vecdot(running, strength) / np.maximum(running.sum(-1), 1)
    return np.cumsum(reward.sum(-1) * even / np.maximum(np.vecdot(shown, strength), 1e-30))


def leaders(evidence: Evidence, eligible: Bools) -> Ints:
    """For each simulator run. An arm that was never shown leads only if no eligible arm was."""
    strength = _strength(evidence)
    best: Ints = np.where(eligible, strength * (evidence.impressions > 0), -1).argmax(-1)
    return best


def beats_all(evidence: Evidence, eligible: Bools, arm: Ints) -> Bools:
    """Whether `arm` has won a sequential test against every other eligible arm.

    Between equal arms, a bucket's clicks fall in proportion to exposure whatever the overall rate is doing. The
    likelihood ratio of a lead is then a fair bet, which by Ville's inequality seldom grows large, however often
    it is looked at.
    """
    shown, reward = _buckets(evidence)
    arm = np.asarray(arm)[..., None]
    own_shown, own_reward = (np.take_along_axis(counts, arm[..., None], -1) for counts in (shown, reward))
    part = own_shown / np.maximum(own_shown + shown, 1e-9)
    unit = np.maximum(evidence.reward_squares, 1e-9) / np.maximum(evidence.reward, 1e-9)
    unit = np.maximum(unit, np.take_along_axis(unit, arm, -1))
    wealth = np.zeros_like(unit)
    for lead, stake in zip(LEADS, STAKES, strict=True):
        log_ratio = (own_reward * lead - (own_reward + reward) * np.log1p(np.expm1(lead) * part)).sum(-2) / unit
        wealth += stake * np.exp(np.minimum(log_ratio, 100))
    rivals = eligible & (np.arange(eligible.shape[-1]) != arm)
    beaten: Bools = rivals.any(-1) & (~rivals | (wealth >= CONCLUSIVE)).all(-1)
    return beaten


def _buckets(evidence: Evidence) -> tuple[Floats, Floats]:
    history = evidence.history
    if history is None:
        return evidence.impressions[..., None, :], evidence.reward[..., None, :]
    return history.exposure, history.reward if evidence.valued else history.clicks


def _strength(evidence: Evidence) -> Floats:
    """Each arm's reward over what its impressions would have earned at their buckets' overall levels."""
    shown, reward = _buckets(evidence)
    strength = np.ones_like(evidence.impressions)
    for _ in range(30):
        level = reward.sum(-1) / np.maximum(np.vecdot(shown, strength[..., None, :]), 1e-30)
        strength = (reward.sum(-2) + 1) / ((shown * level[..., None]).sum(-2) + 1)
    return strength
