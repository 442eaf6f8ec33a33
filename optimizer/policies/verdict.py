"""What the report says about the arms, unmoved by swings that lift or sink them all together."""

import numpy as np

from optimizer.model.evidence import Bools, Evidence, Floats


def likeliest_best(evidence: Evidence, eligible: Bools) -> int:
    """The eligible arm that is likeliest to be the best."""
    strength = _strengths(evidence)
    return int(np.where(eligible, strength, -np.inf).argmax())


def winner(evidence: Evidence, eligible: Bools) -> int | None:
    """The best eligible arm, once the evidence is conclusive."""
    best = likeliest_best(evidence, eligible)
    shown, reward = _buckets(evidence)
    rivals = eligible & (np.arange(len(eligible)) != best)
    part = shown[:, [best]] / np.maximum(shown[:, [best]] + shown, 1)
    pooled = reward[:, [best]] + reward
    unit = evidence.reward_squares.sum() / max(evidence.reward.sum(), 1e-9)
    lead = (reward[:, [best]] - pooled * part).sum(0)
    conclusive = lead > 4 * np.sqrt(unit * ((pooled * part * (1 - part)).sum(0) + unit))
    return best if rivals.any() and conclusive[rivals].all() else None


def even_split_reward(evidence: Evidence, eligible: Bools) -> Floats:
    """What an even split over the ads running at each time would have earned, cumulative per bucket."""
    shown, reward = _buckets(evidence)
    strength = _strengths(evidence)
    started = shown.cumsum(0) > 0
    running = started & (eligible | (shown[::-1].cumsum(0)[::-1] > 0))
    level = reward.sum(-1) / np.maximum(shown @ strength, 1e-12)
    return np.cumsum(level * shown.sum(-1) * (running @ strength) / np.maximum(running.sum(-1), 1))


def _buckets(evidence: Evidence) -> tuple[Floats, Floats]:
    history = evidence.history
    if history is None:
        return evidence.impressions[None], evidence.reward[None]
    return history.impressions, history.reward if evidence.valued else history.clicks


def _strengths(evidence: Evidence) -> Floats:
    """Each arm's reward relative to the others shown at the same time."""
    shown, reward = _buckets(evidence)
    prior = 2 * evidence.reward.sum() / max(evidence.clicks.sum(), 1) + 1e-12
    strength = np.ones(shown.shape[-1])
    for _ in range(50):
        level = reward.sum(-1) / np.maximum(shown @ strength, 1e-12)
        strength = (reward.sum(0) + prior) / (level @ shown + prior)
    return strength
