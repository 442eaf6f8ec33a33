"""Sorts eligible lists, of which nearly all may differ, into a few audiences.

A list that recurs is an audience by itself. The others are usually a targeting list less a few ads. They are clustered
around the nearest usual list, and a cluster is split where an ad's absence does not look like chance. Splitting too
finely costs a little precision, while not splitting would compare ads on different visitors.
"""

import numpy as np
from numpy.typing import NDArray

from optimizer.arrays import Ints

Signatures = NDArray[np.uint64]

# The first lists get an audience of their own at once. Later ones need this many sightings among the recent lists.
FIRST_LISTS, RECENT, LEAST_SIGHTINGS, LEAST_PART = 48, 4096, 5, 0.01
MOST_CLUSTERS, LEAST_TO_SPLIT = 16, 24
# In standard errors. Every ad and pair of ads is tested again and again, so the bar is high.
CLEAR = 3.5
# Callers drop ads from a targeting list and never add any, so an added ad counts as this many dropped ones.
ADDED_AD = 3
# Lists are also divided by how many more ads they lack than is usual, which tells slots and heavy users apart.
SIZE_EDGES = np.array([1, 2, 3, 4, 6, 8, 12])
SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Audiences:
    """Keep one for each experiment. Zero is the audience that may see every ad, and a recurring list names its own.

    Workers need not agree: two that divide the same lists differently only make finer audiences.

    >>> Audiences().assign(np.array([0, 6, 1, 6], np.uint64)).tolist()
    [0, 6, 1, 6]
    """

    def __init__(self) -> None:
        self._first: Signatures = np.zeros(1, np.uint64)
        self._own = self._first
        self._recent: Signatures = np.zeros(0, np.uint64)
        self._usual: Signatures = np.zeros(0, np.uint64)
        self._seen = self._next_review = 0

    def assign(self, signatures: Signatures) -> Signatures:
        """The audience of each impression's list. A click takes that of its impression, so do not assign it again."""
        if not signatures.any():
            return signatures
        distinct, which, sightings = np.unique(signatures, return_inverse=True, return_counts=True)
        others = ~np.isin(distinct, self._own)
        if others.any() and len(self._first) <= FIRST_LISTS:
            commonest = distinct[others][np.argsort(-sightings[others], kind="stable")]
            self._own = self._first = np.append(self._first, commonest)[: FIRST_LISTS + 1]
        self._remember(signatures[~np.isin(distinct, self._first)[which]])
        others = ~np.isin(distinct, self._own)
        if others.any():
            distinct[others] = self._by_cluster(distinct[others])
        return distinct[which]

    def _remember(self, signatures: Signatures) -> None:
        self._recent = np.append(self._recent, signatures[:: len(signatures) // RECENT + 1])[-RECENT:]
        self._seen += len(signatures)
        if self._seen > self._next_review:
            self._next_review = self._seen + min(self._seen // 8, RECENT // 4)
            distinct, which, sightings = np.unique(self._recent, return_inverse=True, return_counts=True)
            recurs = sightings >= max(LEAST_SIGHTINGS, LEAST_PART * len(self._recent))
            self._own = np.append(self._first, distinct[recurs])
            self._usual = _refined(self._usual, self._recent[~recurs[which]])

    def _by_cluster(self, lists: Signatures) -> Signatures:
        usual = self._usual[_nearest(self._usual, lists)] if len(self._usual) else np.zeros_like(lists)
        size = SIZE_EDGES.searchsorted(np.bitwise_count(lists & ~usual), "right")
        # A list with added ads may be of new targeting, which has no cluster yet.
        size[usual & ~lists != 0] = len(SIZE_EDGES) + 1
        names: Signatures = usual ^ size.astype(np.uint64) * SCRAMBLE
        return names


def _nearest(usual: Signatures, lists: Signatures) -> Ints:
    differences = usual[:, None] ^ lists
    distance = np.bitwise_count(differences) + (ADDED_AD - 1) * np.bitwise_count(differences & usual[:, None])
    nearest: Ints = distance.argmin(0)
    return nearest


def _refined(usual: Signatures, lists: Signatures) -> Signatures:
    """The usual lists, after splitting the clusters that need it. The others stay, and so keep their audiences."""
    if len(lists) < LEAST_TO_SPLIT:
        return usual
    bits = np.unpackbits(lists.astype("<u8").view(np.uint8), bitorder="little").reshape(-1, 64).astype(np.float32)
    usual = usual if len(usual) else np.array([_majority(bits)], np.uint64)
    for _ in range(MOST_CLUSTERS):
        cluster = _nearest(usual, lists)
        splits = [_best_split(bits[cluster == number]) for number in range(len(usual))]
        widest = splits.index(max(splits))
        parted, bit = splits[widest]
        members, sizes = bits[cluster == widest], np.bincount(cluster, minlength=len(usual))
        # When there is no room, the smallest cluster gives way to a larger one. So new targeting is always found.
        full = len(usual) >= MOST_CLUSTERS
        if parted <= full * 2 * sizes.min():
            break
        halves = np.array([_majority(members[members[:, bit] == side]) for side in (0, 1)], np.uint64)
        usual = np.union1d(np.delete(usual, [widest, int(sizes.argmin())] if full else [widest]), halves)
    return usual


def _majority(bits: NDArray[np.float32]) -> int:
    return sum(1 << bit for bit in np.flatnonzero(bits.mean(0) > 0.5).tolist())


def _best_split(bits: NDArray[np.float32]) -> tuple[int, int]:
    """How many lists the best split parts from the rest (zero for no split), and the bit to split on."""
    size, absent = len(bits), bits.sum(0)
    varying = np.flatnonzero((absent > 0) & (absent < size))
    if size < LEAST_TO_SPLIT or not len(varying):
        return 0, 0
    bits, absent = bits[:, varying], absent[varying]
    usual, variance = np.median(absent), absent * (1 - absent / size)
    stands_out = np.abs(absent - usual) > CLEAR * np.sqrt(variance + usual * (1 - usual / size) + 1)
    together = np.abs(bits.T @ bits - np.outer(absent, absent) / size)
    np.fill_diagonal(together, 0)
    has_company = (together > CLEAR * np.sqrt(np.outer(variance, variance) / size + together)).any(0)
    parted = np.minimum(absent, size - absent) * (stands_out | has_company)
    return int(parted.max()), int(varying[parted.argmax()])
