"""Beliefs about each arm's mean reward, on a scale where they are smooth: log odds, or the logarithm."""

from dataclasses import dataclass

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.dispersion import dispersion
from optimizer.counts.evidence import Evidence


@dataclass(frozen=True)
class ClickRate:
    """Beta(hits, misses), as a density over log odds."""

    hits: Floats
    misses: Floats

    def peak(self) -> Floats:
        return np.log(self.hits / self.misses)

    def tails(self) -> tuple[Floats, Floats]:
        """How fast the log density falls far to the left and far to the right."""
        return self.hits, self.misses

    def log_density(self, offset: Floats) -> Floats:
        """Relative to the peak, at offsets from it of shape (..., arms, points)."""
        hits, total = self.hits[..., None], (self.hits + self.misses)[..., None]
        density: Floats = hits * offset - total * np.log1p(hits / total * np.expm1(offset))
        return density

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.beta(self.hits[..., None], self.misses[..., None], (*self.hits.shape, count))


@dataclass(frozen=True)
class MeanValue:
    """A Gamma distribution with this mean and shape, as a density over the logarithm."""

    mean: Floats
    shape: Floats

    def peak(self) -> Floats:
        return np.log(self.mean)

    def tails(self) -> tuple[Floats, Floats]:
        return self.shape, np.full_like(self.shape, np.inf)

    def log_density(self, offset: Floats) -> Floats:
        density: Floats = self.shape[..., None] * (offset - np.expm1(offset))
        return density

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        scale = self.mean / self.shape
        return rng.gamma(self.shape[..., None], scale[..., None], (*self.mean.shape, count))


Posterior = ClickRate | MeanValue


def posterior_of(evidence: Evidence) -> Posterior:
    if not evidence.valued:
        return ClickRate(evidence.hits + 1, np.maximum(evidence.impressions - evidence.hits, 0) + 1)
    # Like Beta(1, 1), the prior adds one hit and one miss.
    hit = dispersion(evidence)
    reward = np.maximum(evidence.reward, 0) + hit
    return MeanValue(reward / (evidence.impressions + 2), reward / hit)
