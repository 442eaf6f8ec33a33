"""How good each ad is right now, and how sure that is."""

from typing import NamedTuple

import numpy as np

from optimizer.arrays import Floats
from optimizer.counts.evidence import Evidence
from optimizer.counts.outliers import tamed
from optimizer.policies.auto import fit


class Beliefs(NamedTuple):
    """Arrays of (..., arms). Strength is relative to the average impression."""

    log_strength: Floats
    variance: Floats  # of `log_strength`
    horizon: Floats  # (..., 1): the clicks for which what is learned now will stay of use
    unit: Floats  # the reward that counts as one click
    # (..., buckets, arms): an ad's expected reward ÷ `unit` in each bucket of the timeline, at a strength of 1.
    exposure: Floats


def beliefs_of(evidence: Evidence) -> Beliefs:
    found, unit = fit.beliefs_of(evidence), tamed(evidence).dispersion
    exposure = fit.tally_of(evidence).exposure.astype(np.float64)
    exposure *= (found.exposure / np.maximum(exposure.sum(-2), 1e-9))[..., None, :]
    variance = 1 / (found.compared * found.strength) + found.doubt
    return Beliefs(np.log(found.strength), variance, found.exposure.sum(-1, keepdims=True), unit, exposure)
