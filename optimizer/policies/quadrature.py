"""The chance that each arm is the best of any subset, by numerical integration.

Arm i is best with probability ∫ (f_i / F_i) Π_j F_j. All arms share one grid, fine wherever any of them
is narrow, so that a subset costs two small matrix products.
"""

import numpy as np
from numpy.polynomial import legendre

from optimizer.model.evidence import Bools, Floats
from optimizer.policies.base import normalised
from optimizer.policies.posteriors import Posterior

NODES, WEIGHTS = legendre.leggauss(6)
# A function's values at the nodes, times this, give its integrals from the cell's left edge to each node.
RUNNING_WEIGHTS = legendre.legval(
    NODES, legendre.legint(np.linalg.inv(legendre.legvander(NODES, 5)), lbnd=-1)
)
# Cell edges around a peak, in standard deviations. The far ones are for the long tails of few clicks.
EDGES = np.array([-16, -11, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 11, 16])
EDGE_GAPS = np.gradient(EDGES)
TINY = 1e-30


class BestArmOdds:
    def __init__(self, posterior: Posterior) -> None:
        peak = posterior.peak()
        left, right = posterior.tails()
        edges = _shared_edges(peak, np.sqrt(1 / left + 1 / right))
        half = np.diff(edges)[:, None] / 2
        points = (edges[:-1, None] + half * (NODES + 1)).ravel()
        density = np.exp(np.maximum(posterior.log_density(points - peak[..., None]), -200))
        density = density.reshape(*peak.shape, -1, len(NODES)) * half
        cells = density @ WEIGHTS
        total = cells.sum(-1)[..., None, None]
        below = (density @ RUNNING_WEIGHTS + (cells.cumsum(-1) - cells)[..., None]) / total
        below = np.maximum(below, TINY).reshape(*peak.shape, -1)
        self._log_below = np.log(below)
        self._hazard = (density * WEIGHTS / total).reshape(below.shape) / below

    def among(self, eligible: Bools) -> Floats:
        log_all_below = _times(eligible.astype(np.float64), self._log_below)
        all_below = np.exp(np.maximum(log_all_below, -300))
        return normalised(_times(all_below, self._hazard.swapaxes(-1, -2)) * eligible)


def _shared_edges(peak: Floats, deviation: Floats) -> Floats:
    """Each arm's edges, rounded to multiples of a power of two so that similar arms have the same ones."""
    step = 2 ** np.floor(np.log2(deviation[..., None] * EDGE_GAPS))
    return np.unique(np.round((peak[..., None] + deviation[..., None] * EDGES) / step) * step)


def _times(rows: Floats, matrix: Floats) -> Floats:
    """A matrix product in which the matrix may have leading axes of its own."""
    return rows @ matrix if matrix.ndim == 2 else (rows[..., None, :] @ matrix)[..., 0, :]
