"""Old names, until their callers have moved."""

from optimizer.serving.decider import serving_shares
from optimizer.serving.requests import refusal
from optimizer.serving.shares import with_floor

__all__ = ["refusal", "serving_shares", "with_floor"]
