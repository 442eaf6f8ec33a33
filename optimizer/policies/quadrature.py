"""The chance that each arm is the best of any subset, by numerical integration.

Arm i is best with probability ∫ (f_i / F_i) Π_j F_j. All arms share one grid, fine wherever any of them
is narrow, so that a subset costs two small matrix products.
"""

import numpy as np
from numpy.polynomial import legendre

from optimizer.arrays import Bools, Floats
from optimizer.policies.base import normalised
from optimizer.policies.posteriors import Posterior

NODES, WEIGHTS = legendre.leggauss(6)
# A function's values at the nodes, times this, give its integrals from the cell's left edge to each node.
RUNNING_WEIGHTS = legendre.legval(NODES, legendre.legint(np.linalg.inv(legendre.legvander(NODES, 5)), lbnd=-1))
# The same for masses at the nodes, less what a plain running sum already holds.
REST_OF_CELL = RUNNING_WEIGHTS / WEIGHTS[:, None] - np.triu(np.ones((6, 6)))
# Cell edges around a peak, in standard deviations. The far ones are for the long tails of few clicks.
EDGES = np.array([-16, -11, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6, 8, 11, 16])
EDGE_GAPS = np.gradient(EDGES)
TINY = 1e-30


class BestArmOdds:
    def __init__(self, posterior: Posterior) -> None:
        left, right = posterior.tails()
        edges = _shared_edges(posterior.peak(), np.sqrt(1 / left + 1 / right))
        mass, below = _integrate(posterior, edges)
        total = mass.sum(-1, keepdims=True)
        below = np.maximum(below / total, TINY)
        self._log_below = np.log(below)
        self._hazard = mass / total / below

    def among(self, eligible: Bools) -> Floats:
        log_all_below = _times(eligible.astype(np.float64), self._log_below)
        all_below = np.exp(np.maximum(log_all_below, -300))
        return normalised(_times(all_below, self._hazard.swapaxes(-1, -2)) * eligible)


def rough_odds(posterior: Posterior, eligible: Bools) -> Floats:
    """The same to within about 0.002, for many runs at once: each has a short grid where its best arm can lie."""
    peak, (left, right) = posterior.peak(), posterior.tails()
    deviation = np.sqrt(1 / left + 1 / right)
    reach = deviation * (4.5 + 2 * deviation)
    lows = np.where(eligible, peak - reach, -np.inf)
    low, high = lows.max(-1, keepdims=True), np.where(eligible, peak + reach, -np.inf).max(-1, keepdims=True)
    # Cells widen with their distance from `low`, since only a wide posterior can reach that far above it.
    scale = np.where(lows == low, reach, 0).max(-1, keepdims=True)
    stretch = np.arcsinh((high - low) / scale)
    cells = int(stretch.max() / 0.45) + 1
    mass, below = _integrate(posterior, low + scale * np.sinh(stretch * (np.arange(cells + 1) / cells)))
    # The grid leaves out lower tails, so the density's constant comes from Stirling's series.
    series = _stirling(left + right) - _stirling(left) - _stirling(right)
    height = (eligible * np.exp(series) / (deviation * np.sqrt(2 * np.pi)))[..., None]
    below = np.maximum(1 - height * (mass.sum(-1, keepdims=True) - below), 1e-9)
    return normalised(np.vecdot(mass / below, below.prod(-2, keepdims=True)) * height[..., 0])


def _integrate(posterior: Posterior, edges: Floats) -> tuple[Floats, Floats]:
    """Each arm's unnormalised mass at each node, and from the first edge up to each node."""
    peak = posterior.peak()
    half = (edges[..., None, 1:, None] - edges[..., None, :-1, None]) / 2
    nodes = edges[..., None, :-1, None] + half * (NODES + 1)
    offsets = nodes.reshape(*nodes.shape[:-2], -1) - peak[..., None]
    mass = np.exp(np.maximum(posterior.log_density(offsets), -200))
    mass *= (half * WEIGHTS).reshape(*half.shape[:-2], -1)
    rest_of_cell = mass.reshape(-1, len(NODES)) @ REST_OF_CELL
    return mass, mass.cumsum(-1) + rest_of_cell.reshape(mass.shape)


def _stirling(count: Floats) -> Floats:
    return 1 / (12 * count + 0.33 / count)


def _shared_edges(peak: Floats, deviation: Floats) -> Floats:
    """Each arm's edges, rounded to multiples of a power of two so that similar arms have the same ones."""
    step = 2 ** np.floor(np.log2(deviation[..., None] * EDGE_GAPS))
    return np.unique(np.round((peak[..., None] + deviation[..., None] * EDGES) / step) * step)


def _times(rows: Floats, matrix: Floats) -> Floats:
    """A matrix product in which the matrix may have leading axes of its own."""
    product: Floats = rows @ matrix if matrix.ndim == 2 else (rows[..., None, :] @ matrix)[..., 0, :]
    return product
