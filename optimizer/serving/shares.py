"""From a policy's shares to the shares that are served. Pure functions: any leading axes are requests or runs."""

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import Policy, normalised


def with_floor(shares: Floats, eligible: Bools, floor: float) -> Floats:
    """Raise eligible ads to the floor, at the cost of those above it in proportion to their excess."""
    if not floor:
        return shares
    excess = np.maximum(shares - floor, 0)
    spare = np.maximum(1 - floor * eligible.sum(-1, keepdims=True), 0)
    floored: Floats = floor * eligible + spare * excess / np.maximum(excess.sum(-1, keepdims=True), 1e-300)
    return floored


def traffic_shares(
    policy: Policy,
    eligible: Bools,
    batch: int,
    *,
    min_share: float = 0,
    holdout: float = 0,
    cells: NDArray[np.void] | None = None,
) -> Floats:
    """Each ad's share of all traffic: the holdout is split evenly, and the rest follows the policy above the floor."""
    bandit = with_floor(policy.shares_for(eligible, batch, cells), eligible, min_share)
    return holdout * normalised(eligible) + (1 - holdout) * bandit if holdout else bandit
